//go:build !integration

package sandbox

const enforcementRequired = false

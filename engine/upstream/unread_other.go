//go:build !linux

package upstream

// hasUnreadInput cannot be answered from the writing end of a pipe here.
func (t *stdio) hasUnreadInput() bool { return false }

//go:build !linux

package project

// withoutLinks has no shortcut here: each name is looked at in turn.
func withoutLinks(string) (exists, ok bool) { return false, false }

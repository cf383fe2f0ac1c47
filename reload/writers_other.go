//go:build !linux

package reload

// openForWriting cannot tell on this system, where only the settling time guards against a slow writer.
func openForWriting(string) bool { return false }

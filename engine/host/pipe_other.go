//go:build unix && !linux

package host

func widenPipe(int) {}

//go:build unix

package wire

import (
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ImmediateWriter returns a function that writes as much as dst takes without waiting.
// That needs a descriptor in non-blocking mode, which is one that accepts a deadline. Anything else takes nothing.
func ImmediateWriter(dst io.Writer) func([]byte) int {
	file, ok := dst.(interface {
		syscall.Conn
		SetWriteDeadline(time.Time) error
	})
	if !ok || file.SetWriteDeadline(time.Time{}) != nil {
		return func([]byte) int { return 0 }
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return func([]byte) int { return 0 }
	}
	// One goroutine writes at a time, so these can be shared and the callback made once.
	var pending []byte
	var written int
	write := func(fd uintptr) bool {
		written, _ = unix.Write(int(fd), pending) // the waiting write that follows reports any error
		return true
	}
	return func(p []byte) int {
		pending, written = p, 0
		_ = raw.Write(write)
		pending = nil
		return max(written, 0)
	}
}

//go:build unix

package host

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// pollable returns a pipe or socket in non-blocking mode, so that a reply can be written by the
// goroutine that has it without the risk of waiting for the host. Anything else is returned as it is.
func pollable(out io.Writer) (_ io.Writer, restore func()) {
	file, ok := out.(*os.File)
	if !ok {
		return out, func() {}
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return out, func() {}
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return out, func() {}
	}
	_ = unix.SetNonblock(fd, true) // if that fails, so does the test for it that the outbox makes
	widenPipe(fd)
	copied := os.NewFile(uintptr(fd), file.Name())
	return copied, func() {
		copied.Close()
		_ = unix.SetNonblock(int(file.Fd()), false) // whoever shares the pipe expects it as it was
	}
}

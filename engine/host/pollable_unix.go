//go:build unix

package host

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pollable returns a pipe or socket in non-blocking mode, and anything else as it is. A reply can then be
// written without the risk of waiting for the host, and one thread can wait for the host and the upstreams.
func pollable[Stream any](stream Stream) (_ Stream, restore func()) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return stream, func() {}
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return stream, func() {}
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return stream, func() {}
	}
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	_ = unix.SetNonblock(fd, true) // if that fails, so does the test for it that the outbox makes
	if flags&unix.O_ACCMODE == unix.O_WRONLY {
		widenPipe(fd)
	}
	copied := os.NewFile(uintptr(fd), file.Name())
	return any(copied).(Stream), func() {
		// Close waits for a read or write, which it cannot interrupt if whoever shares the pipe has made it blocking.
		_ = copied.SetDeadline(time.Unix(1, 0))
		go copied.Close()
		_ = unix.SetNonblock(int(file.Fd()), flags&unix.O_NONBLOCK != 0) // whoever shares the pipe expects it as it was
	}
}

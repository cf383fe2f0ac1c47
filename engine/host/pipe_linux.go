package host

import "golang.org/x/sys/unix"

// widenPipe lets a large result reach the host in fewer context switches. If it cannot, that is all that is lost.
func widenPipe(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) }

package child

import (
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// startTied starts cmd so that the kernel kills its process group when the
// gateway exits in any way, or calls release.
//
// Closing one end of a pipe signals the owner of the other, if that end is
// asynchronous. The gateway keeps both ends, each set to send SIGKILL to the
// group, so whichever closes first fires the other. Unlike Pdeathsig this
// reaches grandchildren and depends on no thread, and the child holds no
// descriptor that it might close.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("pipe: %w", err)
	}
	release = func() {
		unix.Close(ends[0])
		unix.Close(ends[1])
	}
	if err := cmd.Start(); err != nil {
		release()
		return nil, err
	}
	// A kernel emulator may lack these; the group still ends on every orderly exit.
	for _, fd := range ends {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL)); err == nil {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, -cmd.Process.Pid)
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
		}
	}
	// It carries no data, so it need not count much against the user's pipe quota.
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, os.Getpagesize())
	return release, nil
}

// awaitExit waits in Go's poller, where exec.Cmd.Wait alone would hold a thread
// for each upstream. If the kernel cannot do that, it returns at once.
func awaitExit(pid int) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	if conn, err := pidfd.SyscallConn(); err == nil {
		_ = conn.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n != 0
		})
	}
}

package child

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Linux gives all of a user's pipes 64 MiB, and past that makes every new one
// tiny, in any program. So only the first few upstreams get larger pipes.
const (
	largePipe    = 1 << 20
	mediumPipe   = 256 << 10
	largeBudget  = 4 << 20
	mediumBudget = 8 << 20
)

// pipeSpace is the size of the pipes that are enlarged now.
var pipeSpace atomic.Int64

// enlargePipes lets a large frame cross in fewer context switches.
func enlargePipes(stdin, stdout *os.File) (giveBack func()) {
	taken := resizePipe(stdout, largePipe, largeBudget)
	if taken == 0 {
		taken = resizePipe(stdout, mediumPipe, mediumBudget)
	}
	taken += resizePipe(stdin, mediumPipe, mediumBudget)
	return func() { pipeSpace.Add(-taken) }
}

// resizePipe returns how much it took from the budget: size, or nothing.
func resizePipe(pipe *os.File, size, budget int64) (taken int64) {
	if pipeSpace.Add(size) <= budget {
		// Fd would take the pipe out of non-blocking mode.
		if conn, err := pipe.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) {
				if _, err := unix.FcntlInt(fd, unix.F_SETPIPE_SZ, int(size)); err == nil {
					taken = size
				}
			})
		}
	}
	pipeSpace.Add(taken - size)
	return taken
}

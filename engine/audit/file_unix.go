//go:build unix

package audit

import (
	"errors"
	"os"
	"syscall"
)

// markInUse locks a file until it is closed or its writer dies.
func markInUse(f *os.File) {
	for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX), syscall.EINTR) {
	}
}

// inUse reports whether a writer holds the file. Where locks do not work, it says yes.
func inUse(f *os.File) bool {
	if syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
		return true
	}
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // closing releases it in any case
	return false
}

// statLinkedWithSize reports whether an open file still has a name, and the expected size.
func statLinkedWithSize(f *os.File, size int64) bool {
	var stat syscall.Stat_t
	if syscall.Fstat(int(f.Fd()), &stat) != nil {
		return false
	}
	return stat.Nlink > 0 && stat.Size == size
}

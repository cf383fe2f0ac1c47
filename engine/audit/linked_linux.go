package audit

import (
	"os"

	"golang.org/x/sys/unix"
)

// linkedWithSize leaves the file's times out of its question: once they have been asked
// for, Linux gives the next write a precise time, which costs it a journal update.
func linkedWithSize(f *os.File, size int64) bool {
	const mask = unix.STATX_NLINK | unix.STATX_SIZE
	var stat unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, mask, &stat) != nil || stat.Mask&mask != mask {
		return statLinkedWithSize(f, size) // some containers refuse statx
	}
	return stat.Nlink > 0 && int64(stat.Size) == size
}

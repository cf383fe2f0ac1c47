//go:build unix

package schema

import (
	"io/fs"
	"os"
	"syscall"
)

// othersAccess returns what a file's mode grants to anyone but its owner.
func othersAccess(info fs.FileInfo) fs.FileMode {
	return info.Mode().Perm() & 0o077
}

func ownedByUser(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid()
}

//go:build unix

package setup

import (
	"os"
	"syscall"
)

// keepOwner gives file the owner of the one that it replaces, which under sudo is someone else.
func keepOwner(file *os.File, replaced string) error {
	info, err := os.Stat(replaced)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return file.Chown(int(stat.Uid), int(stat.Gid))
	}
	return nil
}

package child

import (
	"errors"
	"os"
	"syscall"
)

// Exists reports whether a process with this id is running on this machine.
func Exists(pid int) bool {
	process, err := os.FindProcess(pid) // on Windows this is the whole answer
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // nothing was done with it
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

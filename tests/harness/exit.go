package harness

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// Running reports whether a process exists, and is more than a status that nobody has collected.
func Running(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only frees a handle
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return runtime.GOOS == "windows" || process.Signal(syscall.Signal(0)) == nil && !strings.Contains(string(stat), ") Z ")
}

// AwaitExit waits for processes to end.
func AwaitExit(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		Eventually(t, fmt.Sprintf("process %d to end", pid), func() bool { return !Running(pid) })
	}
}

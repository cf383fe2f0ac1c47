package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// PeakMiB returns the most that has been resident, or 0 if the process has ended or this is not Linux.
func (p *Process) PeakMiB() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}

// CPUSeconds returns how long a process's threads have run, on Linux.
func CPUSeconds(pid int) (seconds float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		text, _ := os.ReadFile(thread)
		var nanoseconds float64
		_, _ = fmt.Sscan(string(text), &nanoseconds)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

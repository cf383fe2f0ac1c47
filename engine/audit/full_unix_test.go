//go:build unix

package audit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A limit on file size makes the kernel write part of a batch and then refuse, as a full disk does.
// It holds for a whole process, so the test runs in one of its own.
func TestFullDisk(t *testing.T) {
	if os.Getenv("AUDIT_TEST_ALONE") == "" {
		cmd := exec.Command(must(os.Executable()), "-test.run=^TestFullDisk$")
		cmd.Env = append(os.Environ(), "AUDIT_TEST_ALONE=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	var roomy syscall.Rlimit
	noError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	o := newOptions(t)
	l := open(t, o)
	record(t, l, 1)
	noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 5000, Max: roomy.Max}))
	for i := range 20 {
		l.Checks(newCall(fmt.Sprint("full", i)), withPath(Allow))
	}
	if err := l.Flush(); !errors.Is(err, syscall.EFBIG) || l.Err() == nil {
		t.Fatalf("Flush returned %v", err)
	}
	if report := whole(t, o); report.Entries < 2 || report.Entries > 10 {
		t.Errorf("while full: %+v", report)
	}
	noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
	eventually(t, "the log recovers by itself", func() bool { return l.Err() == nil })
	noError(t, l.Close())
	if report := whole(t, o); report.Entries != 41 || report.TornLines != 0 || len(calls(t, o.StateDir)) != 21 {
		t.Errorf("afterwards: %+v", report)
	}
}

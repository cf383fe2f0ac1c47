package child

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestManyUpstreamsStayWithinThePipeQuota(t *testing.T) {
	var processes []*Process
	total, largest := 0, 0
	for range 100 {
		p := start(t, exec.Command("cat"))
		processes = append(processes, p)
		for _, f := range []*os.File{p.Stdin, p.Stdout, p.Stderr} {
			size, err := unix.FcntlInt(f.Fd(), unix.F_GETPIPE_SZ, 0)
			if err != nil {
				t.Fatal(err)
			}
			total, largest = total+size, max(largest, size)
		}
	}
	// The default size and the quota are both counted in pages.
	if quota := 16384 * os.Getpagesize(); total > quota/2 || largest != largePipe {
		t.Errorf("pipes take %d bytes of %d, the largest %d", total, quota, largest)
	}
	for _, p := range processes {
		p.Stop()
	}
	if held := pipeSpace.Load(); held != 0 {
		t.Errorf("%d bytes of the budget were not given back", held)
	}
}

func TestScriptSavedWithCRLF(t *testing.T) {
	script := filepath.Join(t.TempDir(), "server")
	if err := os.WriteFile(script, []byte("#!/bin/sh\r\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := Start(exec.Command(script)); err == nil || !strings.Contains(err.Error(), "CRLF") {
		t.Errorf("got %v", err)
	}
}

//go:build !linux

package sandbox

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"runtime"
)

// Main returns at once: only Linux has a sandbox helper.
func Main() {}

// Available says why this system cannot enforce a sandbox.
func Available() error {
	return fmt.Errorf("sandbox: only Linux can enforce one, and this is %s; run the gateway on Linux, or remove the upstream's sandbox block to run it unconfined", runtime.GOOS)
}

// Confine fails, so that a server that should be confined does not start.
func Confine(*exec.Cmd, Spec) (*Jail, error) { return nil, Available() }

type helperLink struct{}

func (*helperLink) await(context.Context) (net.Listener, error) { return nil, Available() }

func (*helperLink) close() {}

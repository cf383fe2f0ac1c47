//go:build unix

package child

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// group is a process group.
type group struct {
	id int
	// release frees what ties the group to the gateway's life.
	release func()
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// A new session is a new group already, and its leader may not ask for another.
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid
	release, err := startTied(cmd)
	if err != nil {
		return nil, err
	}
	return &group{id: cmd.Process.Pid, release: release}, nil
}

// terminate asks the group to end, and reports whether there was anyone to ask.
func (g *group) terminate() bool { return unix.Kill(-g.id, unix.SIGTERM) == nil }

func (g *group) kill() { _ = unix.Kill(-g.id, unix.SIGKILL) }

// empty may be called only once the leader has been waited for.
func (g *group) empty() bool {
	// As a container's first process the gateway inherits orphans, which stay members until reaped.
	for {
		if pid, _ := unix.Wait4(-g.id, nil, unix.WNOHANG, nil); pid <= 0 {
			return unix.Kill(-g.id, 0) != nil
		}
	}
}

func executable(path string) bool { return unix.Access(path, unix.X_OK) == nil }

func wrapBatchFile(*exec.Cmd) error { return nil }

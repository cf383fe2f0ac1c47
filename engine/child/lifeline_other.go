//go:build unix && !linux

package child

import "os/exec"

// startTied only starts cmd: these systems cannot end a group with its parent.
// If the gateway is killed, servers learn of it by the end of their input.
func startTied(cmd *exec.Cmd) (release func(), err error) { return func() {}, cmd.Start() }

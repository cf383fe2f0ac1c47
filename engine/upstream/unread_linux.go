package upstream

import "golang.org/x/sys/unix"

// hasUnreadInput reports whether the server has yet to read what it was sent, as while npx downloads it.
func (t *stdio) hasUnreadInput() bool {
	unread := 0
	if raw, err := t.process.Stdin.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return unread > 0
}

package sandbox

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// fileRights are those that a rule may give to something other than a directory.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	deviceRights = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

// landlock repeats what the mounts allow, and forbids changing them or tracing
// a process outside. It restricts one thread, where libraries restrict them all:
// the helper's other threads have work left to do.
type landlock struct {
	fd      int
	handled uint64
}

func landlockVersion() (int, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	const advice = "use Linux 5.19 or later with landlock in its lsm= list, or remove the upstream's sandbox block to run it unconfined"
	if errno != 0 {
		return 0, fmt.Errorf("this kernel offers no Landlock (%w); %s", errno, advice)
	}
	// The first version forbids every rename between directories, which no package manager survives.
	if version < 2 {
		return 0, errors.New("this kernel's Landlock is too old; " + advice)
	}
	return int(version), nil
}

func newLandlock() (*landlock, error) {
	version, err := landlockVersion()
	if err != nil {
		return nil, err
	}
	// Version 2 knows every right up to REFER.
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if version >= 3 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= 6 {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, fmt.Errorf("cannot create Landlock rules: %w", errno)
	}
	return &landlock{fd: int(fd), handled: attr.Handled_access_fs}, nil
}

func (l *landlock) allow(fd int, isDir, write bool) error {
	rights := uint64(readRights)
	if write {
		rights = l.handled &^ deviceRights
	}
	if !isDir {
		rights &= fileRights
	}
	return l.addRule(fd, rights)
}

func (l *landlock) allowListing(fd int) error { return l.addRule(fd, unix.LANDLOCK_ACCESS_FS_READ_DIR) }

func (l *landlock) addRule(fd int, rights uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(l.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("cannot add a Landlock rule: %w", errno)
	}
	return nil
}

func (l *landlock) restrictThread() error {
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(l.fd), 0, 0); errno != 0 {
		return fmt.Errorf("cannot apply Landlock rules: %w", errno)
	}
	return nil
}

// dropPrivileges leaves this thread and its children without capabilities for good, even as root.
func dropPrivileges() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			break // past the last one that this kernel has
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

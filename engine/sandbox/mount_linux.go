package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// While the sandbox is built, the helper sees both filesystems.
const (
	outside = "/outside"
	inside  = "/inside"
)

// root is the sandbox's filesystem, as the helper builds it.
type root struct {
	rules *landlock
	// frames are made read-only last, once the mounts in them have their places.
	frames        []frame
	privateMounts []uint64
	watcher       *watcher
}

type frame struct {
	fd   int
	mask bool
}

// buildRoot makes the planned mounts all that this namespace can see.
func buildRoot(p *plan, rules *landlock) (*root, error) {
	if err := enterStage(); err != nil {
		return nil, fmt.Errorf("cannot mount a private root (%w); %s", err, namespaceAdvice)
	}
	r := &root{rules: rules}
	for _, path := range p.Guarded {
		dir, err := r.watch(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		dir.guarded = append(dir.guarded, filepath.Base(path))
	}
	for _, m := range p.Mounts {
		if err := r.add(m); err != nil {
			if m.Kind == procMount {
				return nil, fmt.Errorf("cannot mount a private /proc: %w; in a container, /proc must not be masked (Docker: --security-opt systempaths=unconfined)", err)
			}
			return nil, fmt.Errorf("cannot provide %s: %w", m.Path, err)
		}
	}
	if err := r.enter(); err != nil {
		return nil, fmt.Errorf("cannot enter the private root: %w", err)
	}
	return r, nil
}

func enterStage() error {
	// Any directory would do for the stage, and /proc is sure to exist.
	return inOrder(
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return unix.Mount("tmpfs", "/proc", "tmpfs", 0, "mode=0700") },
		func() error { return unix.Mkdir("/proc"+outside, 0o700) },
		func() error { return unix.Mkdir("/proc"+inside, 0o700) },
		func() error { return unix.PivotRoot("/proc", "/proc"+outside) },
	)
}

func (r *root) enter() error {
	for _, f := range r.frames {
		if f.mask {
			if err := unix.Fchmodat(f.fd, ".", 0o111, 0); err != nil {
				return err
			}
		}
		if err := restrictMount(f.fd, unix.MOUNT_ATTR_RDONLY, 0); err != nil {
			return err
		}
		unix.Close(f.fd)
	}
	return inOrder(
		func() error { return unix.Chdir(inside) },
		// This stacks the stage on the new root, from where it can be detached.
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
	)
}

func (r *root) add(m *mount) error {
	target := filepath.Join(inside, m.Path)
	switch m.Kind {
	case plainDir:
		return os.MkdirAll(target, 0o755)
	case symlinkMount:
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		return unix.Symlink(m.Target, target)
	}
	fd, err := detachedMount(m)
	if err != nil {
		return err
	}
	var stat unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MNT_ID, &stat); err != nil {
		return err
	}
	fileType := stat.Mode & unix.S_IFMT
	isDir := fileType == unix.S_IFDIR
	if err := restrictMount(fd, mountAttributes(m, fileType), unix.AT_RECURSIVE); err != nil {
		return err
	}
	if err := attach(fd, target, isDir); err != nil {
		return err
	}
	if m.Kind == frameMount || m.Kind == maskMount {
		r.frames = append(r.frames, frame{fd, m.Kind == maskMount})
		return r.rules.allowListing(fd)
	}
	// A socket that the config names is the user's choice to share.
	if m.Private || m.Write && fileType == unix.S_IFSOCK {
		r.privateMounts = append(r.privateMounts, stat.Mnt_id)
	}
	if m.Mirror {
		return r.addMirror(m, fd)
	}
	defer unix.Close(fd)
	return r.rules.allow(fd, isDir, m.Write)
}

func mountAttributes(m *mount, fileType uint16) uint64 {
	switch {
	case fileType == unix.S_IFCHR || fileType == unix.S_IFBLK:
		// A device can still be written; this keeps root from changing its mode.
		return unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
	case m.Kind == ptyMount:
		return unix.MOUNT_ATTR_NOSUID
	case m.Write || m.Kind == frameMount || m.Kind == maskMount:
		return unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	}
	return unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_RDONLY
}

func detachedMount(m *mount) (int, error) {
	switch m.Kind {
	case bindMount:
		source, err := openPlain(filepath.Join(outside, m.Path))
		if err != nil {
			return 0, err
		}
		defer unix.Close(source)
		return unix.OpenTree(source, "", cloneTree|unix.AT_EMPTY_PATH)
	case procMount:
		return newFilesystem("proc", "", "")
	case ptyMount:
		return newFilesystem("devpts", "ptmxmode", "0666")
	}
	return newFilesystem("tmpfs", "mode", "0755")
}

// cloneTree copies a mount with those beneath it.
const cloneTree = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE

func newFilesystem(kind, option, value string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(config)
	if option != "" {
		if err := unix.FsconfigSetString(config, option, value); err != nil {
			return 0, err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return 0, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
}

// openPlain refuses links. The plan's paths have none, so one that appears was planted since.
func openPlain(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func restrictMount(fd int, attributes uint64, flags uint) error {
	return unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes})
}

// attach puts the detached mount fd at target, making a place for it if needed.
func attach(fd int, target string, isDir bool) error {
	place, err := openPlain(target)
	if errors.Is(err, unix.ENOENT) {
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := makePlace(unix.AT_FDCWD, target, isDir); err != nil {
			return err
		}
		place, err = openPlain(target)
	}
	if err != nil {
		return err
	}
	defer unix.Close(place)
	return unix.MoveMount(fd, "", place, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func makePlace(dir int, name string, isDir bool) error {
	if isDir {
		return unix.Mkdirat(dir, name, 0o755)
	}
	return unix.Mknodat(dir, name, unix.S_IFREG|0o444, 0)
}

// inOrder stops at the first step that fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxMirrorEntries bounds the mounts that one mirror costs.
	maxMirrorEntries = 2000
	// settleTime is how long a new name stays out of a mirror. It may be the
	// temporary file that an editor is about to rename to the hidden one.
	settleTime = time.Second
)

// mirror stands in for a directory that directly holds a hidden file. It is a
// read-only frame with each other entry mounted in it, so the hidden name is
// absent whatever happens to it outside, and the server cannot create it.
type mirror struct {
	path string
	omit []string
	// Three mounts are stacked at path: real, then the frame twice, writable for
	// the helper and on top read-only.
	real, frame, view int

	// known are the names that were there at the start. They need not settle.
	known    map[string]bool
	mu       sync.Mutex
	settling map[string]*time.Timer
}

// addMirror covers real, the directory that was just mounted for m.
func (r *root) addMirror(m *mount, real int) error {
	dir, err := r.watch(m.Path)
	if err != nil {
		return err
	}
	target := filepath.Join(inside, m.Path)
	entries, err := os.ReadDir(target)
	if err != nil {
		return err
	}
	if len(entries) > maxMirrorEntries {
		return errors.New("it holds a file of the gateway's among too many others; move that file to a directory of its own")
	}
	mi := &mirror{path: m.Path, omit: m.Omit, real: real, known: map[string]bool{}, settling: map[string]*time.Timer{}}
	dir.mirror = mi
	err = inOrder(
		func() (err error) { mi.frame, err = newFilesystem("tmpfs", "mode", "0755"); return err },
		func() error { return attach(mi.frame, target, true) },
		func() (err error) {
			mi.view, err = unix.OpenTree(mi.frame, "", cloneTree|unix.AT_EMPTY_PATH)
			return err
		},
		func() error { return restrictMount(mi.view, unix.MOUNT_ATTR_RDONLY, 0) },
		func() error { return attach(mi.view, target, true) },
		func() error { return r.rules.allow(mi.view, true, m.Write) },
	)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		mi.known[entry.Name()] = true
		if err := mi.show(entry.Name()); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("%s: %w", entry.Name(), err)
		}
	}
	return nil
}

// show adds the real directory's entry to the mirror.
func (mi *mirror) show(name string) error {
	if slices.ContainsFunc(mi.omit, func(hidden string) bool { return isCopyOf(name, hidden) }) {
		return nil
	}
	target := make([]byte, unix.PathMax)
	if n, err := unix.Readlinkat(mi.real, name, target); err == nil {
		return unix.Symlinkat(string(target[:n]), mi.frame, name)
	}
	fd, err := unix.OpenTree(mi.real, name, cloneTree|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return inOrder(
		func() error { return unix.Fstat(fd, &stat) },
		func() error { return makePlace(mi.frame, name, stat.Mode&unix.S_IFMT == unix.S_IFDIR) },
		func() error { return unix.MoveMount(fd, "", mi.view, name, unix.MOVE_MOUNT_F_EMPTY_PATH) },
	)
}

// refresh follows an entry that was created, replaced or removed outside. One
// that is gone again, or cannot be shown, is left absent.
func (mi *mirror) refresh(name string) {
	mi.mu.Lock()
	defer mi.mu.Unlock()
	for unix.Unmount(filepath.Join(mi.path, name), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
	}
	if unix.Unlinkat(mi.frame, name, 0) != nil {
		_ = unix.Unlinkat(mi.frame, name, unix.AT_REMOVEDIR)
	}
	if mi.known[name] {
		_ = mi.show(name)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(settleTime, func() {
		mi.mu.Lock()
		defer mi.mu.Unlock()
		if mi.settling[name] == timer {
			delete(mi.settling, name)
			_ = mi.show(name)
		}
	})
	mi.settling[name] = timer
}

// isCopyOf reports whether name is file, or its backup or swap file: file~, file.bak, .file.swp, #file#.
func isCopyOf(name, file string) bool {
	rest, ok := strings.CutPrefix(strings.TrimLeft(name, ".#"), strings.TrimLeft(file, ".#"))
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".~#"))
}

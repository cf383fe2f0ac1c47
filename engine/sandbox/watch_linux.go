package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// watcher keeps hidden paths hidden while the user changes the directories
// around them. It exists only when one lies beneath a granted path. It reads
// inotify itself because it watches directories that no longer have a path here.
type watcher struct {
	fd   int
	dirs map[int32]*watchedDir
}

type watchedDir struct {
	path    string
	guarded []string
	mirror  *mirror
}

func (r *root) watch(path string) (*watchedDir, error) {
	failed := func(err error) error {
		return fmt.Errorf("cannot watch %s, which leads to the gateway's own files: %w; grant narrower paths, or raise the fs.inotify limits", path, err)
	}
	if r.watcher == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
		if err != nil {
			return nil, failed(err)
		}
		r.watcher = &watcher{fd: fd, dirs: map[int32]*watchedDir{}}
	}
	id, err := unix.InotifyAddWatch(r.watcher.fd, filepath.Join(outside, path), unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE|unix.IN_ONLYDIR)
	if err != nil {
		return nil, failed(err)
	}
	if r.watcher.dirs[int32(id)] == nil {
		r.watcher.dirs[int32(id)] = &watchedDir{path: path}
	}
	return r.watcher.dirs[int32(id)], nil
}

// run ends the sandbox as soon as it cannot vouch for what is hidden.
func (w *watcher) run() {
	err := w.follow()
	// Stopped, the server does no more, and the helper lives to give the reason.
	signalSandbox(unix.SIGSTOP)
	time.AfterFunc(orphanGrace, func() { os.Exit(helperFailed) })
	fmt.Fprintf(os.Stderr, "mcp-gateway sandbox: ending the server to confine it afresh: %v\n", err)
	os.Exit(helperFailed)
}

func (w *watcher) follow() error {
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.Read(w.fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		for events := buffer[:n]; len(events) > 0; {
			var event unix.InotifyEvent
			size, err := binary.Decode(events, binary.NativeEndian, &event)
			if err != nil {
				return err
			}
			name := unix.ByteSliceToString(events[size : size+int(event.Len)])
			events = events[size+int(event.Len):]
			switch dir := w.dirs[event.Wd]; {
			case dir == nil:
				return errors.New("too many files changed at once")
			case slices.Contains(dir.guarded, name):
				return fmt.Errorf("%q was replaced", filepath.Join(dir.path, name))
			case dir.mirror != nil && name != "":
				dir.mirror.refresh(name)
			}
		}
	}
}

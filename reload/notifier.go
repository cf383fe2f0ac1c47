package reload

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"

	"vanzik.dev/mcp-gateway/schema"
)

// notifier says when a source may have changed. It watches directories,
// because a watch on a file ends when an editor renames another over it.
type notifier struct {
	log      *slog.Logger
	watcher  *fsnotify.Watcher // nil where there is none to be had
	changes  <-chan fsnotify.Event
	failures <-chan error

	interests
	blind bool // some change would raise no event
}

// interests are the places where a change matters, spelled without links as events spell them.
type interests struct {
	dirs    map[string]bool // to watch; true for one that holds drop-ins
	entries map[string]bool // the files, links and missing directories in them
	visited map[string]bool
}

func (n *notifier) open() {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		n.goBlind(err)
		return
	}
	n.watcher, n.changes, n.failures = watcher, watcher.Events, watcher.Errors
}

func (n *notifier) close() {
	if n.watcher != nil {
		n.watcher.Close()
	}
}

func (n *notifier) goBlind(cause error) {
	if !n.blind {
		n.log.Warn("cannot watch the config for changes; polling it instead", "error", cause)
	}
	n.blind = true
}

// follow watches what the snapshot was read from, and reports whether that is not what it watched before.
func (n *notifier) follow(source schema.Source, snapshot *schema.Snapshot) bool {
	if n.watcher == nil {
		return false
	}
	wanted := interests{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, path := range source.Paths() {
		wanted.add(path)
		if dir, err := filepath.EvalSymlinks(path); err == nil && isDir(dir) {
			wanted.dirs[dir] = true
		}
	}
	for _, file := range snapshot.Files() {
		if file.Target != "" || !wanted.dirs[filepath.Dir(file.Path)] {
			wanted.add(file.Path)
		}
	}
	for dir := range n.dirs {
		if _, ok := wanted.dirs[dir]; !ok {
			_ = n.watcher.Remove(dir) // a deleted directory's watch is gone already
		}
	}
	// Adding again is harmless, and renews the watch on a directory that was replaced.
	var failure error
	for dir := range wanted.dirs {
		if err := n.watcher.Add(dir); err != nil {
			failure = err
		}
	}
	if failure == nil || errors.Is(failure, fs.ErrNotExist) {
		n.blind = failure != nil // it was deleted just now, which deserves a second look but no warning
	} else {
		n.goBlind(failure)
	}
	changed := !maps.Equal(wanted.dirs, n.dirs) || !maps.Equal(wanted.entries, n.entries)
	n.interests = wanted
	return changed
}

// add takes an interest in everything that decides what path leads to: the
// file itself, each link on the way, and the first directory that is missing.
func (in interests) add(path string) {
	parent := filepath.Dir(path)
	if in.visited[path] || parent == path {
		return
	}
	in.visited[path] = true
	in.add(parent)
	if isDir(path) {
		return // a watched directory reports its own removal
	}
	dir, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return
	}
	if _, ok := in.dirs[dir]; !ok {
		in.dirs[dir] = false
	}
	in.entries[filepath.Join(dir, filepath.Base(path))] = true
	if target, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		in.add(target)
	}
}

// isDir is false for a link to a directory.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// concerns filters out the traffic of neighbours, such as a log file beside the config.
func (in interests) concerns(event fsnotify.Event) bool {
	if _, watched := in.dirs[event.Name]; watched || in.entries[event.Name] {
		return true
	}
	ext := strings.ToLower(filepath.Ext(event.Name))
	return in.dirs[filepath.Dir(event.Name)] && (ext == ".yaml" || ext == ".yml")
}

package sandbox

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

type mountKind int

const (
	bindMount    mountKind = iota // the same path outside
	symlinkMount                  // a link to Target
	frameMount                    // a read-only directory that holds only the mounts beneath it
	maskMount                     // a frame that cannot be listed, over a hidden directory
	scratchMount                  // a writable directory in memory
	procMount
	ptyMount
	plainDir // no mount, only a directory in a frame
)

// mount is one step in building the sandbox's filesystem.
type mount struct {
	Kind   mountKind
	Path   string
	Target string `json:",omitempty"`
	Write  bool   `json:",omitempty"`
	// Private says that the sockets in it are the server's own.
	Private bool `json:",omitempty"`
	// Mirror shows a bound directory entry by entry, without those in Omit.
	Mirror bool     `json:",omitempty"`
	Omit   []string `json:",omitempty"`
}

// layout is the sandbox's filesystem. What it does not name does not exist there.
type layout struct {
	mounts  map[string]*mount
	guarded []string
}

func newLayout() *layout {
	l := &layout{mounts: map[string]*mount{}}
	for _, m := range []*mount{
		{Kind: frameMount, Path: "/"},
		{Kind: procMount, Path: "/proc"},
		{Kind: scratchMount, Path: "/tmp", Write: true, Private: true},
		{Kind: frameMount, Path: "/dev"},
		{Kind: scratchMount, Path: "/dev/shm", Write: true, Private: true},
		{Kind: ptyMount, Path: "/dev/pts", Write: true},
	} {
		l.mounts[m.Path] = m
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		if path := "/dev/" + name; exists(path) {
			l.mounts[path] = &mount{Kind: bindMount, Path: path, Write: true}
		}
	}
	for _, at := range []link{
		{"/dev/ptmx", "pts/ptmx"}, {"/dev/fd", "/proc/self/fd"},
		{"/dev/stdin", "fd/0"}, {"/dev/stdout", "fd/1"}, {"/dev/stderr", "fd/2"},
	} {
		l.addLink(at)
	}
	return l
}

// over returns the mount that path falls in.
func (l *layout) over(path string) *mount {
	for l.mounts[path] == nil {
		path = filepath.Dir(path)
	}
	return l.mounts[path]
}

// grant adds what lies outside hidden. Write access covers everything beneath it.
func (l *layout) grant(grants []grant, hidden []string) {
	slices.SortStableFunc(grants, func(a, b grant) int { return cmp.Compare(a.real, b.real) })
	for _, g := range grants {
		above := l.over(g.real)
		if covered := above.Kind == bindMount && (above.Write || !g.write); covered || above.Kind == procMount || withinAny(g.real, hidden) {
			continue
		}
		l.mounts[g.real] = &mount{Kind: bindMount, Path: g.real, Write: g.write}
	}
	for _, g := range grants {
		for _, at := range g.links {
			if !withinAny(at.path, hidden) {
				l.addLink(at)
			}
		}
	}
}

func (l *layout) addLink(at link) {
	if above := l.over(at.path); above.Kind == frameMount || above.Kind == scratchMount {
		l.mounts[at.path] = &mount{Kind: symlinkMount, Path: at.path, Target: at.target}
	}
}

// hide takes the hidden paths out of the grants that they lie beneath.
//
// A directory gets a mount over it. That would not do for a file: the kernel
// drops such a mount when an editor saves by renaming, and a path that does not
// exist yet has nothing to mount on. Their directory becomes a mirror instead.
func (l *layout) hide(hidden []route) {
	for _, h := range hidden {
		switch {
		case l.over(h.real).Kind != bindMount:
		case h.err == nil && h.mode.IsDir():
			l.pin(h.real)
			l.mounts[h.real] = &mount{Kind: maskMount, Path: h.real}
		default:
			dir := l.mirror(filepath.Dir(h.real))
			dir.Omit = append(dir.Omit, filepath.Base(h.real))
		}
	}
	for _, h := range hidden {
		for _, at := range h.links {
			// A server that could replace a link on the way would choose the gateway's config.
			if above := l.over(at.path); above.Kind == bindMount && above.Write {
				l.mirror(filepath.Dir(at.path))
				l.guarded = append(l.guarded, at.path)
			}
		}
	}
}

func (l *layout) mirror(dir string) *mount {
	l.pin(dir)
	l.mounts[dir].Mirror = true
	return l.mounts[dir]
}

// pin makes dir, and each granted directory above it, a mount of its own. Those
// cannot be renamed, so the server cannot put a tree of its own in their place.
func (l *layout) pin(dir string) {
	for ; dir != "/" && l.over(filepath.Dir(dir)).Kind == bindMount; dir = filepath.Dir(dir) {
		if l.mounts[dir] == nil {
			l.mounts[dir] = &mount{Kind: bindMount, Path: dir, Write: l.over(dir).Write}
		}
		l.guarded = append(l.guarded, dir)
	}
}

// provideDir makes dir exist, empty if nothing in it is granted.
func (l *layout) provideDir(dir string) {
	if l.mounts[dir] == nil && l.over(dir).Kind != bindMount {
		l.mounts[dir] = &mount{Kind: plainDir, Path: dir}
	}
}

// tempDir is /tmp, unless the user's own was granted in its place.
func (l *layout) tempDir() string {
	if l.mounts["/tmp"].Kind == scratchMount {
		return "/tmp"
	}
	return "/dev/shm"
}

func (l *layout) sorted() []*mount {
	// A file written beside a path granted under /tmp would seem saved, and be
	// lost. In a frame the write fails, as it does everywhere else.
	for _, path := range slices.Collect(maps.Keys(l.mounts)) {
		if rest, ok := strings.CutPrefix(path, "/tmp/"); ok && l.mounts["/tmp"].Kind == scratchMount {
			name, _, _ := strings.Cut(rest, "/")
			if top := "/tmp/" + name; l.mounts[top] == nil || l.mounts[top].Kind == plainDir {
				l.mounts[top] = &mount{Kind: frameMount, Path: top}
			}
		}
	}
	return slices.SortedFunc(maps.Values(l.mounts), func(a, b *mount) int { return cmp.Compare(a.Path, b.Path) })
}

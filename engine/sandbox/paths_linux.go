package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is the kernel's own limit on links in one path.
const maxLinks = 40

// link is a symbolic link, at a path that has no other link in it.
type link struct{ path, target string }

// route is where a path leads, and through which links.
type route struct {
	// real has no links. If err is set, it ends at the element that failed.
	real  string
	mode  fs.FileMode
	links []link
	err   error
}

// follow resolves an absolute path as the kernel does. Unlike
// filepath.EvalSymlinks it keeps the links, which must exist in the sandbox too.
func follow(path string) route {
	r := route{real: "/", mode: fs.ModeDir}
	for rest := path; rest != ""; {
		var name string
		if name, rest, _ = strings.Cut(rest, "/"); name == "" {
			continue
		}
		dir := r.real
		r.real = filepath.Join(dir, name)
		info, err := os.Lstat(r.real)
		if err != nil {
			r.err = err
			return r
		}
		if r.mode = info.Mode(); r.mode&fs.ModeSymlink == 0 {
			continue
		}
		target, err := os.Readlink(r.real)
		if err != nil || len(r.links) == maxLinks {
			r.err = &fs.PathError{Op: "follow", Path: r.real, Err: fs.ErrInvalid}
			return r
		}
		r.links = append(r.links, link{r.real, target})
		if filepath.IsAbs(target) {
			dir = "/"
		}
		r.real, r.mode, rest = dir, fs.ModeDir, target+"/"+rest
	}
	return r
}

// within reports whether path is dir or lies beneath it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}

// linkWithin returns the first of r's links that lies in one of dirs, or "".
func (r route) linkWithin(dirs []string) string {
	for _, l := range r.links {
		if withinAny(l.path, dirs) {
			return l.path
		}
	}
	return ""
}

func exists(elements ...string) bool {
	_, err := os.Stat(filepath.Join(elements...))
	return err == nil
}

package project

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"
)

const (
	maxLinks   = 40     // as Linux
	maxEntries = 50_000 // of one directory, when looking for a name in another Unicode form
)

// resolution is where a path leads.
type resolution struct {
	real   string
	hops   []string // the path as it was spelled after each link but the last
	link   string   // where the last name is, if that name is a link
	exists bool
	err    error
}

// Spellings returns the absolute, clean path p, followed by each spelling on the way to where its links lead.
func Spellings(p string) []string {
	if p != "" && onDisk(p) {
		if found := resolve(p, false); found.err == nil && found.real != p {
			return append(append([]string{p}, found.hops...), found.real)
		}
	}
	return []string{p}
}

// resolve follows the links in an absolute path, dangling ones included. What does not exist is taken as written,
// or with equivalents, as an existing name in another Unicode form.
func resolve(p string, equivalents bool) (found resolution) {
	if !equivalents && path.Clean(p) == p {
		if exists, ok := withoutLinks(p); ok {
			return resolution{real: p, exists: exists}
		}
	}
	volume := filepath.VolumeName(p)
	done, todo := volume, p[len(volume):] // done has no links and no trailing slash
	missing, links := 0, 0                // missing counts the names at the end of done that do not exist
	for todo != "" {
		var name string
		name, todo, _ = strings.Cut(todo, "/")
		switch {
		case name == "" || name == ".":
			continue
		case name == "..":
			done, missing = done[:max(strings.LastIndexByte(done, '/'), len(volume))], max(missing-1, 0)
			continue
		case missing > 0:
			done, missing = done+"/"+name, missing+1
			continue
		}
		target, exists, err := lookup(done + "/" + name)
		if err == nil && !exists && equivalents && mayHaveEquivalent(name) {
			if name, err = equivalentName(done+"/", name); err == nil {
				target, exists, err = lookup(done + "/" + name)
			}
		}
		here := done + "/" + name
		if err != nil {
			return resolution{err: err}
		}
		if target == "" || here == "/proc/self" || here == "/proc/thread-self" {
			if done = here; !exists {
				missing = 1
			}
			continue
		}
		if strings.HasPrefix(here, "/proc/self/") || strings.HasPrefix(here, "/proc/thread-self/") {
			return resolution{err: errors.New("leads through /proc/self, which differs for each process; name the file itself")}
		}
		if links++; links > maxLinks {
			return resolution{err: errors.New("leads through too many links")}
		}
		if links > 1 {
			found.hops = append(found.hops, path.Clean(here+"/"+todo))
		}
		if found.link == "" && strings.Trim(todo, "/") == "" {
			found.link = here
		}
		if v := filepath.VolumeName(target); v != "" || target[0] == '/' {
			if v != "" {
				volume = v
			}
			done, target = volume, target[len(v):]
			if onWindows && !hasDrive(volume) {
				missing = 1 // a share, which is not looked at
			}
		}
		todo = target + "/" + todo
	}
	if done == volume {
		done += "/"
	}
	found.real, found.exists = longNames(done), missing == 0
	return found
}

// lookup returns what the link at p points to, or "" if p is no link.
func lookup(p string) (target string, exists bool, err error) {
	info, err := os.Lstat(p)
	switch {
	case errors.Is(err, syscall.ENAMETOOLONG) && len(path.Base(p)) <= 255:
		return "", false, errors.New("leads too deep to be checked")
	case err != nil:
		return "", false, nil // nor can the server, which runs as the same user, get further
	case info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0: // a Windows junction is irregular
		return "", true, nil
	}
	if target, err = os.Readlink(p); err != nil && info.Mode()&fs.ModeSymlink != 0 {
		return "", true, errors.New("leads through a link that cannot be read")
	}
	if onWindows && filepath.IsAbs(target) {
		target, _ = WindowsPath(target)
	}
	return filepath.ToSlash(target), true, nil
}

// longNames replaces Windows short names, such as PROGRA~1, in the part of p that exists.
func longNames(p string) string {
	if !onWindows || !hasDrive(p) || !strings.Contains(p, "~") {
		return p
	}
	for dir := p; len(dir) > len("C:/"); dir = path.Dir(dir) {
		if long, err := filepath.EvalSymlinks(dir); err == nil {
			return filepath.ToSlash(long) + p[len(dir):]
		}
	}
	return p
}

// mayHaveEquivalent reports whether other bytes normalise to the same text. Three ASCII characters have such twins.
func mayHaveEquivalent(name string) bool {
	for i := range len(name) {
		if c := name[i]; c >= 0x80 || c == 'K' || c == ';' || c == '`' {
			return true
		}
	}
	return false
}

// equivalentName returns the entry of dir that is name in another Unicode form, or else name.
func equivalentName(dir, name string) (string, error) {
	names, complete := entryNames(dir, maxEntries)
	if !complete {
		return "", errors.New("is in a directory too large to search for its other Unicode spellings")
	}
	want := norm.NFC.String(name)
	for _, entry := range names {
		if Compose(entry) == want {
			return entry, nil
		}
	}
	return name, nil
}

// entryNames returns up to limit names in dir. What is no directory, or cannot be read, has none.
func entryNames(dir string, limit int) (names []string, complete bool) {
	f, err := os.Open(strings.TrimSuffix(dir, "/") + "/") // the slash keeps a named pipe from being opened
	if err != nil {
		return nil, true
	}
	defer f.Close()
	names, err = f.Readdirnames(limit + 1)
	return names, len(names) <= limit || errors.Is(err, io.EOF)
}

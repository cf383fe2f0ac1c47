package project

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// maxPathBytes is Linux's limit, and beyond what anyone writes elsewhere.
const maxPathBytes = 4096

var errRelative = errors.New("is relative, and the gateway does not know what the server resolves it against; " +
	"give an absolute path (or the operator can set the upstream's base_dir)")

func isFileAction(action string) bool { return action == Read || action == Write || action == Delete }

// path adds a subject, like s, for each file that a server could take raw to mean.
func (r *run) path(raw, base string, s Subject) {
	if r.hurried && len(r.out)-r.start > quickSubjects {
		r.putOff = true
		return
	}
	s.Scope, s.Hold = schema.ScopeFilesystem, max(s.Hold, r.hold)
	spelled, err := raw, checkPathText(raw)
	if isFileURL(raw) {
		var urlErr error
		spelled, urlErr = fileURLPath(raw)
		err = errors.Join(err, urlErr)
	}
	spelled, _, _ = strings.Cut(spelled, "\x00")
	abs, absErr := r.site.absolute(spelled, base)
	if err == nil {
		err = absErr
	}
	switch {
	case err != nil && s.Hold == Checked:
		s.Path, s.Refuse = cutShort(raw, maxPathBytes), fmt.Sprintf("the path %s %v", Quote(raw), err)
		r.add(s)
		return
	case abs == "":
		return
	}
	r.readings(abs, s)
	// Some servers trim a path, or take a backslash for a separator on any system.
	if loose := strings.Trim(spelled, " \t\r\n\"'"); len(loose) != len(spelled) || strings.IndexByte(abs, '\\') >= 0 {
		s.Hold = max(s.Hold, Suspected)
		if abs, _ := r.site.absolute(strings.ReplaceAll(loose, `\`, "/"), base); abs != "" {
			r.readings(abs, s)
		}
	}
}

func checkPathText(raw string) error {
	switch {
	case raw == "":
		return errors.New("is empty")
	case len(raw) > maxPathBytes:
		return fmt.Errorf("is longer than %d bytes", maxPathBytes)
	case strings.IndexByte(raw, 0) >= 0:
		return errors.New("holds a NUL character")
	case strings.Contains(raw, "\uFFFD"): // what bytes that are not UTF-8, and lone surrogates, were decoded to
		return errors.New("is not valid Unicode")
	case raw[0] != '/' && hasAuthority(raw) && !isFileURL(raw):
		return errors.New("is a URL, not a file")
	case strings.HasPrefix(raw, "$HOME"), strings.HasPrefix(raw, "${"):
		return errors.New("begins with a variable, which some servers expand; give an absolute path")
	}
	return nil
}

// absolute returns p with forward slashes and a root, but with its .. segments still in place.
// With an error it may also return the likeliest reading, which is good enough to deny by.
func (s *site) absolute(p, base string) (string, error) {
	windows := s.local && onWindows || !s.local && (IsWindowsPath(p) || IsWindowsPath(base))
	if windows {
		p = strings.ReplaceAll(p, `\`, "/")
	}
	var err error
	switch {
	case p == "":
		return "", errors.New("is empty")
	case p == "~" || strings.HasPrefix(p, "~/"):
		if rest := path.Clean("." + p[1:]); rest == ".." || strings.HasPrefix(rest, "../") {
			err = errors.New("climbs out of ~, which servers read in different ways; give an absolute path")
		}
		if s.foreign {
			return p, err
		}
		if s.home == "" {
			return "", errors.New("begins with ~, but the gateway has no home directory; give an absolute path")
		}
		p = s.home + p[1:]
	case p[0] == '/', windows && hasDrive(p):
	case IsWindowsPath(p):
		return join(base, p), errors.New("is a Windows path, but the server does not run on Windows")
	case base == "":
		return p, errRelative
	default:
		if p[0] == '~' {
			err = errors.New("begins with ~name, which some servers take for another user's home; give an absolute path")
		}
		p = join(base, p)
	}
	if windows {
		var windowsErr error
		if p, windowsErr = WindowsPath(p); err == nil {
			err = windowsErr
		}
	}
	return p, err
}

// readings adds s for the absolute path abs: once, or again for each way in which servers differ on where it leads.
func (r *run) readings(abs string, s Subject) {
	s.Path = r.site.clean(abs)
	s.Real, s.Tree = s.Path, s.Recursive
	if len(s.Path) > maxPathBytes && s.Hold != Checked {
		return
	}
	if !r.site.local || !onDisk(s.Path) {
		if !r.site.local && hasDrive(s.Path) && hasShortName(s.Path) {
			s.Refuse = fmt.Sprintf("the path %s has a short name, which could stand for any other; give the long one", Quote(s.Path))
		}
		if inHome := homeRelative(s.Path); inHome != "" {
			s.Aliases = []string{inHome}
		}
		r.add(s)
		return
	}
	s.Local = true
	// Node drops "link/.." before it looks at the disk; the kernel follows the link first.
	lexical := resolve(s.Path, false)
	r.addResolved(s, lexical)
	if len(abs) != len(s.Path) && len(abs) <= maxPathBytes && hasDotDot(abs) {
		if physical := resolve(abs, false); physical.real != lexical.real || physical.err != nil {
			r.addResolved(s, physical)
		}
	}
	// The reference file server takes a missing name for an existing one in another Unicode form.
	if !lexical.exists && mayHaveEquivalent(s.Path) {
		if equivalent := resolve(s.Path, true); equivalent.real != lexical.real || equivalent.err != nil {
			r.addResolved(s, equivalent)
		}
	}
}

func (r *run) addResolved(s Subject, found resolution) {
	if found.err != nil {
		s.Refuse = fmt.Sprintf("the path %s %v", Quote(s.Path), found.err)
		r.add(s)
		return
	}
	s.Real, s.Aliases, s.link = found.real, found.hops, found.link
	s.BareWord = s.BareWord && !found.exists
	if s.Tree = false; s.Recursive && found.exists {
		info, err := os.Stat(s.Real)
		s.Tree = err != nil || info.IsDir()
		s.Recursive = s.Tree
	}
	r.add(s)
}

// repeat adds the subjects in out[from:to] again with another action, sparing the lookups.
func (r *run) repeat(from, to int, action string, hold Hold) {
	for i := from; i < to; i++ {
		if s := r.out[i]; s.Refuse == "" {
			s.Action, s.Hold = action, max(s.Hold, hold)
			r.add(s)
		}
	}
}

// linksThemselves adds, for each deletion in out[from:] whose last name is a link, the link: that is what most servers remove.
func (r *run) linksThemselves(from int) {
	for i, to := from, len(r.out); i < to; i++ {
		if s := r.out[i]; s.Action == Delete && s.link != "" {
			s.Real, s.Aliases, s.link, s.Recursive, s.Tree = s.link, nil, "", false, false
			r.add(s)
		}
	}
}

func (s *site) clean(p string) string {
	if strings.HasPrefix(p, "//") && s.local && onWindows {
		return "/" + path.Clean(p) // a network share
	}
	if hasDrive(p) {
		return p[:2] + path.Clean("/"+p[2:])
	}
	return path.Clean(p)
}

func cleanOrEmpty(p string) string {
	if p == "" {
		return ""
	}
	return path.Clean(p)
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

func isRooted(p string) bool {
	return p == "" || p[0] == '/' || p == "~" || strings.HasPrefix(p, "~/") || IsWindowsPath(p) || isFileURL(p)
}

// onDisk reports whether p can be looked up here. Looking at a network share would contact the host that it names.
func onDisk(p string) bool {
	if onWindows {
		return hasDrive(p)
	}
	return p[0] == '/'
}

func hasDotDot(p string) bool {
	return strings.Contains(p, "..") &&
		slices.Contains(strings.FieldsFunc(p, func(c rune) bool { return c == '/' || c == '\\' || c == ';' }), "..")
}

// homeRelative spells a path on another machine with ~, if it lies where homes usually do.
func homeRelative(p string) string {
	if hasDrive(p) {
		p = p[2:]
	}
	top, rest, _ := strings.Cut(strings.TrimPrefix(p, "/"), "/")
	switch {
	case top == "root":
	case rest != "" && (top == "home" || strings.EqualFold(top, "Users")):
		_, rest, _ = strings.Cut(rest, "/")
	default:
		return ""
	}
	return strings.TrimSuffix("~/"+rest, "/")
}

func isFileURL(s string) bool {
	s = strings.TrimLeft(s, " \t\r\n")
	return len(s) >= 5 && s[4] == ':' && strings.EqualFold(s[:4], "file")
}

// fileURLPath returns the path of a file: URL. It refuses those that URL parsers
// and servers which merely drop the prefix would take to different places.
func fileURLPath(raw string) (p string, err error) {
	rest := strings.TrimSpace(raw)[len("file:"):]
	if after, ok := strings.CutPrefix(rest, "//"); ok {
		end := indexAnyOrEnd(after, "/")
		if host := after[:end]; host != "" && !strings.EqualFold(host, "localhost") {
			err = errors.New("names a host; write file:///path, with three slashes")
		}
		rest = after[end:]
	}
	p, decodeErr := url.PathUnescape(rest[:indexAnyOrEnd(rest, "?#")])
	switch {
	case decodeErr != nil:
		return rest, errors.New("has a % that begins no escape")
	case err != nil:
	case !strings.HasPrefix(p, "/"):
		err = errors.New("is not absolute; write file:///path")
	case hasDotDot(p), hasDotDot(rest), strings.ContainsAny(p, "\\\x00\t\r\n"):
		err = errors.New("has a .. segment, a backslash or a control character; give it in its plain form")
	}
	if len(p) > 3 && hasDrive(p[1:]) && p[3] == '/' {
		p = p[1:]
	}
	return p, err
}

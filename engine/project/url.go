package project

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// maxURLBytes is beyond what servers accept, data: URLs aside.
const maxURLBytes = 64 << 10

// url adds the subject for a URL. A file: URL is a filesystem subject with the given action.
func (r *run) url(scope, raw, fileAction string) {
	if isFileURL(raw) {
		r.path(strings.TrimSpace(raw), "", Subject{Action: fileAction})
		return
	}
	s, err := parseURL(raw)
	if err != nil {
		s = Subject{URL: cutShort(raw, maxPathBytes), Refuse: fmt.Sprintf("the URL %s %v", Quote(raw), err)}
	}
	s.Scope = scope
	r.add(s)
}

// domain adds the subject for a host, which may have a port.
func (r *run) domain(scope, raw string) {
	text, _, err := splitPort(raw)
	if strings.Count(raw, ":") > 1 && !strings.HasPrefix(raw, "[") {
		text, err = raw, nil
	}
	var host Host
	if err == nil {
		host, err = ParseHost(text)
	}
	if err != nil {
		r.refuse(scope, "the host %s %v", Quote(raw), err)
		return
	}
	s := Subject{Scope: scope, Domain: host.Name, Addr: host.Addr}
	if host.Alias != "" {
		s.Aliases = []string{host.Alias}
	}
	r.add(s)
}

// scheme returns the lower-case scheme that begins s, and what follows its colon.
func scheme(s string) (name, rest string) {
	for i := range min(len(s), 32) {
		c := s[i]
		if c == ':' && i > 0 {
			return strings.ToLower(s[:i]), s[i+1:]
		}
		if !isLetter(c) && (i == 0 || !isDigit(c) && c != '+' && c != '-' && c != '.') {
			break
		}
	}
	return "", s
}

// hasAuthority reports whether s begins with scheme://. One letter is a Windows drive.
func hasAuthority(s string) bool {
	name, rest := scheme(s)
	return len(name) > 1 && strings.HasPrefix(rest, "//")
}

// parseURL accepts only URLs whose host and path every common parser agrees on.
// Aliases with "://" are spellings of the URL, and the others of its host.
func parseURL(raw string) (s Subject, err error) {
	name, rest := scheme(raw)
	rest, ok := strings.CutPrefix(rest, "//")
	switch {
	case name == "about", name == "data", name == "javascript", name == "mailto":
		return Subject{URL: name + raw[len(name):]}, nil
	case name == "" || !ok:
		return s, errors.New("does not begin with a scheme and //; write it in full, as https://host/path")
	case len(raw) > maxURLBytes:
		return s, fmt.Errorf("is longer than %d bytes", maxURLBytes)
	case strings.ContainsFunc(raw, func(c rune) bool { return c < ' ' || c == 0x7f }), strings.HasSuffix(raw, " "):
		return s, errors.New("holds a control character or ends in a space")
	}
	authority := rest[:indexAnyOrEnd(rest, "/?#")]
	rest, _, _ = strings.Cut(rest[len(authority):], "#")
	rawPath := rest[:indexAnyOrEnd(rest, "?")]
	query := rest[len(rawPath):]
	if strings.Contains(authority, `\`) || strings.Contains(rawPath, `\`) {
		return s, errors.New("holds a backslash, which parsers read in different ways")
	}
	if user, after, ok := strings.Cut(authority, "@"); ok {
		if authority = after; !isASCII(user) || strings.ContainsAny(user, " []") {
			return s, errors.New("has user information that parsers read in different ways")
		}
	}
	hostText, port, err := splitPort(authority)
	if err != nil {
		return s, err
	}
	host, err := ParseHost(hostText)
	if err != nil {
		return s, err
	}
	cleanPath := removeDots(NormalEscapes(rawPath))
	origin := name + "://" + HostPort(name, host.Name, port)
	s = Subject{URL: origin + cleanPath + NormalEscapes(query), Domain: host.Name, Addr: host.Addr}

	// Web servers also decode %2F, merge slashes and drop ;parameters; and a query leads to the same page.
	loose := cleanPath
	if strings.ContainsAny(loose, "%;") {
		if decoded, err := url.PathUnescape(loose); err == nil {
			loose = decoded
		}
		if hasDotDot(loose) {
			return s, errors.New("hides a .. segment in its path")
		}
		loose = NormalEscapes(dropParameters(loose))
	}
	if loose = path.Clean(loose); loose != cleanPath || query != "" {
		s.Aliases = append(s.Aliases, s.URL[:len(origin)+len(cleanPath)], s.URL[:len(origin)]+loose)
	}
	if host.Alias != "" {
		s.Aliases = append(s.Aliases, host.Alias, name+"://"+HostPort(name, host.Alias, port)+s.URL[len(origin):])
	}
	return s, nil
}

func dropParameters(p string) string {
	segments := strings.Split(p, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

// splitPort returns the port without leading zeros, or "".
func splitPort(authority string) (host, port string, err error) {
	if host = authority; !strings.HasSuffix(authority, "]") {
		host, port, _ = strings.CutLast(authority, ":")
	}
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
		return "", "", errors.New("has more than one colon in its host")
	}
	if port == "" {
		return host, "", nil
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return "", "", errors.New("has a port that is not a number below 65536")
	}
	if port[0] == '0' {
		port = strconv.FormatUint(n, 10)
	}
	return host, port, nil
}

// HostPort spells a URL's authority, leaving out the scheme's default port.
func HostPort(scheme, host, port string) string {
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port == "" || port == "80" && (scheme == "http" || scheme == "ws") || port == "443" && (scheme == "https" || scheme == "wss") {
		return host
	}
	return host + ":" + port
}

// NormalEscapes decodes the escapes that need not be, capitalises the rest, and escapes spaces and what is not ASCII.
func NormalEscapes(s string) string {
	if isASCII(s) && !strings.ContainsAny(s, "% ") {
		return s
	}
	const digits = "0123456789ABCDEF"
	b := make([]byte, 0, len(s)+8)
	for i := 0; i < len(s); i++ {
		c, escape := s[i], s[i] <= ' ' || s[i] >= 0x7f
		if c == '%' {
			escape = true
			if i+2 < len(s) {
				if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
					c, i = byte(n), i+2
					escape = !isLetter(c) && !isDigit(c) && strings.IndexByte("-._~", c) < 0
				}
			}
		}
		if escape {
			b = append(b, '%', digits[c>>4], digits[c&15])
		} else {
			b = append(b, c)
		}
	}
	return string(b)
}

// removeDots resolves . and .. as RFC 3986 does, which unlike path.Clean keeps empty segments.
func removeDots(p string) string {
	if p == "" {
		return "/"
	}
	if !strings.Contains(p, "/.") {
		return p
	}
	var kept []string
	segments := strings.Split(p[1:], "/")
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

package policy

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// isURL tells the two kinds of spelling apart. The other is a host.
func isURL(q *inquiry, text string) bool {
	return q.subject.Domain == "" || strings.Contains(text, "/")
}

// appendHostSpellings adds the subject's host, and the other names of the same machine.
func appendHostSpellings(dst []string, s *project.Subject) []string {
	if s.URL != "" {
		dst = append(dst, s.Domain)
	}
	first := len(dst)
	switch addr := project.Embedded(s.Addr); {
	case !addr.IsValid() && project.IsLocalhost(s.Domain):
		dst = append(dst, "localhost", "127.0.0.1", "::1")
	case addr.IsUnspecified() && addr.Is4():
		dst = append(dst, "localhost", "127.0.0.1", "0.0.0.0")
	case addr.IsUnspecified():
		dst = append(dst, "localhost", "::1")
	case addr.IsLoopback():
		dst = append(dst, "localhost", addr.String())
	case addr != s.Addr:
		dst = append(dst, addr.String())
	}
	if scheme, host, port, rest := splitURL(s.URL); host != "" {
		for _, other := range dst[first:] {
			dst = append(dst, scheme+"://"+project.HostPort(scheme, other, port)+rest)
		}
	}
	return dst
}

func isPrivate(s *project.Subject) bool {
	if s.Addr.IsValid() {
		return project.IsPrivate(s.Addr)
	}
	return project.IsPrivateName(s.Domain)
}

// namesPrivate reports whether an allow spells out its host, and so may reach one that no wildcard does.
func (e *entry) namesPrivate() bool {
	return namesHost(e.matcher) || slices.ContainsFunc(e.rule.also, namesHost) &&
		!slices.ContainsFunc(e.rule.also, func(m matcher) bool { return !namesHost(m) })
}

func namesHost(m matcher) bool {
	switch m := m.(type) {
	case addressRange:
		return netip.Prefix(m).IsSingleIP() || project.IsPrivateRange(netip.Prefix(m))
	case hostPattern:
		// *.corp.internal names a private network as a range does.
		suffix := string(m[strings.LastIndexByte(string(m), '*')+1:])
		return suffix == string(m) || strings.HasPrefix(suffix, ".") && project.IsPrivateName(suffix)
	case *urlPattern:
		return namesHost(m.host)
	case wholeURL:
		return !strings.HasPrefix(string(m), "*")
	}
	return false
}

// hostPattern matches a normalised host.
type hostPattern string

func parseHostPattern(text string) (hostPattern, error) {
	if strings.Contains(text, "/") {
		return "", errors.New("is not a host; write a URL under pattern, or a range under cidr")
	}
	if strings.Count(text, ":") == 1 || strings.Contains(text, "]:") {
		return "", errors.New("has a port; write pattern: \"*://" + text + "/*\" to allow or deny one port")
	}
	if strings.HasPrefix(text, ".") {
		return "", errors.New("begins with a dot; write *" + text + " for its subdomains")
	}
	if !strings.Contains(text, "*") {
		host, err := project.ParseHost(text)
		return hostPattern(host.Name), err
	}
	labels := strings.Split(strings.TrimSuffix(strings.ToLower(text), "."), ".")
	for i, label := range labels {
		// The added label keeps a number from being read as an address.
		host, err := project.ParseHost(strings.ReplaceAll(label, "*", "x") + ".a")
		switch plain := strings.TrimSuffix(host.Name, ".a"); {
		case err != nil:
			return "", err
		case !strings.Contains(label, "*"):
			labels[i] = plain
		case plain != strings.ReplaceAll(label, "*", "x"):
			return "", errors.New("has a * inside an international label; put it in a label of its own")
		}
	}
	return hostPattern(strings.Join(labels, ".")), nil
}

func (p hostPattern) file(t *table, id int32) { t.index.Add(string(p), id) }

func (p hostPattern) covers(q *inquiry, _ string) bool {
	return q.subject.Domain != "" && schema.Match(string(p), q.subject.Domain)
}

func (p hostPattern) catches(q *inquiry, text string) bool {
	return p == "*" || !isURL(q, text) && schema.Match(string(p), text)
}

// addressRange matches an address that the caller wrote as one.
type addressRange netip.Prefix

func parseRange(text string) (addressRange, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if err != nil {
		return addressRange{}, errors.New("is not an address range; write one such as 10.0.0.0/8 or fd00::/8")
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return addressRange(prefix.Masked()), nil
}

func (r addressRange) file(t *table, id int32) {
	prefix := netip.Prefix(r)
	if t.ranges == nil {
		t.ranges = map[netip.Prefix][]int32{}
	}
	t.ranges[prefix] = append(t.ranges[prefix], id)
	if !slices.Contains(t.lengths, prefix.Bits()) {
		t.lengths = append(t.lengths, prefix.Bits())
	}
}

// addressOf spares a name the cost of a parser's error.
func addressOf(host string) (addr netip.Addr) {
	if host != "" && !strings.Contains(host, "/") && (host[len(host)-1] <= '9' || strings.Contains(host, ":")) {
		addr, _ = netip.ParseAddr(host)
	}
	return addr
}

func (t *table) inRange(ids []int32, host string) []int32 {
	if addr := addressOf(host); addr.IsValid() {
		for _, bits := range t.lengths {
			if bits <= addr.BitLen() {
				ids = append(ids, t.ranges[netip.PrefixFrom(addr, bits).Masked()]...)
			}
		}
	}
	return ids
}

func (r addressRange) covers(q *inquiry, _ string) bool {
	return netip.Prefix(r).Contains(q.subject.Addr)
}

func (r addressRange) catches(_ *inquiry, text string) bool {
	return netip.Prefix(r).Contains(addressOf(text))
}

// wholeURL matches a URL as plain text. It serves denies, and URLs without a host.
type wholeURL string

func (p wholeURL) file(t *table, id int32) { t.index.Add(string(p), id) }

func (p wholeURL) covers(q *inquiry, _ string) bool {
	return (p == "*" || q.subject.Domain == "") && schema.Match(string(p), q.subject.URL)
}

func (p wholeURL) catches(q *inquiry, text string) bool {
	return p == "*" || isURL(q, text) && schema.Match(string(p), text)
}

// urlPattern matches a URL part by part, so that a * in the host cannot reach into the path.
type urlPattern struct {
	scheme     string
	host       hostPattern
	port, rest string
}

// splitURL takes a normalised URL or a pattern apart. The host is "" if there is none.
func splitURL(u string) (scheme, host, port, rest string) {
	scheme, rest, ok := strings.Cut(u, "://")
	if !ok || strings.ContainsAny(scheme, ":/") {
		return "", "", "", u
	}
	host, rest = rest, ""
	if i := strings.IndexAny(host, "/?"); i >= 0 {
		host, rest = host[:i], host[i:]
	}
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host, port = host[:i], host[i+1:]
	}
	return scheme, strings.Trim(host, "[]"), port, rest
}

// parseURLPattern returns the readings of a pattern. One without a scheme stands for any.
func parseURLPattern(text string) ([]matcher, error) {
	written := wholeURL(project.NormalEscapes(text))
	name, _, _ := strings.Cut(strings.ToLower(text), ":")
	switch {
	case text == "*", slices.Contains([]string{"about", "data", "javascript", "mailto"}, name):
		return []matcher{wholeURL(text)}, nil
	case name == "file":
		return nil, errors.New("is a file; file: URLs are decided in the filesystem scope, under paths")
	}
	full := text
	if !strings.Contains(text, "://") {
		full = "*://" + text
	}
	scheme, hostText, port, rest := splitURL(full)
	host, err := parseHostPattern(hostText)
	if err != nil {
		if strings.HasPrefix(text, "*") {
			return []matcher{written}, nil
		}
		return nil, err
	}
	openEnded := strings.HasSuffix(hostText, "*") && port == ""
	if openEnded || rest == "" && full != text && port == "" {
		port = "*"
	}
	switch {
	case rest == "" && (full != text || strings.HasSuffix(text, "*")):
		rest = "/*"
	case !strings.HasPrefix(rest, "/"):
		rest = "/" + rest
	}
	readings := []matcher{&urlPattern{strings.ToLower(scheme), host, port, project.NormalEscapes(rest)}}
	if strings.Contains(scheme+hostText, "*") && (full == text || text[0] == '*') {
		readings = append(readings, written)
	}
	return readings, nil
}

func (p *urlPattern) file(t *table, id int32) {
	host := string(p.host)
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	outline := p.scheme + "://" + host
	if p.port != "" || strings.Contains(host, "*") {
		outline += "*"
	}
	t.index.Add(outline+strings.TrimSuffix(p.rest, "/*")+"*", id)
}

func (p *urlPattern) covers(q *inquiry, _ string) bool { return p.match(q.subject.URL) }

// catches takes host/dir/* to include host/dir, which is mostly the same page.
func (p *urlPattern) catches(_ *inquiry, text string) bool {
	return p.match(text) || strings.HasSuffix(p.rest, "/*") && p.match(text+"/")
}

func (p *urlPattern) match(u string) bool {
	scheme, host, port, rest := splitURL(u)
	samePort := schema.Match(p.port, port) || port == "" && project.HostPort(scheme, "", p.port) == ""
	return host != "" && samePort && schema.Match(p.scheme, scheme) && schema.Match(string(p.host), host) && schema.Match(p.rest, rest)
}

// NamesAddress holds an address that a name resolved to against the caller's network rules. It reports whether a
// deny covers the address, and whether an allow names it, as a private address needs. Since no call is at hand,
// a deny counts whatever its conditions, and an allow only if it has none.
func (p *Policy) NamesAddress(caller *schema.Caller, addr netip.Addr) (denied, named bool) {
	sc := p.scopes[schema.ScopeNetwork]
	if sc == nil {
		return false, false
	}
	addr = addr.Unmap().WithZone("")
	s := &project.Subject{Scope: schema.ScopeNetwork, Domain: addr.String(), Addr: addr}
	q := &inquiry{call: &project.Call{Caller: caller}}
	q.focus(s)
	for _, text := range q.spellings {
		for _, i := range sc.stops.candidates(q, text) {
			// A wildcard such as domain: "*" is about names, and the name has been decided already.
			e := &sc.stops.entries[i]
			_, isRange := e.matcher.(addressRange)
			if r := e.rule; r.effect == Deny && (isRange || namesHost(e.matcher)) && r.concerns(q) && e.matcher.catches(q, text) && !r.spares(q, text) {
				return true, false
			}
		}
	}
	for _, i := range sc.allows.candidates(q, s.Domain) {
		e := &sc.allows.entries[i]
		if r := e.rule; !r.conditional() && r.also == nil && r.concerns(q) && namesHost(e.matcher) && e.matcher.covers(q, s.Domain) && !q.caughtBy(r.except) {
			return false, true
		}
	}
	return false, false
}

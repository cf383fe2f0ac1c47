package schema

import (
	"fmt"
	"strings"
)

// The principals that exist without being configured.
const (
	LocalPrincipal     = "local"
	AnonymousPrincipal = "anonymous"
)

// PrincipalPlaceholder stands for the caller's id in rule paths and in an
// upstream's arguments, environment, headers and directories.
const PrincipalPlaceholder = "{{principal}}"

// Caller is an authenticated principal.
type Caller struct {
	// ID owns sessions, upstreams, budgets and approvals: a principal's name, or an OAuth subject.
	ID string
	// Names are the configured principals that it matches, sorted. Rule sets select on these.
	Names       []string
	Admin       bool
	SelfApprove bool
}

// Caller returns the caller that the principal called name is.
func (c *Config) Caller(name string) Caller {
	caller := Caller{ID: name, Names: []string{name}}
	if p := c.Principals[name]; p != nil {
		caller.Admin, caller.SelfApprove = p.Admin, p.SelfApprove
	}
	return caller
}

// ExpandPrincipal replaces the placeholder in s with id, escaped so that it is
// one inert word in a path, glob, flag or header. Capitals are escaped too:
// two ids must not share a directory on a filesystem that ignores case.
func ExpandPrincipal(s, id string) string {
	if !strings.Contains(s, PrincipalPlaceholder) {
		return s
	}
	var escaped strings.Builder
	for i, b := range []byte(id) {
		inner := i > 0 && i < len(id)-1
		if 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '_' || inner && (b == '-' || b == '.' || b == '@') {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "+%02x", b)
		}
	}
	if id == "" {
		escaped.WriteByte('+')
	}
	return strings.ReplaceAll(s, PrincipalPlaceholder, escaped.String())
}

package project

import (
	"fmt"
	"slices"

	"vanzik.dev/mcp-gateway/schema"
)

// Foreign is [Projector.Project] for a call that another machine will run. It looks at neither this machine's
// disk nor its home directory. If the call's arguments are not known, only the tool itself is appended.
func (p *Projector) Foreign(c *Call, dst []Subject) []Subject {
	start := len(dst)
	dst = p.projectAt(&site{foreign: true}, c, dst)
	if c.Args == nil && c.Scope != schema.ScopeResource {
		dst = dst[:start+1]
	}
	for i := start; i < len(dst); i++ {
		dst[i].Foreign = true
	}
	return dst
}

// ReadsAltered reports whether the call's subjects depend on an argument that is not as its caller gave it.
func (p *Projector) ReadsAltered(c *Call) bool {
	if len(c.Altered) == 0 || p.fast || p.mapping(c.Scope, c.ID) == nil {
		return false
	}
	return c.alteredAmong(p.ArgumentsRead(c)) != nil
}

// alteredAmong returns an error if one of the arguments is altered.
func (c *Call) alteredAmong(keys []string, all bool) error {
	for _, name := range c.Altered {
		if all || slices.Contains(keys, name) || name == "*" && len(keys) > 0 {
			return fmt.Errorf("the argument %s arrived redacted or cut", Quote(name))
		}
	}
	return nil
}

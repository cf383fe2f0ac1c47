package policy

import (
	"path"
	"path/filepath"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// protectedTree is one spelling of a file or directory of the gateway's own.
type protectedTree struct {
	root, folded string
	what         string
	secret       bool // reading it is refused too
}

func protectedTrees(cfg *schema.Config) (trees []protectedTree) {
	add := func(p, what string, secret bool) {
		if p == "" {
			return
		}
		if abs, err := filepath.Abs(p); err == nil {
			p = abs
		}
		for _, root := range project.Spellings(filepath.ToSlash(p)) {
			root = strings.TrimSuffix(root, "/")
			trees = append(trees, protectedTree{project.Compose(root), project.Fold(root), what, secret})
		}
	}
	add(cfg.Gateway.StateDir, "state directory", true)
	add(cfg.Gateway.EnvFile, "env file", true)
	add(cfg.Audit.KeyFile, "audit key", true)
	add(cfg.Guard.FailAuditLog, "audit log", true)
	for _, p := range cfg.Origin.Paths {
		add(p, "config", false)
	}
	return trees
}

// guard says why the subject is denied for the gateway's own sake, or returns "".
func (p *Policy) guard(q *inquiry) string {
	s := q.subject
	if s.Self {
		return s.String() + " would change the gateway's own approvals, pins or config, which no rule can allow; ask the user to run it"
	}
	if s.Path == "" || s.Foreign {
		return ""
	}
	// Removing a directory takes its contents along, whether or not the projection says so.
	wide := s.Local && s.Glob == "" && (s.Tree || s.Action == project.Delete)
	for _, text := range q.spellings {
		if s.Local && showsProcess(text, s.Tree) {
			return s.String() + " reaches the environment or memory of a process, which may hold the gateway's secrets; no rule can allow it"
		}
		folded := q.fold(text)
		for i := range p.protected {
			t := &p.protected[i]
			if s.Action == project.Read && !t.secret || !touches(t.folded, folded, wide) {
				continue
			}
			if touches(t.root, project.Compose(text), wide) || q.mayIgnoreCase(text) {
				if _, inside := below(t.folded, folded); !inside {
					return s.String() + " takes in the gateway's own " + t.what + ", which no rule can allow; name a narrower path"
				}
				return s.String() + " reaches the gateway's own " + t.what + ", which no rule can allow; ask the user to do it"
			}
		}
	}
	return ""
}

// showsProcess reports whether p, with all beneath it if tree, takes in the /proc files that hold what a server was started with.
func showsProcess(p string, tree bool) bool {
	rest, inProc := below("/proc", p)
	if !inProc {
		return false
	}
	id, _ := nextName(rest)
	name := path.Base(p)
	return (strings.Trim(id, "0123456789") == "" || id == "self" || id == "thread-self") && (tree || name == "environ" || name == "cmdline" || name == "mem")
}

// touches reports whether p lies in root or, if it is wide, holds it.
func touches(root, p string, wide bool) bool {
	_, inside := below(root, p)
	if inside || !wide {
		return inside
	}
	_, holds := below(strings.TrimSuffix(p, "/"), root)
	return holds
}

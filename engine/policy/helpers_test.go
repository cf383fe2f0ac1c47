package policy_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	allow = policy.Allow
	deny  = policy.Deny
	ask   = policy.RequireApproval
)

// world is a compiled config beside a home directory of its own. In every text that it is given, @ROOT is that home.
type world struct {
	tb        testing.TB
	root      string
	cfg       *schema.Config
	projector *project.Projector
	policy    *policy.Policy
	diags     schema.Diagnostics
	caller    schema.Caller
	history   policy.History
}

// newHome makes each entry: "dir/", "link -> target", or a file.
func newHome(tb testing.TB, entries ...string) *world {
	tb.Helper()
	if runtime.GOOS == "windows" {
		tb.Skip("these paths, links and shell lines are POSIX ones")
	}
	root, err := filepath.EvalSymlinks(tb.TempDir())
	must(tb, err)
	tb.Setenv("HOME", root)
	for _, name := range []string{"XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"} {
		tb.Setenv(name, "")
	}
	w := &world{tb: tb, root: root}
	w.make(entries...)
	return w
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (w *world) expand(text string) string { return strings.ReplaceAll(text, "@ROOT", w.root) }

func (w *world) make(entries ...string) {
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		p := w.root + "/" + name
		must(w.tb, os.MkdirAll(filepath.Dir(p), 0o700))
		switch {
		case isLink:
			must(w.tb, os.Symlink(w.expand(target), p))
		case !strings.HasSuffix(name, "/"):
			must(w.tb, os.WriteFile(p, []byte("text of "+name), 0o600))
		}
	}
}

// try compiles a drop-in as gateway.d/10.yaml.
func (w *world) try(yaml string) *world {
	w.tb.Helper()
	dir := w.root + "/.config/gateway.d"
	must(w.tb, os.MkdirAll(dir, 0o700))
	must(w.tb, os.WriteFile(dir+"/10.yaml", []byte(w.expand(yaml)), 0o600))
	if w.cfg, w.diags = schema.Load(schema.Source{Path: dir}); w.diags.Err() != nil {
		return w
	}
	var more schema.Diagnostics
	w.projector, more = project.Compile(w.cfg)
	w.diags = append(w.diags, more...)
	w.policy, more = policy.Compile(w.cfg, w.projector)
	w.diags, w.caller = append(w.diags, more...), w.cfg.Caller(schema.LocalPrincipal)
	return w
}

func (w *world) load(yaml string) *world {
	w.tb.Helper()
	must(w.tb, w.try(yaml).diags.Err())
	return w
}

func (w *world) call(scope, id, args string) *project.Call {
	namespace, name, _ := strings.Cut(id, ":")
	return &project.Call{Scope: scope, Namespace: namespace, Name: name, ID: id, Args: []byte(args), Caller: &w.caller}
}

func (w *world) decideCall(c *project.Call) *policy.Verdict {
	var v policy.Verdict
	w.policy.Decide(c, w.projector.Project(c, nil), w.history, &v)
	return &v
}

func (w *world) decide(id, args string) *policy.Verdict {
	return w.decideCall(w.call(schema.ScopeTool, id, w.expand(args)))
}

func (w *world) expect(want policy.Decision, id, args string) *policy.Verdict {
	w.tb.Helper()
	v := w.decide(id, args)
	if v.Decision != want {
		w.tb.Errorf("%s %s: got %v (%s), want %v", id, args, v.Decision, v.Deciding.Reason, want)
	}
	return v
}

// each calls a tool with every value as its one argument.
func (w *world) each(want policy.Decision, id, key string, values ...string) {
	w.tb.Helper()
	for _, value := range values {
		w.expect(want, id, object(key, value))
	}
}

func object(pairs ...string) string {
	members := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		members[pair[0]] = pair[1]
	}
	text, _ := json.Marshal(members)
	return string(text)
}

// past is a history in which each call was made a minute ago.
type past struct {
	calls           []string
	flagged, unsure bool
}

func (p past) Prior(pattern string, window time.Duration) bool {
	return (window == 0 || window >= time.Minute) && slices.ContainsFunc(p.calls, func(id string) bool { return schema.Match(pattern, id) })
}

func (p past) Flagged(time.Duration) bool { return p.flagged }
func (p past) Unsure() bool               { return p.unsure }

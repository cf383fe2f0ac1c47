package policy_test

import (
	"reflect"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/schema"
)

func TestOnlyQuickCallsAreProjectedQuickly(t *testing.T) {
	w := newHome(t, "work/a.txt").load(`
upstreams: {up: {command: server}}
tool_scope_map:
  - {pattern: "up:run", scope: shell, project: [{command: args.command}]}
  - {pattern: "up:read", scope: filesystem, project: [{path: args.paths, action: read}]}`)
	for _, c := range []struct {
		id, args string
		quick    bool
	}{
		{"up:run", `{"command":"git status && cat ~/work/a.txt"}`, true},
		{"up:run", `{"command":"cat ~/*/*"}`, false},
		{"up:run", `{"command":"echo {a,b}{c,d}"}`, false},
		{"up:run", `{"command":"echo ` + strings.Repeat("a", 1000) + `"}`, false},
		{"up:read", `{"paths":["~/work/a.txt","~/work/b.txt"]}`, true},
		{"up:read", `{"paths":[` + strings.Repeat(`"~/work/a.txt",`, 100) + `"~/work/b.txt"]}`, false},
		{"up:other", `{"text":"` + strings.Repeat("a*", 1000) + `"}`, true},
	} {
		call := w.call(schema.ScopeTool, c.id, c.args)
		subjects, quick := w.projector.ProjectQuickly(call, nil)
		if quick != c.quick || !quick && len(subjects) > 0 || quick && !reflect.DeepEqual(subjects, w.projector.Project(call, nil)) {
			t.Errorf("%.60s: quick is %t, with %d subjects", c.args, quick, len(subjects))
		}
	}
}

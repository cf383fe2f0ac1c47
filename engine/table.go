// Package engine is the gateway itself.
//
// [Compile] turns a config into an immutable [Table]. A [Gateway] owns what outlives a table
// (upstreams, sessions, budgets) and serves hosts' requests, each through the stages in pipeline.go.
package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/sandbox"
	"vanzik.dev/mcp-gateway/engine/scan"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// Table is a compiled config. It is immutable and safe for concurrent use.
type Table struct {
	Config   *schema.Config
	Redactor *redact.Redactor
	Auth     *auth.Authenticator

	projector *project.Projector
	policy    *policy.Policy
	scanner   *scan.Scanner
	// scanKey and pinKey change with the settings that judge definitions.
	scanKey, pinKey string
}

// Load reads a config and compiles it. The table is nil if any diagnostic is an error.
func Load(source schema.Source) (*Table, schema.Diagnostics) { return Compile(schema.Load(source)) }

// Compile compiles a config and runs its tests. It starts nothing. Found is what loading
// reported, and is added to, so that all mistakes are told at once. The table is nil if any is an error.
func Compile(cfg *schema.Config, found schema.Diagnostics) (*Table, schema.Diagnostics) {
	if cfg == nil {
		return nil, found
	}
	t := &Table{Config: cfg, scanKey: digestOf(cfg.Scan), pinKey: digestOf(cfg.Pins.Tools)}
	var more [5]schema.Diagnostics
	t.projector, more[0] = project.Compile(cfg)
	t.policy, more[1] = policy.Compile(cfg, t.projector)
	t.scanner, more[2] = scan.New(cfg.Scan)
	t.Redactor, more[3] = redact.New(cfg.Origin.Secrets, cfg.Audit.Redact.ExtraPatterns)
	t.Auth, more[4] = auth.Compile(cfg)
	for _, diagnostics := range more {
		found = append(found, diagnostics...)
	}
	for namespace, u := range cfg.Upstreams {
		if u.Sandbox != nil {
			if _, err := sandbox.ParseDomains(u.Sandbox.Egress.Domains); err != nil {
				found.Errorf(u.Pos, "upstreams.%s.sandbox.egress: %v", namespace, err)
			}
		}
	}
	if found.Err() == nil {
		t.runTests(&found)
	}
	if found.Sort(); found.Err() != nil {
		return nil, found
	}
	return t, found
}

// digestOf identifies plain settings by their content.
func digestOf[T any](settings T) string {
	encoded, _ := json.Marshal(settings) // settings are strings, numbers, lists and maps
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// NewCall describes a call of the tool, prompt or resource whose id is ns:name.
func NewCall(scope, id string, args rawjson.Value, caller *schema.Caller) *project.Call {
	namespace, name, _ := strings.Cut(id, ":")
	return &project.Call{Scope: scope, Namespace: namespace, Name: name, ID: id, Args: args, Caller: caller}
}

// Judgement is a call's subjects and the verdict on them. Reusing one spares its allocations.
type Judgement struct {
	Subjects []project.Subject
	policy.Verdict
}

// Judge runs the two stages that need no upstream: it projects a call and decides it. History may be nil.
func (t *Table) Judge(call *project.Call, history policy.History, j *Judgement) {
	t.project(call, j)
	t.decide(call, history, j)
}

func (t *Table) project(call *project.Call, j *Judgement) {
	j.Subjects = t.projector.Project(call, j.Subjects[:0])
}

func (t *Table) decide(call *project.Call, history policy.History, j *Judgement) {
	t.policy.Decide(call, j.Subjects, history, &j.Verdict)
}

// UsesHistory reports whether any rule looks at earlier calls or flagged results.
func (t *Table) UsesHistory() bool { return t.policy.UsesHistory() }

func (t *Table) runTests(found *schema.Diagnostics) {
	var j Judgement
	for _, test := range t.Config.Tests {
		scope, id := schema.ScopeTool, test.Call
		if test.Prompt != "" {
			scope, id = schema.ScopePrompt, test.Prompt
		} else if test.Resource != "" {
			scope, id = schema.ScopeResource, test.Resource
		}
		caller := t.Config.Caller(schema.LocalPrincipal)
		if test.Principal.Value != "" {
			caller = t.Config.Caller(test.Principal.Value)
		}
		call := NewCall(scope, id, rawjson.Value(test.Args), &caller)
		t.project(call, &j)
		t.decideLocally(call, testHistory(test), &j)
		if j.Decision.Key() == test.Expect {
			continue
		}
		report, name, where := found.Errorf, id, ""
		if test.Name != "" {
			name = project.Quote(test.Name)
		}
		if j.Deciding.Pos != (schema.Pos{}) {
			where = " (" + j.Deciding.Pos.String() + ")"
		}
		if t.Config.Upstreams[call.Namespace] == nil { // its rules may have gone with its drop-in
			report, where = found.Warnf, where+"; there is no upstream "+call.Namespace+", so this does not stop the config from loading"
		} else if j.Deciding.Unmatched && t.Config.Guard.URL != "" { // the same drop-ins may serve with and without --guard-url
			report, where = found.Warnf, where+"; add a deny rule if this gateway must refuse it by itself"
		}
		report(test.Pos, "test %s failed: expected %s, got %s: %s%s", name, test.Expect, j.Decision.Key(), j.Deciding.Reason, where)
	}
}

// testHistory returns the past that a test describes.
func testHistory(test schema.Test) policy.History {
	if len(test.Prior) == 0 && !test.Flagged {
		return nil
	}
	// A store in memory cannot fail.
	ctx, live := context.Background(), store.NewMemory()
	for _, id := range test.Prior {
		_, _ = live.Admit(ctx, "", id, nil)
	}
	if test.Flagged {
		_ = live.Flag(ctx, "")
	}
	history, _ := live.History(ctx, "")
	return history
}

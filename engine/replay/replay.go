// Package replay holds recorded calls against a config as it now stands.
//
// [Compare] lists the decisions that would change, and [Suggest] writes the rules that the calls need.
// Both stream the log: neither keeps a call once it has been judged.
package replay

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// Rules is a compiled config.
type Rules interface {
	// Judge projects a call and decides it. The verdict is good until the next call of Judge.
	Judge(call *project.Call, history policy.History) *policy.Verdict
	// ArgumentsRead returns the top-level arguments that the decision may depend on, or all.
	ArgumentsRead(call *project.Call) (keys []string, all bool)
	// Listable reports false if the call's name alone denies it.
	Listable(call *project.Call) bool
	// UsesHistory reports whether any rule looks at earlier calls or flagged results.
	UsesHistory() bool
}

// Options choose the config, and the calls to report on. Other calls still count as history.
type Options struct {
	Config *schema.Config
	Rules  Rules

	Since     time.Time
	Tool      string // a pattern on ns:name
	Principal string
	Progress  audit.Progress
}

// Undecidable stands in place of a decision that the log does not hold enough to make.
const Undecidable = "UNDECIDABLE"

// Change is a call that would be decided differently, or that might be.
type Change struct {
	Time      time.Time `json:"timestamp"`
	CallID    string    `json:"call_id"`
	Principal string    `json:"principal"`
	Tool      string    `json:"tool"`
	// Was is what the rules said when the call was made, and Now what they would say, or [Undecidable].
	Was string `json:"was"`
	Now string `json:"now"`
	// Subject is what the change is about, if that is not the tool itself.
	Subject     string     `json:"subject,omitempty"`
	Reason      string     `json:"reason"`
	MatchedRule string     `json:"matched_rule,omitempty"`
	Pos         schema.Pos `json:"pos,omitzero"`
}

// Totals count the calls that were asked about.
type Totals struct {
	Calls       int `json:"calls"`
	Changed     int `json:"changed"`
	Undecidable int `json:"undecidable"`
	// Remote checks were answered for other machines. They are not among the calls: only those machines can project them.
	Remote int `json:"remote"`
}

// Compare reports each change, oldest first. An error from report ends it.
func Compare(ctx context.Context, o Options, report func(Change) error) (Totals, error) {
	var totals Totals
	for c, err := range judgeAll(ctx, &o, wouldRun) {
		if err != nil {
			return totals, err
		}
		if c.Remote {
			totals.Remote++
			continue
		}
		totals.Calls++
		change := Change{Time: c.Start, CallID: c.ID, Principal: c.Principal, Tool: c.call.ID, Was: cmp.Or(c.Policy, c.Decision)}
		switch {
		case c.unsure:
			change.Now, change.Reason = Undecidable, c.doubt
		case change.Was == audit.Undecided:
			change.Now, change.Reason = Undecidable, "it was refused before the rules were asked"
		case c.verdict.Decision.String() == change.Was:
			continue
		default:
			check := c.culprit()
			change.Now, change.Reason, change.MatchedRule, change.Pos = c.verdict.Decision.String(), check.Reason, check.MatchedRule, check.Pos
			if check.Subject.Scope != c.Scope {
				change.Subject = check.Subject.String()
			}
		}
		if change.Now == Undecidable {
			totals.Undecidable++
		} else {
			totals.Changed++
		}
		if err := report(change); err != nil {
			return totals, err
		}
	}
	return totals, nil
}

// judged is a recorded call, and what the rules now make of it.
type judged struct {
	*audit.Recorded
	call    project.Call
	caller  schema.Caller
	verdict *policy.Verdict
	// doubt says why the subjects may not be those of the real call. Unsure is true if that could change the decision.
	doubt  string
	unsure bool
}

// culprit returns the check that explains a change: the one that stops the call, or else the one that used to.
func (c *judged) culprit() *policy.Check {
	checks := c.verdict.Checks
	if c.verdict.Decision != policy.Allow || len(checks) != len(c.Checks) {
		return c.verdict.Deciding
	}
	for i, was := range c.Checks {
		if was.ApprovalID != "" || was.Decision != audit.Allow && !obstacle(was.MatchedRule) {
			return &checks[i]
		}
	}
	return c.verdict.Deciding
}

// obstacle reports whether a refusal would have come whatever the rules said.
func obstacle(rule string) bool {
	return slices.Contains([]string{"deny:rate_limit", "deny:quarantine", "deny:store_unavailable", "deny:audit_unavailable"}, rule)
}

// wouldRun reports whether a call belongs in the history. Where the rules cannot tell, the record does.
func wouldRun(c *judged) bool {
	if c.unsure || c.Remote || c.verdict.Decision == policy.RequireApproval {
		return c.Decision == audit.Allow
	}
	return c.verdict.Decision == policy.Allow && !obstacle(c.Checks[0].MatchedRule)
}

// judgeAll yields the chosen calls, each good until the next. An error is the last thing yielded.
func judgeAll(ctx context.Context, o *Options, runs func(*judged) bool) iter.Seq2[*judged, error] {
	return func(yield func(*judged, error) bool) {
		since := o.Since
		var past *history
		if o.Rules.UsesHistory() {
			since, past = time.Time{}, newHistory(o.Config.Store.Redis != "")
		}
		var c judged
		for recorded, err := range audit.Calls(ctx, o.Config.Gateway.StateDir, since, o.Progress) {
			if err != nil {
				yield(nil, err)
				return
			}
			c.load(recorded)
			chosen := o.chooses(&c)
			if !chosen && past == nil {
				continue
			}
			if c.judge(o, past.before(ctx, recorded)); past != nil && runs(&c) {
				past.add(ctx, recorded, c.call.ID)
			}
			if chosen && !yield(&c, nil) {
				return
			}
		}
	}
}

func (o *Options) chooses(c *judged) bool {
	return !c.Start.Before(o.Since) && (o.Tool == "" || schema.Match(o.Tool, c.call.ID)) && (o.Principal == "" || o.Principal == c.Principal)
}

func (c *judged) load(r *audit.Recorded) {
	c.Recorded, c.caller = r, schema.Caller{ID: r.Principal, Names: r.Groups}
	if len(r.Groups) == 0 {
		c.caller.Names = []string{r.Principal}
	}
	c.call = project.Call{Scope: r.Scope, Namespace: r.Namespace, Name: r.Name, ID: r.Namespace + ":" + r.Name, Args: r.Args, Caller: &c.caller}
}

func (c *judged) judge(o *Options, past policy.History) {
	c.verdict = o.Rules.Judge(&c.call, past)
	c.doubt = c.alteration(o.Rules)
	c.unsure = c.doubt != "" && (c.NameAltered || o.Rules.Listable(&c.call))
}

// alteration says what the decision reads that is not as it was sent.
func (c *judged) alteration(rules Rules) string {
	if c.Exact() {
		return ""
	}
	if c.NameAltered {
		return "its name is redacted or cut in the log"
	}
	keys, all := rules.ArgumentsRead(&c.call)
	for _, name := range slices.Concat(c.Redacted, c.Cut) {
		switch {
		case name == "*" && (all || len(keys) > 0):
			return "the rules read its arguments, and some are left out of the log"
		case !all && !slices.Contains(keys, name):
		case slices.Contains(c.Cut, name):
			return "the rules read the argument " + project.Quote(name) + ", which is cut in the log"
		default:
			return "the rules read the argument " + project.Quote(name) + ", which is redacted in the log"
		}
	}
	return ""
}

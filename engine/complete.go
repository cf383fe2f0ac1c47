package engine

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// maxCompletions is the most values that the protocol lets one completion have.
const maxCompletions = 100

const noCompletions = `{"completion":{"values":[]}}`

// beginCompletion makes a call that is routed like the prompt or resource it refers to.
func (g *Gateway) beginCompletion(r *host.Request, batch *wire.Batch) *call {
	ref := r.Params.Get("ref")
	for _, err := range []error{
		wire.CheckCase(ref, "type", "name", "uri"), wire.CheckCase(r.Params, "argument", "context"),
		wire.CheckCase(r.Params.Get("argument"), "name", "value"), wire.CheckCase(r.Params.Get("context"), "arguments"),
	} {
		if err != nil {
			r.Reply(wire.Errorf(wire.CodeInvalidParams, "%v", err), batch)
			return nil
		}
	}
	switch ref.Get("type").Str() {
	case "ref/prompt":
		return g.begin(r, catalog.Prompt, ref, batch)
	case "ref/resource":
		return g.begin(r, catalog.Resource, ref, batch)
	}
	r.Reply(wire.Errorf(wire.CodeInvalidParams, "params.ref must be of type ref/prompt or ref/resource"), batch)
	return nil
}

// completing reports whether the call only completes an argument. That runs nothing, so it is neither approved nor audited.
func (c *call) completing() bool { return c.request.Method == wire.Complete }

// decideCompletion stops what a deny already names. Half a value needs no allow: the values that come back do.
func (c *call) decideCompletion() step {
	switch {
	case !c.snap.policy.Listable(c.request.Caller, c.subject.Scope, c.subject.ID):
		return c.refuse(refusal{rule: "deny:" + c.subject.Scope, reason: "no rule allows " + project.Quote(c.subject.ID)})
	case c.snap.guard != nil:
		// The central server can only be asked about a call, which spends a budget or an approval, or summons a person.
		return c.answer(wire.Frame{Result: rawjson.Value(noCompletions)})
	case c.ctx == nil:
		return mustWait
	}
	history, err := c.g.history(c.ctx, c.snap.Table, c.request.Caller.ID)
	if err != nil {
		return c.refuseForStore(err)
	}
	typed, _ := c.completedWith(c.request.Params.Get("argument").Get("value"))
	c.snap.Judge(typed, history, &c.judged.Judgement)
	for _, check := range c.judged.Checks {
		if check.Decision == policy.Deny && !check.Unmatched && check.Subject.Refuse == "" {
			return c.refuse(refusal{rule: check.MatchedRule, reason: check.Reason})
		}
	}
	c.judged.Checks = c.judged.Checks[:0] // only the limits are wanted: a check would open a sandbox's egress to its domain
	return next
}

// account is whose budgets and history the call draws on. Completions come with every keystroke,
// so they have budgets of their own, of the same sizes, and are no call's prior.
func (c *call) account() string {
	if c.completing() {
		return c.request.Caller.ID + "\x00completions"
	}
	return c.request.Caller.ID
}

// completedWith returns the call that the host would make with this value, and whether that surely lacks no other.
func (c *call) completedWith(value rawjson.Value) (_ *project.Call, whole bool) {
	params := c.request.Params
	args := params.Get("context").Get("arguments").With(rawjson.F(params.Get("argument").Get("name").Str(), rawjson.String(value.Str())))
	if c.kind == catalog.Prompt {
		return NewCall(c.subject.Scope, c.subject.ID, args, c.request.Caller), false
	}
	uri := fillTemplate(c.subject.Name, args)
	return NewCall(c.subject.Scope, c.subject.Namespace+":"+uri, nil, c.request.Caller), !strings.Contains(uri, "{")
}

// fillTemplate expands a URI template as a server reads it: slashes in a value stay slashes. A variable with no value stays in braces.
func fillTemplate(template string, values rawjson.Value) string {
	var uri strings.Builder
	for {
		literal, rest, opened := strings.Cut(template, "{")
		if uri.WriteString(literal); !opened {
			return uri.String()
		}
		var expression string
		expression, template, _ = strings.Cut(rest, "}")
		names := strings.TrimLeft(expression, "+#./;?&")
		operator := expression[:len(expression)-len(names)]
		for i, name := range strings.Split(names, ",") {
			name = strings.TrimSuffix(name, "*")
			name, _, _ = strings.Cut(name, ":")
			value, before := values.Get(name), operator
			switch {
			case strings.ContainsAny(operator, ";?&#") && value == nil:
				continue
			case strings.ContainsAny(operator, ";?&"):
				if i > 0 && operator == "?" {
					before = "&"
				}
				before += name + "="
			case operator != "/" && operator != "." && i > 0:
				before = ","
			case operator == "+":
				before = ""
			}
			if uri.WriteString(before); value == nil {
				uri.WriteString("{" + name + "}")
				continue
			}
			text := value.Str()
			if strings.HasSuffix(uri.String(), ":///") {
				text = strings.TrimLeft(text, "/")
			}
			uri.WriteString((&url.URL{Path: text}).EscapedPath())
		}
	}
}

// permittedCompletions keeps of a server's completion the values with which the call would not be denied.
func (c *call) permittedCompletions(ctx context.Context, result rawjson.Value) rawjson.Value {
	snap, completion := c.latest(), result.Get("completion")
	history, err := c.g.history(ctx, snap.Table, c.request.Caller.ID)
	if err != nil {
		return rawjson.Value(noCompletions)
	}
	var j Judgement
	permitted := func(value rawjson.Value) bool {
		completed, whole := c.completedWith(value)
		snap.Judge(completed, history, &j)
		return snap.policy.Listable(completed.Caller, completed.Scope, completed.ID) && !slices.ContainsFunc(j.Checks, func(check policy.Check) bool {
			s := check.Subject
			// An argument that is still to be typed can be why no allow applies, or why a projection gives nothing.
			early := !whole && (s == &j.Subjects[0] && check.Unmatched || s.Refuse != "" && s.Path == "" && s.URL == "" && s.Command == "")
			return check.Decision == policy.Deny && !early
		})
	}
	var kept []rawjson.Value
	total, hasMore, seen := completion.Get("total"), completion.Get("hasMore"), 0
	for value := range completion.Get("values").Elements() {
		if seen++; seen > maxCompletions || ctx.Err() != nil {
			hasMore = rawjson.Bool(true)
			break
		}
		if value.IsString() && permitted(value) {
			kept = append(kept, value)
		} else {
			total = nil // it would count what is hidden
		}
	}
	return result.With(rawjson.F("completion", rawjson.Object(
		rawjson.F("values", rawjson.Array(kept...)), rawjson.F("total", total), rawjson.F("hasMore", hasMore))))
}

// relayCompletion judges the values, which may read the disk, and then treats them as any result.
func (c *call) relayCompletion(f *wire.Frame, outcome audit.Outcome) {
	c.later(f, func(ctx context.Context, f wire.Frame) {
		f.Result = c.permittedCompletions(ctx, f.Result)
		c.scanReply(&f, f.Result, outcome, nil)
	})
}

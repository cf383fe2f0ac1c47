package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/notify"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	// maxShownArguments is how much of a call's arguments a dialog or a notification shows.
	maxShownArguments = 4000
	// maxDeciderBytes bounds who is said to have approved in a host, which chooses its own name.
	maxDeciderBytes = 256
)

// approve lets a call that needs a person's approval go on only if it has one.
func (c *call) approve() step {
	if c.completing() || c.judged.Decision != policy.RequireApproval {
		return next
	}
	if c.ctx == nil {
		return mustWait
	}
	g, deciding := c.g, c.judged.Deciding
	request := approvalCall(c.snap.Table, &c.subject, &c.judged.Judgement, c.route.config.Target, c.request.Client.Agent)
	request.PresentedID = c.request.Meta.Get(wire.MetaApprovalID).Str()
	c.remote.bind(&request)
	answer, err := g.askApproval(c.ctx, c.snap.Table, request)
	if errors.Is(err, approval.ErrFull) {
		return c.refuse(refusal{rule: "deny:approval_queue_full", reason: err.Error(), advice: "Ask the user to review: " + g.options.Command("approvals")})
	} else if err != nil {
		return c.refuseForStore(err)
	}
	c.approval, c.audit.ApprovalID = &answer, answer.ID
	switch {
	case answer.Allowed():
		return next
	case answer.State == approval.Denied:
		return c.refuse(refusal{
			rule: "deny:approved", reason: denialReason(&answer), approvalID: answer.ID, inChecks: true, advice: "Do not retry it.",
		})
	case !c.askedPerson:
		c.askedPerson = true
		if c.awaitPerson(answer, request) && c.ctx.Err() == nil { // one that was cancelled meanwhile is recorded as pending
			return again
		}
	}
	url := g.approvalURL(c.ctx, answer.ID)
	advice := pendingAdvice(answer.ID, g.options.Command("approve", answer.ID), url)
	if answer.Note != "" {
		advice += " (" + answer.Note + ".)"
	}
	return c.refuse(refusal{
		decision: audit.RequireApproval, rule: deciding.MatchedRule, reason: deciding.Reason, inChecks: true,
		approvalID: answer.ID, approvalURL: url, advice: advice,
	})
}

func pendingAdvice(id, command, url string) string {
	ways := []string{}
	if command != "" {
		ways = append(ways, "running: "+command)
	}
	if url != "" {
		ways = append(ways, "opening: "+url)
	}
	if len(ways) == 0 {
		ways = append(ways, "asking an administrator")
	}
	return fmt.Sprintf("Its approval id is %s. Ask the user to approve it by %s\nDo not approve it yourself. Once it is approved, repeat the call with exactly the same arguments.",
		id, strings.Join(ways, "\nor by "))
}

func denialReason(answer *approval.Answer) string {
	if answer.Reason == "" {
		return "a person denied it"
	}
	return "a person denied it: " + answer.Reason
}

// stampApproval makes a check that needed approval say what came of that.
func stampApproval(check *audit.Check, answer *approval.Answer) {
	switch check.ApprovalID = answer.ID; {
	case answer.Allowed():
		check.Decision, check.MatchedRule, check.Reason = audit.Allow, "allow:approved", "approved by "+cmp.Or(answer.By, "a person")
	case answer.State == approval.Denied:
		check.Decision, check.MatchedRule, check.Reason = audit.Deny, "deny:approved", denialReason(answer)
	}
}

// approvalCall describes a judged call to the queue: exactly, for its identity, and redacted, for people.
func approvalCall(table *Table, subject *project.Call, j *Judgement, target, agent string) approval.Call {
	redactor := table.Redactor
	// The queue stores Tool, and a resource's URI may hold a credential. The exact name counts as part of the target.
	call := approval.Call{
		Principal: subject.Caller.ID, Target: strconv.Quote(subject.ID) + target, Tool: redactor.Text(subject.ID), Args: subject.Args,
		Shown: approval.Shown{
			Args: redactor.JSON(subject.Args), Target: redactor.Text(target), Agent: redactor.Text(agent),
			Why: redactor.Text(j.Deciding.Reason), Rule: redactor.Text(j.Deciding.MatchedRule),
		},
	}
	for _, check := range j.Checks {
		s := check.Subject
		exact := approval.Subject{Scope: s.Scope, Action: s.Action, Recursive: s.Recursive, Value: cmp.Or(s.Real, s.Path, s.URL, s.Domain, s.Command)}
		shown := exact
		shown.Value = redactor.Text(exact.Value)
		call.Subjects, call.Shown.Subjects = append(call.Subjects, exact), append(call.Shown.Subjects, shown)
	}
	return call
}

// askApproval returns where a call stands in the queue, and tells people of it if it is new there.
func (g *Gateway) askApproval(ctx context.Context, table *Table, call approval.Call) (approval.Answer, error) {
	answer, err := g.Approvals.Ask(ctx, table.Config.Approvals, call)
	if err != nil || !answer.New {
		return answer, err
	}
	command := g.options.Command("approve", answer.ID)
	g.log.Info("a call awaits approval", "tool", call.Tool, "principal", call.Principal, "approve", command)
	g.Event(table, "approval", call.Principal, map[string]string{
		"status": string(approval.Pending), "approval_id": answer.ID, "tool": call.Tool, "reason": call.Shown.Why,
	})
	if notify.Wanted(table.Config.Notifications, notify.Approval) {
		g.notifier.Post(table.Config.Notifications, notify.Event{
			Type: notify.Approval, Tool: call.Tool, Principal: call.Principal, Reason: call.Shown.Why, MatchedRule: call.Shown.Rule,
			Detail: shorten(call.Shown.Args), ApprovalID: answer.ID, ApprovalURL: g.approvalURL(ctx, answer.ID), Command: command,
		})
	}
	return answer, nil
}

func (c *call) shownArguments() string { return shorten(c.snap.Redactor.JSON(c.args)) }

func shorten(args rawjson.Value) string {
	if len(args) <= maxShownArguments {
		return redact.Visible(string(args))
	}
	return fmt.Sprintf("%s… and %d more bytes that are NOT SHOWN", redact.Visible(strings.ToValidUTF8(string(args[:maxShownArguments]), "")), len(args)-maxShownArguments)
}

// DecideApproval approves or denies a request on a person's behalf, and records that.
func (s *State) DecideApproval(ctx context.Context, table *Table, id string, approve bool, d approval.Decision) (approval.Request, error) {
	if approve {
		return s.settle(ctx, table, s.Approvals.Approve, id, d)
	}
	return s.settle(ctx, table, s.Approvals.Deny, id, d)
}

// RevokeApproval withdraws a grant, an unused approval or a denial, and records that.
func (s *State) RevokeApproval(ctx context.Context, table *Table, id string, d approval.Decision) (approval.Request, error) {
	return s.settle(ctx, table, s.Approvals.Revoke, id, d)
}

type decider func(context.Context, string, approval.Decision) (approval.Request, error)

func (s *State) settle(ctx context.Context, table *Table, decide decider, id string, d approval.Decision) (approval.Request, error) {
	d.By, d.Reason = table.Redactor.Text(d.By), table.Redactor.Text(d.Reason)
	request, err := decide(ctx, id, d)
	if err != nil {
		return request, err
	}
	fields := map[string]string{"status": string(request.State), "approval_id": id, "tool": request.Tool, "by": d.By}
	if d.Reason != "" {
		fields["reason"] = d.Reason
	}
	if d.For > 0 {
		fields["for"] = d.For.String()
	}
	s.Event(table, "approval", request.Principal, fields)
	_ = s.Audit.Flush() // the call that uses the approval is refused if the log cannot be written
	return request, nil
}

// awaitPerson asks in the host if it may, and holds the call for approvals.wait. It reports whether it waited.
func (c *call) awaitPerson(pending approval.Answer, request approval.Call) bool {
	r, settings := c.request, c.snap.Config.Approvals
	deadline := time.Now().Add(settings.Wait)
	question := approvalQuestion(request)
	asks := settings.Elicit && (r.Header == nil || r.Caller.SelfApprove) && r.CanAsk(wire.Elicit, question)
	if asks && c.elicit(pending, question) {
		return true
	}
	if time.Now().After(deadline) {
		return asks
	}
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	defer cancel()
	_, _ = c.g.Approvals.Wait(ctx, pending) // the next pass asks the queue how it ended
	return true
}

// elicit reports whether the request was decided. Anything but an explicit yes leaves it pending, since some hosts decline unseen.
func (c *call) elicit(pending approval.Answer, question rawjson.Value) bool {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	answers := make(chan bool, 1)
	withdraw := c.request.Ask(wire.Elicit, question, func(f wire.Frame) {
		answers <- f.Result.Get("action").Str() == "accept" && f.Result.Get("content").Get("approve").IsTrue()
		cancel()
	})
	if withdraw != nil {
		defer withdraw()
	}
	// A terminal may decide first. But a modern host has been answered and may never be back, so its call must not run yet.
	if !c.request.Client.Revision.Modern() {
		if decided, err := c.g.Approvals.Wait(ctx, pending); err == nil && decided.State != approval.Pending {
			return true
		}
	}
	<-ctx.Done() // the host's question has a time limit of its own
	select {
	case yes := <-answers:
		if !yes {
			return false
		}
		by := c.request.Caller.ID + " in " + strings.TrimPrefix(c.request.Client.Agent, "mcp-gateway:")
		_, _ = c.g.DecideApproval(c.ctx, c.snap.Table, pending.ID, true, approval.Decision{By: strings.ToValidUTF8(by[:min(len(by), maxDeciderBytes)], "")}) // the next pass sees how it stands
	default:
	}
	return true
}

func approvalQuestion(request approval.Call) rawjson.Value {
	var text strings.Builder
	fmt.Fprintf(&text, "Allow this call of %s?\n\nWhy you are asked: %s\n", redact.Visible(request.Tool), redact.Visible(request.Shown.Why))
	const maxSubjects = 20
	for i, s := range request.Shown.Subjects[1:] { // the first is the tool itself
		if i == maxSubjects {
			fmt.Fprintf(&text, "… and %d more that are NOT SHOWN\n", len(request.Shown.Subjects)-1-i)
			break
		}
		fmt.Fprintln(&text, shorten([]byte(s.String())))
	}
	fmt.Fprintf(&text, "Arguments: %s", shorten(request.Shown.Args.With()))
	return rawjson.Object(
		rawjson.F("message", rawjson.String(text.String())),
		rawjson.F("requestedSchema", rawjson.Value(
			`{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve this call"}},"required":["approve"]}`)),
	)
}

// spendApproval uses the approval up, now that nothing else can refuse the call.
func (c *call) spendApproval() step {
	if c.approval == nil {
		return next
	}
	receipt, err := c.g.Approvals.Spend(c.ctx, *c.approval, c.remote.sharedID())
	if errors.Is(err, approval.ErrNotUsable) {
		return again // another process was first
	} else if err != nil {
		return c.refuseForStore(err)
	}
	c.receipt, c.approved = receipt, true
	return next
}

// A dashboard that runs in a process of its own says where under this kind and key.
const dashboardKind, dashboardKey = "dashboard", "url"

// AnnounceDashboard tells gateways where the dashboard is, for as long as ttl. An empty URL withdraws it.
func (s *State) AnnounceDashboard(ctx context.Context, url string, ttl time.Duration) error {
	if url == "" {
		return s.Store.Local.Delete(ctx, dashboardKind, dashboardKey)
	}
	return s.Store.Local.Put(ctx, dashboardKind, dashboardKey, []byte(url), ttl)
}

// approvalURL returns the dashboard's page for a request, or "" if no dashboard is running.
func (g *Gateway) approvalURL(ctx context.Context, id string) string {
	url := g.options.DashboardURL
	if url == "" {
		announced, _ := g.Store.Local.Get(ctx, dashboardKind, dashboardKey) // the command works without it
		url = string(announced)
	}
	if url == "" {
		return ""
	}
	return url + "#" + id
}

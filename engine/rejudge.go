package engine

import (
	"context"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// latest returns the caller's current snapshot. A long call may outlast the workspace that it began in.
func (c *call) latest() *snapshot {
	return c.g.workspace(c.request.Caller, c.request.Client).current.Load()
}

// rejudge is the local decision, on the current snapshot, for a call that has waited and cannot start over
// because it has spent something. It returns the call's entry as that now stands, or else the refusal.
func (c *call) rejudge(ctx context.Context, approved bool) (*catalog.Entry, *refusal) {
	snap, entry := c.latest(), c.entry
	if _, routed := snap.routes[entry.Namespace]; !routed {
		return entry, nil // a removed upstream finishes its calls, and its rules may have gone with it
	}
	if c.kind != catalog.Resource {
		if current := snap.catalog.Find(c.kind, []byte(entry.ID)); current != nil {
			entry = current
		}
	}
	if entry.Withheld() {
		return nil, &refusal{rule: "deny:quarantine", reason: entry.Reason()}
	}
	history, err := c.g.history(ctx, snap.Table, c.request.Caller.ID)
	if err != nil {
		return nil, new(storeRefusal)
	}
	if past, ok := history.(store.History); ok && c.past != nil {
		history = pastWithoutCall{past, c.past.unseen}
	}
	var j Judgement
	snap.project(&c.subject, &j)
	if snap.decideLocally(&c.subject, history, &j); j.Decision == policy.Deny || j.Decision == policy.RequireApproval && !approved {
		return nil, &refusal{rule: j.Deciding.MatchedRule, reason: j.Deciding.Reason}
	}
	return entry, nil
}

// stillAllowed is rejudge for a call whose upstream has begun, before that is given more to go on.
func (c *call) stillAllowed(ctx context.Context) (*catalog.Entry, *refusal) {
	entry, r := c.rejudge(ctx, c.approved)
	if r != nil {
		r = &refusal{ran: true, rule: r.rule, reason: "the call was stopped part-way, and may have had an effect: " + r.reason}
	}
	return entry, r
}

type priorQuery struct {
	pattern string
	window  time.Duration
}

// pastBeforeCall is the history that a call is decided on. Admission adds the call to the history,
// so this notes the questions whose answer that alone will change.
type pastBeforeCall struct {
	store.History
	id     string
	unseen []priorQuery
}

func (p *pastBeforeCall) Prior(pattern string, window time.Duration) bool {
	found := p.History.Prior(pattern, window)
	if query := (priorQuery{pattern, window}); !found && schema.Match(pattern, p.id) && !slices.Contains(p.unseen, query) {
		p.unseen = append(p.unseen, query)
	}
	return found
}

// pastWithoutCall is a later history, in which the call is not its own prior.
type pastWithoutCall struct {
	store.History
	unseen []priorQuery
}

func (p pastWithoutCall) Prior(pattern string, window time.Duration) bool {
	return !slices.Contains(p.unseen, priorQuery{pattern, window}) && p.History.Prior(pattern, window)
}

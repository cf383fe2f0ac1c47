package admin

import (
	"errors"
	"fmt"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// maxListed bounds each list of requests.
	maxListed = 500
	// maxReason is the queue's own bound, checked here so that passing it counts as the caller's mistake.
	maxReason = 4096
)

// detail is a request as the API gives it.
type detail struct {
	approval.Request
	// Arguments repeats args with each value as JSON text: JavaScript would round a large number on parsing it.
	Arguments []argument `json:"arguments,omitempty"`
}

type argument struct {
	Name string `json:"name"`
	JSON string `json:"json"`
}

func brief(r approval.Request) approval.Request {
	r.Shown = approval.Shown{}
	return r
}

func (a *api) status(r *request) (detail, error) {
	found, err := a.approvals.Get(r.Context(), r.PathValue("id"))
	// Someone else's request must look like none at all.
	if !r.admin && (errors.Is(err, approval.ErrNotFound) || err == nil && found.Principal != r.principal) {
		return detail{}, fmt.Errorf("%w among those of %s", approval.ErrNotFound, r.principal)
	}
	if err != nil || !r.admin {
		return detail{Request: brief(found)}, err // the rest tells of the config
	}
	reply := detail{Request: found}
	for name, value := range found.Args.Members() {
		reply.Arguments = append(reply.Arguments, argument{string(name), string(value)})
	}
	return reply, nil
}

type queue struct {
	Pending      []approval.Request `json:"pending"`
	PendingTotal int                `json:"pending_total"`
	Grants       []approval.Request `json:"grants"`
	GrantsTotal  int                `json:"grants_total"`
}

func (a *api) queue(r *request) (queue, error) {
	pending, err := a.approvals.Pending(r.Context())
	if err != nil {
		return queue{}, err
	}
	grants, err := a.approvals.Grants(r.Context())
	return queue{listed(pending), len(pending), listed(grants), len(grants)}, err
}

func listed(requests []approval.Request) []approval.Request {
	requests = requests[:min(len(requests), maxListed)]
	for i := range requests {
		requests[i] = brief(requests[i])
	}
	return requests
}

// decision reads the body of a request that may or may not make a grant.
func decision(r *request, mayGrant bool) (approval.Decision, error) {
	body, err := decode[struct {
		Reason string `json:"reason"`
		For    string `json:"for"`
	}](r, maxBody)
	d := approval.Decision{By: r.principal, Reason: body.Reason}
	switch {
	case err != nil:
		return d, err
	case len(d.Reason) > maxReason:
		return d, badRequestf("the reason may be at most %d bytes", maxReason)
	case body.For == "":
		return d, nil
	case !mayGrant:
		return d, badRequestf(`"for" goes only with an approval`)
	}
	if d.For, err = schema.ParseDuration(body.For); err != nil || d.For <= 0 {
		return d, badRequestf(`"for" must be a duration above zero, such as 1h`)
	}
	return d, nil
}

func (a *api) approve(r *request) (approval.Request, error) { return a.decide(r, true) }

func (a *api) deny(r *request) (approval.Request, error) { return a.decide(r, false) }

func (a *api) decide(r *request, approve bool) (approval.Request, error) {
	d, err := decision(r, approve)
	if err != nil {
		return approval.Request{}, err
	}
	decided, err := a.Backend.Decide(r.Context(), r.PathValue("id"), approve, d)
	return brief(decided), err
}

func (a *api) revoke(r *request) (approval.Request, error) {
	d, err := decision(r, false)
	if err != nil {
		return approval.Request{}, err
	}
	revoked, err := a.Backend.Revoke(r.Context(), r.PathValue("id"), d)
	return brief(revoked), err
}

package approval

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxReasonBytes bounds each of a decision's texts, which live in the ledger.
const maxReasonBytes = 4096

// ValidID reports whether id is ap_ and 32 lower-case hex digits.
func ValidID(id string) bool {
	digits, prefixed := strings.CutPrefix(id, "ap_")
	_, err := hex.DecodeString(digits)
	return prefixed && len(digits) == 32 && err == nil && digits == strings.ToLower(digits)
}

// Get returns a request in any state.
func (q *Queue) Get(ctx context.Context, id string) (Request, error) {
	b, err := q.body(ctx, id)
	if err != nil {
		return Request{}, err
	}
	l, err := q.read(ctx, b.Principal)
	if err != nil {
		return Request{}, err
	}
	e := l.find(id)
	if e == nil {
		return Request{}, notFound(id)
	}
	return b.request(e.statusAt(q.now())), nil
}

func (q *Queue) body(ctx context.Context, id string) (*body, error) {
	if !ValidID(id) {
		return nil, fmt.Errorf("%w: %.40q is not an id, which is ap_ and 32 hex digits", ErrNotFound, id)
	}
	data, err := q.records.Get(ctx, bodyKind, id)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, notFound(id)
	}
	return decode[body](data)
}

func notFound(id string) error {
	return fmt.Errorf("%w: %s has lapsed, or belongs to a gateway with another config", ErrNotFound, id)
}

func (b *body) request(status Status) Request {
	return Request{Status: status, Principal: b.Principal, Tool: b.Tool, Created: b.Created, Shown: b.Shown}
}

// Pending returns the requests that await a person, oldest first.
func (q *Queue) Pending(ctx context.Context) ([]Request, error) {
	return q.list(ctx, (*ledger).waiting)
}

// Grants returns the grants in force, oldest first.
func (q *Queue) Grants(ctx context.Context) ([]Request, error) {
	return q.list(ctx, (*ledger).grants)
}

func (q *Queue) list(ctx context.Context, wanted func(*ledger, time.Time) []*entry) ([]Request, error) {
	ledgers, err := q.readAll(ctx)
	if err != nil {
		return nil, err
	}
	now, requests := q.now(), []Request{}
	for _, l := range ledgers {
		for _, e := range wanted(l, now) {
			b, err := q.body(ctx, e.ID)
			if errors.Is(err, ErrNotFound) {
				continue // swept since the ledger was read
			} else if err != nil {
				return nil, err
			}
			requests = append(requests, b.request(e.Status))
		}
	}
	slices.SortFunc(requests, func(a, b Request) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return requests, nil
}

// Approve lets a pending request's call through once or, with Decision.For,
// makes it a grant. Any other state is a *StateError.
func (q *Queue) Approve(ctx context.Context, id string, d Decision) (Request, error) {
	if d.For < 0 {
		return Request{}, fmt.Errorf("a grant cannot last %s: give a duration above zero, such as 1h", d.For)
	}
	if d.For > 0 {
		return q.decide(ctx, id, d, Granted, Pending)
	}
	return q.decide(ctx, id, d, Approved, Pending)
}

// Deny refuses a request's call, and identical ones for approvals.ttl. It also
// overrules an unused approval or a grant.
func (q *Queue) Deny(ctx context.Context, id string, d Decision) (Request, error) {
	return q.decide(ctx, id, d, Denied, Pending, Approved, Granted)
}

// Revoke withdraws a grant, an unused approval or a denial, so that the next call asks afresh.
func (q *Queue) Revoke(ctx context.Context, id string, d Decision) (Request, error) {
	return q.decide(ctx, id, d, Revoked, Granted, Approved, Denied)
}

func (q *Queue) decide(ctx context.Context, id string, d Decision, to State, from ...State) (Request, error) {
	if max(len(d.Reason), len(d.By)) > maxReasonBytes {
		return Request{}, fmt.Errorf("a reason or name may be at most %d bytes: shorten it", maxReasonBytes)
	}
	b, err := q.body(ctx, id)
	if err != nil {
		return Request{}, err
	}
	if to == Granted {
		// A grant must stay listed while it lasts. The sweep will remove this body.
		if err := q.records.Update(ctx, bodyKind, id, 0, func(old []byte) ([]byte, error) { return old, nil }); err != nil {
			return Request{}, err
		}
	}
	var status Status
	err = q.update(ctx, ledgerKey(b.Principal), func(l *ledger, now time.Time) error {
		e := l.find(id)
		if e == nil {
			return notFound(id)
		}
		if !slices.Contains(from, e.stateAt(now)) {
			return &StateError{e.statusAt(now)}
		}
		lasts := time.Duration(e.TTL)
		switch to {
		case Granted:
			lasts = d.For
		case Revoked:
			lasts = 0
		}
		e.Status = Status{ID: id, State: to, Expires: now.Add(lasts), Decided: now, By: d.By, Reason: d.Reason}
		status = e.Status
		return nil
	})
	if err != nil {
		return Request{}, err
	}
	return b.request(status), nil
}

package approval

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	defaultTTL        = time.Hour
	defaultMaxPending = 100

	// These bound what is pending, beside approvals.max_pending.
	maxPrincipalBytes = 32 << 20
	maxTotalBytes     = 256 << 20
	maxTotalPending   = 10000
)

// Ask returns where the identical call stands: Denied, Approved, Granted (with
// the grant's id) or Pending. It queues the call if none of those holds, and
// otherwise costs one read. It spends nothing.
func (q *Queue) Ask(ctx context.Context, cfg schema.Approvals, call Call) (Answer, error) {
	id := call.identity()
	l, err := q.read(ctx, call.Principal)
	if err != nil {
		return Answer{}, err
	}
	now := q.now().UTC()
	answer := Answer{principal: call.Principal, call: id}
	e, joins := l.match(id, call.RemoteID, now)
	switch {
	case e == nil:
		answer.Status, answer.New, err = q.enqueue(ctx, cfg, &call, id, l)
	case joins:
		answer.Status, err = e.Status, q.join(ctx, &call, id)
	default:
		answer.Status = e.answer()
	}
	if err != nil {
		return Answer{}, err
	}
	if call.PresentedID != "" && call.PresentedID != answer.ID && !answer.Allowed() {
		answer.Note = l.whyNot(call.PresentedID, now)
	}
	return answer, nil
}

// match finds what decides a call, or nil. A denial comes first, and a single-use
// approval before a grant, which it would otherwise outlast. Joins is true for
// a pending request that has yet to hear of this check of its remote call.
func (l *ledger) match(call identity, remoteID string, now time.Time) (found *entry, joins bool) {
	var approved, granted, pending, sibling *entry
	for _, e := range l.Entries {
		if e.Call.Args != call.Args || e.Call.Tool != call.Tool {
			continue
		}
		fits := e.Call.includes(call) || remoteID != "" && slices.Contains(e.Checks, digest(call.Subjects...))
		switch state := e.stateAt(now); {
		case state == Denied && (fits || remoteID == ""):
			return e, false
		case e.spentOn(remoteID, now):
			approved = e
		case state == Approved && fits:
			approved = cmp.Or(approved, e)
		case state == Granted && fits:
			granted = e
		case state != Pending || l.grantFor(e.Call, now) != nil:
		case fits:
			pending = cmp.Or(pending, e)
		case e.Asker != "" && e.Asker == remoteMark(remoteID):
			sibling = e
		}
	}
	found = cmp.Or(approved, granted, l.grantFor(call, now), pending, sibling)
	return found, found != nil && found == sibling
}

// answer is the status of an entry that match found.
func (e *entry) answer() Status {
	status := e.Status
	if status.State == Spent {
		status.State = Approved // on this very call
	}
	return status
}

// whyNot looks only in the caller's own ledger, so it tells nothing of others' requests.
func (l *ledger) whyNot(presentedID string, now time.Time) string {
	e := l.find(presentedID)
	if e == nil {
		return "the approval id presented is unknown"
	}
	if state := e.stateAt(now); state == Spent || state == Expired || state == Revoked {
		return e.ID + " " + state.phrase()
	}
	return e.ID + " is for a different call"
}

// enqueue adds a request, unless another process gets there first.
func (q *Queue) enqueue(ctx context.Context, cfg schema.Approvals, call *Call, id identity, seen *ledger) (status Status, added bool, err error) {
	now, ttl := q.now().UTC(), cmp.Or(cfg.TTL, defaultTTL)
	maxPending := cmp.Or(cfg.MaxPending, defaultMaxPending)
	data, err := encode(&body{call.Principal, call.Tool, now, call.Shown})
	if err != nil {
		return Status{}, false, fmt.Errorf("recording the call for approval: %w", err)
	}
	if err := seen.room(maxPending, len(data), now); err != nil {
		return Status{}, false, err
	}
	if err := q.roomOverall(ctx, len(data), now); err != nil {
		return Status{}, false, err
	}
	fresh := &entry{ID: newID(), State: Pending, Expires: now.Add(ttl), Call: id, TTL: int64(ttl), Bytes: len(data)}
	fresh.Asker = remoteMark(call.RemoteID)
	// The body goes first, so that no request is ever approved unseen. Its own
	// expiry, after the latest possible approval's, clears up after a crash.
	if err := q.records.Put(ctx, bodyKind, fresh.ID, data, max(ttl, 2*ttl+keptFor)); err != nil {
		return Status{}, false, err
	}
	var full error
	err = q.update(ctx, ledgerKey(call.Principal), func(l *ledger, now time.Time) error {
		added, full = false, nil
		if e, joins := l.match(id, call.RemoteID, now); e != nil {
			if status = e.answer(); joins {
				return e.addCheck(id)
			}
			return store.ErrUnchanged
		}
		if full = l.room(maxPending, len(data), now); full != nil {
			return store.ErrUnchanged
		}
		l.Entries, status, added = append(l.Entries, fresh), fresh.Status, true
		return nil
	})
	if err == nil && !added {
		_ = q.records.Delete(ctx, bodyKind, fresh.ID) // or it expires
	}
	return status, added, cmp.Or(err, full)
}

// load counts what is pending.
func (l *ledger) load(now time.Time) (requests, bytes int) {
	for _, e := range l.waiting(now) {
		requests, bytes = requests+1, bytes+e.Bytes
	}
	return requests, bytes
}

func (l *ledger) room(maxPending, size int, now time.Time) error {
	switch requests, bytes := l.load(now); {
	case requests >= maxPending:
		return fmt.Errorf("%w: this principal has %d requests pending; approve or deny some, or raise approvals.max_pending", ErrFull, requests)
	case bytes+size > maxPrincipalBytes:
		return fmt.Errorf("%w: one principal's pending calls may total %d MiB; approve or deny some, or send less", ErrFull, maxPrincipalBytes>>20)
	}
	return nil
}

// roomOverall applies the bounds on all principals together, which requests made
// at the same instant can pass by one each. It also sweeps the ledgers of
// principals who have not come back.
func (q *Queue) roomOverall(ctx context.Context, size int, now time.Time) error {
	ledgers, err := q.readAll(ctx)
	if err != nil {
		return err
	}
	total, swept := 0, false
	for key, l := range ledgers {
		requests, bytes := l.load(now)
		total, size = total+requests, size+bytes
		// A request makes at most one ledger, so sweeping one keeps pace.
		if !swept && len(l.sweep(now)) > 0 && len(l.Entries) == 0 {
			swept = true
			if err := q.update(ctx, key, func(*ledger, time.Time) error { return nil }); err != nil {
				return err
			}
		}
	}
	if total >= maxTotalPending || size > maxTotalBytes {
		return fmt.Errorf("%w: it holds at most %d requests and %d MiB; approve or deny some", ErrFull, maxTotalPending, maxTotalBytes>>20)
	}
	return nil
}

func newID() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	return "ap_" + hex.EncodeToString(random[:])
}

// Wait holds a Pending answer until a person decides, a grant covers the call or
// the request expires, and returns the new answer. If ctx ends first it returns
// the answer it was given, with ctx's error. Spent means that an identical call
// took the approval first: Ask again.
func (q *Queue) Wait(ctx context.Context, asked Answer) (Answer, error) {
	if asked.State != Pending {
		return asked, nil
	}
	key, changed := ledgerKey(asked.principal), make(chan struct{}, 1)
	defer q.records.Watch(ledgerKind, func(written string) {
		if written == key || written == "" {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})()
	for {
		l, err := q.read(ctx, asked.principal)
		if err != nil {
			return asked, cmp.Or(ctx.Err(), err)
		}
		now, e := q.now(), l.find(asked.ID)
		answer := Answer{ID: asked.ID, State: Expired, Expires: asked.Expires, principal: asked.principal, call: asked.call}
		if e != nil {
			if e.stateAt(now) == Pending {
				e = cmp.Or(l.grantFor(asked.call, now), e)
			}
			answer.Status = e.statusAt(now)
		}
		if answer.State != Pending {
			return answer, nil
		}
		select {
		case <-changed:
		case <-time.After(e.Expires.Sub(now)):
		case <-ctx.Done():
			return asked, ctx.Err()
		}
	}
}

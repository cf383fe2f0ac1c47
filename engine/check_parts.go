package engine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// A client that knows only the plain format sends a call's checks one by one, perhaps at once and to several replicas.
// A note ties them together, so that they share one approval and draw on each rate limit once.
const (
	noteKind    = "remote-call"
	noteVersion = 1
	// noteLife is how long after one check the next still belongs to its call.
	noteLife = time.Minute
	// maxNotes bounds each of the two sets of notes in memory. A check whose note is gone counts as a call of its own.
	maxNotes = 50_000
)

type callNote struct {
	Version int `json:"version"`
	// ID is the call's own, whatever the client calls it.
	ID string `json:"id"`
	// First identifies the check that began the call. When it comes again, so does a new call.
	First string `json:"first"`
	// Admitted is true once the call is in the history, and Drawn holds the keys of the limits that it has drawn on.
	Admitted bool     `json:"admitted,omitzero"`
	Drawn    []string `json:"drawn,omitzero"`
}

// callPart is one check's hold on its call's note.
type callPart struct {
	// key is "" if nothing says which call the check belongs to.
	key  string
	note callNote
	// claimed is true while the note says that this check draws on its limits.
	claimed bool
}

// joinCall finds the call that a lone check belongs to.
func (c *call) joinCall() step {
	r := c.remote
	if r.Call != nil || r.part != nil {
		return next
	}
	callID := r.Meta[guard.MetaCallID]
	fresh := callNote{Version: noteVersion, ID: rand.Text(), First: digestOf(r.Subject())}
	r.part = &callPart{note: fresh}
	if callID == "" && r.Tool() == "" {
		return next
	}
	// Without a call_id, a tool's check begins a call, and the checks after it with the same arguments belong to it.
	mayBegin := callID != "" || guard.IsCall(r.Scope)
	key := digestOf([]string{c.identity(), r.SessionID, r.Meta[guard.MetaConnection], callID, r.Meta[guard.MetaCallDigest]})
	err := c.g.updateNote(c.ctx, key, func(note *callNote) bool {
		if r.part.key, r.part.note = "", fresh; note.ID == "" || note.First == fresh.First {
			if !mayBegin {
				return false
			}
			*note = fresh
		}
		r.part.key, r.part.note = key, *note
		return true
	})
	if err != nil {
		return c.refuseForStore(err)
	}
	return next
}

// limitOnce is limit, but for the limits that another check of the call has drawn on.
func (c *call) limitOnce() step {
	part := c.remote.part
	if part == nil || part.key == "" {
		return c.limit()
	}
	var due []policy.Limit
	var first bool
	err := c.g.updateNote(c.ctx, part.key, func(note *callNote) bool {
		if due, first = slices.Clone(c.judged.Limits), true; note.ID != part.note.ID {
			return false
		}
		due = slices.DeleteFunc(due, func(l policy.Limit) bool { return slices.Contains(note.Drawn, l.Key) })
		first, note.Admitted = !note.Admitted, true
		for _, l := range due {
			note.Drawn = append(note.Drawn, l.Key)
		}
		return first || len(due) > 0
	})
	if err != nil {
		return c.refuseForStore(err)
	}
	if !first && len(due) == 0 {
		return next
	}
	c.judged.Limits, part.claimed = due, true
	return c.limit()
}

// unclaim lets the call's other checks draw on the limits that this one has not, after all. It does nothing for a local call.
func (c *call) unclaim(ctx context.Context) error {
	if c.remote == nil || c.remote.part == nil || !c.remote.part.claimed {
		return nil
	}
	part := c.remote.part
	part.claimed = false
	return c.g.updateNote(ctx, part.key, func(note *callNote) bool {
		if note.ID != part.note.ID {
			return false
		}
		note.Admitted, note.Drawn = false, slices.DeleteFunc(slices.Clone(note.Drawn), func(key string) bool {
			return slices.ContainsFunc(c.judged.Limits, func(l policy.Limit) bool { return l.Key == key })
		})
		return true
	})
}

// pastOf returns the history as the check should see it. It changes nothing for a local call.
func (c *call) pastOf(history policy.History) policy.History {
	past, ok := history.(store.History)
	if !ok || c.remote == nil || c.remote.part == nil || !c.remote.part.note.Admitted {
		return history
	}
	return &ownPast{History: past, id: c.subject.ID}
}

// ownPast is a history that already holds the call being decided, which must not open a rule for itself.
type ownPast struct {
	store.History
	id      string
	sawSelf bool
}

func (p *ownPast) Prior(pattern string, window time.Duration) bool {
	p.sawSelf = p.sawSelf || schema.Match(pattern, p.id)
	return p.History.Prior(pattern, window)
}

func (p *ownPast) Unsure() bool { return p.sawSelf || p.History.Unsure() }

// updateNote changes a note atomically. Change gets the zero note if there is none, may run more than once, and reports whether to keep it.
func (g *Gateway) updateNote(ctx context.Context, key string, change func(*callNote) bool) error {
	if !g.Store.Shared() {
		g.notes.update(key, change)
		return nil
	}
	return g.Store.Records.Update(ctx, noteKind, key, noteLife, func(old []byte) ([]byte, error) {
		var note callNote
		if json.Unmarshal(old, &note) != nil || note.Version != noteVersion {
			note = callNote{}
		}
		if !change(&note) {
			return nil, store.ErrUnchanged
		}
		return json.Marshal(note)
	})
}

// noteBook holds notes in memory, and forgets them a set at a time. The zero value is empty.
type noteBook struct {
	mu            sync.Mutex
	recent, older map[string]keptNote
	turned        time.Time
}

type keptNote struct {
	callNote
	written time.Time
}

func (b *noteBook) update(key string, change func(*callNote) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.turned) > noteLife || len(b.recent) >= maxNotes {
		b.recent, b.older, b.turned = map[string]keptNote{}, b.recent, now
	}
	kept, found := b.recent[key]
	if !found {
		kept = b.older[key]
	}
	if now.Sub(kept.written) > noteLife {
		kept = keptNote{}
	}
	if change(&kept.callNote) {
		b.recent[key] = keptNote{kept.callNote, now}
	}
}

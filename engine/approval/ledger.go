package approval

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
)

// The store is atomic one record at a time, so all that can change about a
// principal's requests is in one small record, its ledger. What a person reads,
// which may be large and never changes, is in a record of its own, the body.
const (
	ledgerKind = "approvals"
	bodyKind   = "approval-calls"
	format     = 1

	// keptFor is how long a lapsed request can still be looked up.
	keptFor = time.Hour
	// maxFinished bounds the used, revoked and expired requests in a ledger.
	maxFinished = 128
)

type ledger struct {
	Entries []*entry `json:"entries"` // oldest first
}

type entry struct {
	Status
	Call identity `json:"call"`
	// TTL is approvals.ttl as the asking gateway had it, in nanoseconds.
	TTL   int64 `json:"ttl"`
	Bytes int   `json:"bytes"`
	// Asker is the mark of the remote call that asked, and Checks are hashes of its other checks.
	Asker  string   `json:"asker,omitzero"`
	Checks []string `json:"checks,omitzero"`
	// Spender is the mark of a remote call, or a random one.
	Spender string    `json:"spender,omitzero"`
	SpentAt time.Time `json:"spent_at,omitzero"`
}

type body struct {
	Principal string    `json:"principal"`
	Tool      string    `json:"tool"`
	Created   time.Time `json:"created"`
	Shown     Shown     `json:"shown"`
}

// stateAt is State with expiry applied.
func (e *entry) stateAt(now time.Time) State {
	if e.State == Spent || e.State == Revoked || now.Before(e.Expires) {
		return e.State
	}
	return Expired
}

func (e *entry) statusAt(now time.Time) Status {
	status := e.Status
	status.State = e.stateAt(now)
	return status
}

func (e *entry) forgotten(now time.Time) bool { return now.After(e.Expires.Add(keptFor)) }

func (l *ledger) find(id string) *entry {
	for _, e := range l.Entries {
		if e.ID == id {
			return e
		}
	}
	return nil
}

// grantFor returns a live grant that covers a call, or nil.
func (l *ledger) grantFor(call identity, now time.Time) *entry {
	for _, e := range l.Entries {
		if e.stateAt(now) == Granted && e.Call.includes(call) {
			return e
		}
	}
	return nil
}

func (l *ledger) inState(state State, now time.Time) []*entry {
	return slices.DeleteFunc(slices.Clone(l.Entries), func(e *entry) bool { return e.stateAt(now) != state })
}

func (l *ledger) grants(now time.Time) []*entry { return l.inState(Granted, now) }

// waiting returns the requests that a person has yet to answer, by themselves or with a grant.
func (l *ledger) waiting(now time.Time) []*entry {
	grants := ledger{l.grants(now)}
	return slices.DeleteFunc(l.inState(Pending, now), func(e *entry) bool { return grants.grantFor(e.Call, now) != nil })
}

// sweep drops old entries and returns their ids.
func (l *ledger) sweep(now time.Time) (dropped []string) {
	finished := 0
	for _, e := range slices.Backward(l.Entries) {
		state := e.stateAt(now)
		if state != Spent && state != Revoked && state != Expired {
			continue
		}
		// One that was only just spent may yet be restored, or cover its call's other checks.
		if finished++; e.forgotten(now) || finished > maxFinished && (now.Sub(e.SpentAt) > remoteWindow || finished > 8*maxFinished) {
			dropped = append(dropped, e.ID)
		}
	}
	l.Entries = slices.DeleteFunc(l.Entries, func(e *entry) bool { return slices.Contains(dropped, e.ID) })
	return dropped
}

// ledgerKey is never empty, and is valid text whatever a principal's id holds.
func ledgerKey(principal string) string { return digest(principal) }

func (q *Queue) read(ctx context.Context, principal string) (*ledger, error) {
	data, err := q.records.Get(ctx, ledgerKind, ledgerKey(principal))
	if err != nil {
		return nil, err
	}
	return decode[ledger](data)
}

// readAll returns every ledger, by key.
func (q *Queue) readAll(ctx context.Context) (map[string]*ledger, error) {
	records, err := q.records.List(ctx, ledgerKind)
	if err != nil {
		return nil, err
	}
	ledgers := make(map[string]*ledger, len(records))
	for key, data := range records {
		if ledgers[key], err = decode[ledger](data); err != nil {
			return nil, err
		}
	}
	return ledgers, nil
}

// update changes a ledger atomically, and sweeps it. Change may run more than
// once, and may return store.ErrUnchanged.
func (q *Queue) update(ctx context.Context, key string, change func(*ledger, time.Time) error) error {
	var dropped []string
	err := q.records.Update(ctx, ledgerKind, key, 0, func(old []byte) ([]byte, error) {
		dropped = nil
		l, err := decode[ledger](old)
		if err != nil {
			return nil, err
		}
		now := q.now().UTC()
		if err := change(l, now); err != nil {
			return nil, err
		}
		if dropped = l.sweep(now); len(l.Entries) == 0 {
			return nil, nil
		}
		return encode(l)
	})
	if err != nil {
		return err
	}
	for _, id := range dropped {
		_ = q.records.Delete(ctx, bodyKind, id) // the decision stands even if its litter stays
	}
	return nil
}

// stored is the envelope of every record.
type stored[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Arguments are shown as they came, even where they are not well-formed text.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func encode[T any](value *T) ([]byte, error) {
	return json.Marshal(stored[*T]{format, value}, lenient())
}

// decode reads a record. An absent one is the zero value.
func decode[T any](data []byte) (*T, error) {
	var record stored[T]
	if data == nil {
		return &record.Data, nil
	}
	err := json.Unmarshal(data, &record, lenient())
	if err := store.CheckFormat("an approval record", record.Version, format, err); err != nil {
		return nil, err
	}
	return &record.Data, nil
}

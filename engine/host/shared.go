package host

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	sessionKind    = "session"
	sessionVersion = 1
	storeTimeout   = 5 * time.Second
)

// sessionRecord is a session as replicas share it.
type sessionRecord struct {
	Version   int     `json:"version"`
	Principal string  `json:"principal"`
	Client    *Client `json:"client"`
	State     State   `json:"state"`
}

// decodeSession returns nil for a record that is absent or of another version: its host just initializes again.
func decodeSession(data []byte) *sessionRecord {
	var record sessionRecord
	if json.Unmarshal(data, &record) != nil || record.Version != sessionVersion || record.Client == nil {
		return nil
	}
	return &record
}

// sharedSessions keeps a table's sessions in step with the store.
type sharedSessions struct {
	records store.Records
	table   *sessionTable
}

// ttl leaves room for a replica to say, at its next sweep, that the session is still in use.
func (sh *sharedSessions) ttl() time.Duration { return sh.table.idleLimit() * 3 / 2 }

func (sh *sharedSessions) create(ctx context.Context, s *httpSession) error {
	data, err := json.Marshal(sessionRecord{sessionVersion, s.Caller().ID, s.Client, *s.State()})
	if err != nil {
		return err
	}
	s.lastSaved.Store(time.Now().UnixNano())
	return sh.records.Put(ctx, sessionKind, s.key.String(), data, sh.ttl())
}

// load brings this replica's copy up to date. It makes one only for the session's own caller.
func (sh *sharedSessions) load(ctx context.Context, key sessionKey, caller *schema.Caller) (*httpSession, error) {
	s := sh.table.cached(key)
	if s != nil {
		s.changing.Lock()
		defer s.changing.Unlock()
	}
	data, err := sh.records.Get(ctx, sessionKind, key.String())
	if err != nil {
		return nil, err
	}
	switch record := decodeSession(data); {
	case s != nil && record != nil:
		s.adopt(record.State)
		return s, nil
	case s != nil:
		sh.table.drop(s, "the session was ended")
	case record != nil && caller != nil && record.Principal == caller.ID:
		return sh.table.add(key, caller, record.Client, record.State)
	}
	return nil, nil
}

func (sh *sharedSessions) change(s *httpSession, change func(*State)) (next State, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	err := sh.records.Update(ctx, sessionKind, s.key.String(), sh.ttl(), func(old []byte) ([]byte, error) {
		record := decodeSession(old)
		if record == nil {
			return nil, errSessionGone
		}
		change(&record.State)
		next = record.State
		return json.Marshal(record)
	})
	if err == nil {
		s.lastSaved.Store(time.Now().UnixNano())
	}
	return next, err
}

// extend keeps a session alive in the store if it was used here since that was last done.
func (sh *sharedSessions) extend(ctx context.Context, s *httpSession, idle time.Duration) {
	sinceSaved := time.Since(time.Unix(0, s.lastSaved.Load()))
	if ctx.Err() == nil && idle < sinceSaved && sinceSaved > sh.table.idleLimit()/4 {
		_, _ = sh.change(s, func(*State) {}) // the next sweep tries again
	}
}

// changed follows what other replicas do. An empty key means that anything may have changed.
func (sh *sharedSessions) changed(ctx context.Context, text string) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if text == "" {
		for _, s := range sh.table.all() {
			if _, err := sh.load(ctx, s.key, nil); err != nil {
				return
			}
		}
	} else if key, err := hex.DecodeString(text); err == nil && len(key) == len(sessionKey{}) && sh.table.cached(sessionKey(key)) != nil {
		_, _ = sh.load(ctx, sessionKey(key), nil)
	}
}

package host

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// evictAfter is how long a session must be idle to give way to a new one when the table is full.
const evictAfter = time.Minute

// httpSession is a legacy session over HTTP.
type httpSession struct {
	*Session
	key      sessionKey
	lastUsed atomic.Int64
	// lastSaved is when this replica last extended the session's life in the shared store.
	lastSaved atomic.Int64
	streams   atomic.Int32
}

// sessionKey is the hash of a session's secret id, which is itself kept nowhere.
type sessionKey [sha256.Size]byte

func (k sessionKey) String() string { return hex.EncodeToString(k[:]) }

func (s *httpSession) touch() { s.lastUsed.Store(time.Now().UnixNano()) }

func (s *httpSession) idleFor() time.Duration {
	if s.streams.Load() > 0 || s.peer.busy() {
		return 0
	}
	return time.Since(time.Unix(0, s.lastUsed.Load()))
}

// sessionTable holds this process's sessions. With a shared store it is a cache of those there.
type sessionTable struct {
	backend HTTPBackend
	shared  *sharedSessions // nil without replicas
	stop    context.CancelFunc
	sweeper sync.WaitGroup

	mu       sync.RWMutex
	sessions map[sessionKey]*httpSession
}

func newSessionTable(backend HTTPBackend) *sessionTable {
	ctx, stop := context.WithCancel(context.Background())
	t := &sessionTable{backend: backend, stop: stop, sessions: map[sessionKey]*httpSession{}}
	if records := backend.SharedRecords(); records != nil {
		t.shared = &sharedSessions{records, t}
		context.AfterFunc(ctx, records.Watch(sessionKind, func(key string) { t.shared.changed(ctx, key) }))
	}
	t.sweeper.Go(func() { t.sweep(ctx) })
	return t
}

func (t *sessionTable) idleLimit() time.Duration { return t.backend.Config().HTTP.SessionIdle }

func (t *sessionTable) all() []*httpSession {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.sessions))
}

func (t *sessionTable) cached(key sessionKey) *httpSession {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.sessions[key]
}

func (t *sessionTable) sweep(ctx context.Context) {
	for {
		limit := t.idleLimit()
		select {
		case <-ctx.Done():
			return
		case <-t.backend.Reloaded():
		case <-time.After(min(limit/4, time.Minute)):
		}
		for _, s := range t.all() {
			if idle := s.idleFor(); wasRemoved(s.Caller(), t.backend.Config()) {
				t.drop(s, "the caller's access was withdrawn")
				_ = t.end(ctx, s) // if the store is down, the record lapses, and nobody can use it without a token
			} else if idle > limit {
				t.drop(s, "the session expired")
			} else if t.shared != nil {
				t.shared.extend(ctx, s, idle)
			}
		}
	}
}

// wasRemoved reports whether the config has lost every principal that the caller was.
func wasRemoved(caller *schema.Caller, config *schema.Config) bool {
	return len(caller.Names) > 0 && !slices.ContainsFunc(caller.Names, func(name string) bool {
		return config.Principals[name] != nil || name == schema.AnonymousPrincipal && config.HTTP.Anonymous
	})
}

// open starts a session and returns its secret id.
func (t *sessionTable) open(ctx context.Context, caller *schema.Caller, client *Client) (string, error) {
	id := rand.Text()
	s, err := t.add(sha256.Sum256([]byte(id)), caller, client, State{})
	if err == nil && t.shared != nil {
		if err = t.shared.create(ctx, s); err != nil {
			t.drop(s, "")
		}
	}
	return id, err
}

func (t *sessionTable) add(key sessionKey, caller *schema.Caller, client *Client, state State) (*httpSession, error) {
	s := &httpSession{Session: newSession(t.backend, key.String()[:24], caller, client, new(peer)), key: key}
	s.Remote = true
	s.state.Store(&state)
	s.touch()
	if t.shared != nil {
		s.save = func(change func(*State)) (State, error) { return t.shared.change(s, change) }
	}
	limit := t.backend.Config().HTTP.MaxSessions
	t.backend.Join(s.Session)
	for {
		t.mu.Lock()
		existing, full := t.sessions[key], len(t.sessions) >= limit
		if existing == nil && !full {
			t.sessions[key] = s
		}
		t.mu.Unlock()
		switch {
		case existing == nil && !full:
			return s, nil
		case existing == nil && t.evict(caller.ID):
			continue
		}
		t.backend.Leave(s.Session)
		if existing == nil {
			return nil, fmt.Errorf("%d sessions are open, which is http.max_sessions; try again later", limit)
		}
		return existing, nil
	}
}

// evict drops the longest idle session of the principal who has the most, so that nobody can crowd others out.
// A principal who has most of the table gives way to one with fewer even if its sessions are all in use.
func (t *sessionTable) evict(newcomer string) bool {
	sessions := t.all()
	held := map[string]int{}
	for _, s := range sessions {
		held[s.Caller().ID]++
	}
	var victim *httpSession
	var most int
	var longest time.Duration
	for _, s := range sessions {
		count, idle := held[s.Caller().ID], s.idleFor()
		crowds := count > len(sessions)/2 && count > held[newcomer]+1
		if (idle > evictAfter || crowds) && (count > most || count == most && idle > longest) {
			victim, most, longest = s, count, idle
		}
	}
	if victim != nil {
		t.drop(victim, "the session gave way to another")
	}
	return victim != nil
}

// find returns the caller's session, or nil. With fresh, a shared one is read from the store again.
func (t *sessionTable) find(ctx context.Context, id string, caller *schema.Caller, fresh bool) (*httpSession, error) {
	key := sessionKey(sha256.Sum256([]byte(id)))
	s := t.cached(key)
	if t.shared != nil && (s == nil || fresh) {
		var err error
		if s, err = t.shared.load(ctx, key, caller); err != nil {
			return nil, err
		}
	}
	if s == nil || s.Caller().ID != caller.ID {
		return nil, nil
	}
	if s.Caller() != caller {
		s.caller.Store(caller)
	}
	s.touch()
	return s, nil
}

// end closes a session on every replica.
func (t *sessionTable) end(ctx context.Context, s *httpSession) error {
	if t.shared != nil {
		if err := t.shared.records.Delete(ctx, sessionKind, s.key.String()); err != nil {
			return err
		}
	}
	t.drop(s, "the session was ended")
	return nil
}

func (t *sessionTable) drop(s *httpSession, reason string) {
	t.mu.Lock()
	present := t.sessions[s.key] == s
	if present {
		delete(t.sessions, s.key)
	}
	t.mu.Unlock()
	if !present {
		return
	}
	t.backend.Leave(s.Session)
	s.peer.close(reason)
	if stream := s.attach(nil); stream != nil {
		stream.finish(nil, nil)
	}
}

func (t *sessionTable) close() {
	t.stop()
	t.sweeper.Wait()
	for _, s := range t.all() {
		t.drop(s, "the gateway is stopping")
	}
}

var errSessionGone = errors.New("the session has ended")

// Package store keeps the state that outlives a call. Start at [Open].
//
// [Records] are durable and shared between processes: SQLite in the state
// directory, or Redis. [Live] is what every call touches, rate buckets and
// history: memory, or Redis. Everything here is safe for concurrent use.
package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

var (
	// ErrUnavailable is wrapped by every failure to get an answer from Redis.
	// A write that fails with it may still have happened.
	ErrUnavailable = errors.New("the shared store is unavailable")
	// ErrUnchanged, returned by the change given to [Records.Update], leaves the
	// record and its expiry as they are, and Update returns nil.
	ErrUnchanged = errors.New("record unchanged")

	errClosed = errors.New("the store is closed")
)

// Records holds values by kind and key. A kind is one of a few fixed names; a
// key is any text but "". A write is durable when it returns.
type Records interface {
	// Get returns nil, nil when the record is absent or has expired.
	Get(ctx context.Context, kind, key string) ([]byte, error)
	// List returns every record of a kind, by key.
	List(ctx context.Context, kind string) (map[string][]byte, error)
	// Put stores value for ttl, or for ever if ttl is 0. Storing for ever what
	// is already stored for ever writes nothing.
	Put(ctx context.Context, kind, key string, value []byte, ttl time.Duration) error
	// Delete removes a record, if there is one.
	Delete(ctx context.Context, kind, key string) error
	// Update replaces a record, atomically across processes, with what change
	// makes of it. Nil stands for no record, both ways, and an error aborts.
	// Change may run more than once, and must neither modify old nor use the store.
	Update(ctx context.Context, kind, key string, ttl time.Duration, change func(old []byte) ([]byte, error)) error
	// Watch calls changed soon after any process writes or deletes a record of
	// the kind; expiry is not reported. The key "" means that changes may have
	// been missed: reread everything. Changed runs on the store's goroutine, may
	// use the store and should be brief. One call may still arrive after stop.
	Watch(kind string, changed func(key string)) (stop func())
	// Lock waits, until ctx ends, for a lock that excludes every process sharing
	// these records. It may be held across a network call, blocks no other
	// operation, and is released if its holder dies.
	Lock(ctx context.Context, name string) (unlock func(), err error)
}

// Store is all of one gateway's state.
type Store struct {
	// Records is in Redis if that is configured, and otherwise is Local.
	Records Records
	// Local is always this machine's SQLite database.
	Local Records
	// Live is in Redis if that is configured, and otherwise in memory.
	Live Live

	sqlite *sqliteRecords
	redis  *redisRecords
}

// Open returns the store for a state directory. It touches neither disk nor
// network, so its only error is a malformed Redis URL.
func Open(stateDir string, cfg schema.Store) (*Store, error) {
	local := newSQLite(stateDir)
	s := &Store{Records: local, Local: local, Live: NewMemory(), sqlite: local}
	if cfg.Redis != "" {
		server, err := newRedisServer(cfg)
		if err != nil {
			return nil, err
		}
		s.redis = newRedisRecords(server)
		s.Records, s.Live = s.redis, redisLive{server}
	}
	return s, nil
}

// Shared reports whether Records and Live are in Redis.
func (s *Store) Shared() bool { return s.redis != nil }

// Ping reports whether Records can be reached.
func (s *Store) Ping(ctx context.Context) error {
	if s.Shared() {
		return s.redis.ping(ctx)
	}
	_, err := s.sqlite.open(ctx)
	return err
}

// Close ends every watch and connection. It may be repeated, but not called from a watcher.
func (s *Store) Close() error {
	err := s.sqlite.close()
	if s.Shared() {
		err = errors.Join(err, s.redis.close())
	}
	return err
}

// contentionLimit bounds the wait for other writers, so that a stopped process
// holding the database fails calls rather than hanging them.
const contentionLimit = 10 * time.Second

// pause sleeps for about d, at random so that rivals fall out of step.
func pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d/2 + rand.N(d))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// turn is a mutex whose wait ends with a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

// present makes an empty value distinct from an absent one.
func present(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

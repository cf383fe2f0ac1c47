package store

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// keptChanges is how far a watcher may fall behind before it must reread everything.
	keptChanges = 1024
	// pollInterval paces a feed that has no bell, or whose last read failed.
	pollInterval = 100 * time.Millisecond
	// unknownSeq is the position of a feed that has yet to read the database.
	unknownSeq = -1
)

// beginFeed notes where the log of changes ends now, and returns the feed of what follows.
func (s *sqliteRecords) beginFeed(ctx context.Context, kind string) func(notify func(key string)) {
	rung, broken := s.bells.listen(kind)
	_, seq, err := s.changesAfter(ctx, kind, unknownSeq)
	return func(notify func(string)) {
		for {
			var poll <-chan time.Time
			if err != nil || broken == nil {
				poll = time.After(pollInterval)
			}
			select {
			case <-ctx.Done():
				return
			case <-broken:
				broken = nil
			case <-rung:
			case <-poll:
			}
			var keys []string
			keys, seq, err = s.changesAfter(ctx, kind, seq)
			for _, key := range keys {
				notify(key)
			}
		}
	}
}

// changesAfter returns the keys of a kind written since seq, or "" if the log
// no longer reaches back that far, and the position to go on from.
func (s *sqliteRecords) changesAfter(ctx context.Context, kind string, seq int64) (keys []string, last int64, err error) {
	err = s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		keys, last = nil, seq
		if seq == unknownSeq {
			keys = []string{""}
			return db.QueryRowContext(ctx, "SELECT coalesce(max(seq), 0) FROM changes").Scan(&last)
		}
		rows, err := db.QueryContext(ctx, "SELECT seq, kind, key FROM changes WHERE seq > ? ORDER BY seq", seq)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var changedKind, key string
			previous := last
			if err := rows.Scan(&last, &changedKind, &key); err != nil {
				return err
			}
			if last != previous+1 {
				keys = append(keys, "")
			}
			if changedKind == kind {
				keys = append(keys, key)
			}
		}
		return rows.Err()
	})
	if err != nil {
		return nil, seq, err
	}
	return keys, last, nil
}

// bells wakes watchers in any process without polling. Each watched kind has a
// file, which writers touch after they commit.
type bells struct {
	dir string

	mu      sync.Mutex
	watcher *fsnotify.Watcher
	rung    map[string]chan struct{} // by file name
	broken  chan struct{}            // closed when events can no longer be relied on
	relay   sync.WaitGroup
}

func (b *bells) ring(kind string) {
	// There is no file if nobody has ever listened.
	if file, err := os.OpenFile(filepath.Join(b.dir, fileName(kind)), os.O_WRONLY, 0); err == nil {
		_, _ = file.Write([]byte{'\n'})
		file.Close()
	}
}

// listen returns nil channels if the system will not watch the file, as when
// the user has run out of inotify instances.
func (b *bells) listen(kind string) (rung, broken <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	path := filepath.Join(b.dir, fileName(kind))
	if _, err := os.Stat(path); err != nil {
		if os.MkdirAll(b.dir, 0o700) != nil || os.WriteFile(path, []byte{'\n'}, 0o600) != nil {
			return nil, nil
		}
	}
	if b.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return nil, nil
		}
		b.watcher, b.rung, b.broken = watcher, map[string]chan struct{}{}, make(chan struct{})
		b.relay.Go(b.relayEvents)
	}
	if b.watcher.Add(path) != nil {
		return nil, nil
	}
	bell := make(chan struct{}, 1)
	b.rung[fileName(kind)] = bell
	return bell, b.broken
}

func (b *bells) relayEvents() {
	giveUp := sync.OnceFunc(func() { close(b.broken) })
	for {
		select {
		case event, open := <-b.watcher.Events:
			if !open {
				return
			}
			if event.Has(fsnotify.Remove | fsnotify.Rename) {
				giveUp()
			}
			b.mu.Lock()
			bell := b.rung[filepath.Base(event.Name)]
			b.mu.Unlock()
			select {
			case bell <- struct{}{}:
			default:
			}
		case <-b.watcher.Errors: //nolint:errcheck // whatever it is, events may have been lost
			giveUp()
		}
	}
}

func (b *bells) close() {
	b.mu.Lock()
	watcher := b.watcher
	b.mu.Unlock()
	if watcher != nil {
		watcher.Close()
		b.relay.Wait()
	}
}

package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// sqliteRecords is Records in the state directory.
type sqliteRecords struct {
	*watchers
	dir     string
	bells   bells
	db      atomic.Pointer[sql.DB]
	file    fs.FileInfo // set before db
	writing turn        // queues this process's writers, which would otherwise poll
	opening turn
	closed  bool // guarded by opening
}

func newSQLite(dir string) *sqliteRecords {
	s := &sqliteRecords{dir: dir, bells: bells{dir: filepath.Join(dir, "changes")}, writing: newTurn(), opening: newTurn()}
	s.watchers = newWatchers(s.beginFeed)
	return s
}

// row is a stored record. Its zero value is an absent one.
type row struct {
	value   []byte
	expires int64
}

func (r row) equal(other row) bool {
	return r.expires == other.expires && (r.value == nil) == (other.value == nil) && bytes.Equal(r.value, other.value)
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func readRow(ctx context.Context, from querier, kind, key string) (r row, err error) {
	err = from.QueryRowContext(ctx, "SELECT expires, value FROM records WHERE kind = ? AND key = ?", kind, key).Scan(&r.expires, &r.value)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return row{}, nil
	case err != nil, r.expires != 0 && r.expires <= time.Now().UnixMilli():
		return row{}, err
	}
	return row{present(r.value), r.expires}, nil
}

// use runs attempt on the database, again while that is busy.
func (s *sqliteRecords) use(ctx context.Context, attempt func(context.Context, *sql.DB) error) error {
	db, err := s.open(ctx)
	if err != nil {
		return err
	}
	return s.explain(whileBusy(ctx, func(ctx context.Context) error { return attempt(ctx, db) }))
}

func (s *sqliteRecords) read(ctx context.Context, kind, key string) (r row, err error) {
	err = s.use(ctx, func(ctx context.Context, db *sql.DB) (err error) {
		r, err = readRow(ctx, db, kind, key)
		return err
	})
	return r, err
}

func (s *sqliteRecords) Get(ctx context.Context, kind, key string) ([]byte, error) {
	r, err := s.read(ctx, kind, key)
	return r.value, err
}

func (s *sqliteRecords) List(ctx context.Context, kind string) (map[string][]byte, error) {
	all := map[string][]byte{}
	err := s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		rows, err := db.QueryContext(ctx, "SELECT key, value FROM records WHERE kind = ? AND (expires = 0 OR expires > ?)", kind, time.Now().UnixMilli())
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var key string
			var value []byte
			if err := rows.Scan(&key, &value); err != nil {
				return err
			}
			all[key] = present(value)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (s *sqliteRecords) Put(ctx context.Context, kind, key string, value []byte, ttl time.Duration) error {
	return s.Update(ctx, kind, key, ttl, func([]byte) ([]byte, error) { return present(value), nil })
}

func (s *sqliteRecords) Delete(ctx context.Context, kind, key string) error {
	return s.Update(ctx, kind, key, 0, func([]byte) ([]byte, error) { return nil, nil })
}

func (s *sqliteRecords) Update(ctx context.Context, kind, key string, ttl time.Duration, change func([]byte) ([]byte, error)) error {
	var next row
	var aborted error
	needsWrite := func(old row) bool {
		next = row{}
		if next.value, aborted = change(old.value); errors.Is(aborted, ErrUnchanged) {
			next, aborted = old, nil
		} else if next.value != nil && ttl != 0 {
			next.expires = time.Now().Add(ttl).UnixMilli() + 1
		}
		return aborted == nil && !next.equal(old)
	}
	// Most updates change nothing, and those need no lock.
	seen, err := s.read(ctx, kind, key)
	if err != nil {
		return err
	}
	if !needsWrite(seen) {
		return aborted
	}
	if err := s.writing.take(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	// What went into a file that has lost its name would be seen by no other process, and be gone at exit.
	if info, err := os.Stat(s.path()); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, s.file) {
		return s.explain(errors.New("it was removed or replaced while in use; restart the gateway"))
	}
	write := true
	err = s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		return transact(ctx, db, func(conn *sql.Conn) error {
			current, err := readRow(ctx, conn, kind, key)
			if err != nil {
				return err
			}
			if !current.equal(seen) {
				seen, write = current, needsWrite(current)
			}
			if !write {
				return nil
			}
			return writeRow(ctx, conn, kind, key, next)
		})
	})
	if err != nil {
		return err
	}
	if write {
		s.bells.ring(kind)
	}
	return aborted
}

// writeRow stores or deletes a record, logs that for watchers, and clears out what has expired.
func writeRow(ctx context.Context, conn *sql.Conn, kind, key string, r row) (err error) {
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = conn.ExecContext(ctx, statement, args...)
		}
	}
	if r.value == nil {
		exec("DELETE FROM records WHERE kind = ? AND key = ?", kind, key)
	} else {
		exec(`INSERT INTO records VALUES (?, ?, ?, ?)
			ON CONFLICT (kind, key) DO UPDATE SET expires = excluded.expires, value = excluded.value`, kind, key, r.expires, r.value)
	}
	exec("INSERT INTO changes (kind, key) VALUES (?, ?)", kind, key)
	exec("DELETE FROM changes WHERE seq <= last_insert_rowid() - ?", keptChanges)
	exec("DELETE FROM records WHERE expires > 0 AND expires <= ?", time.Now().UnixMilli())
	return err
}

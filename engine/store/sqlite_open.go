package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	databaseFile  = "state.db"
	schemaVersion = 1

	// Expires is in Unix milliseconds, 0 for never. It comes before the value,
	// which may span many pages. The changes table tells watchers what was written.
	createSchema = `
		CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, expires INTEGER NOT NULL, value BLOB, PRIMARY KEY (kind, key));
		CREATE INDEX expiry ON records (expires) WHERE expires > 0;
		CREATE TABLE changes (seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL);
		PRAGMA user_version = 1`
)

// open returns the database, opening it on first use. A failure is not
// remembered, so service resumes once its cause is put right.
func (s *sqliteRecords) open(ctx context.Context) (*sql.DB, error) {
	if db := s.db.Load(); db != nil {
		return db, nil
	}
	if err := s.opening.take(ctx); err != nil {
		return nil, err
	}
	defer s.opening.release()
	if s.closed {
		return nil, errClosed
	}
	if db := s.db.Load(); db != nil {
		return db, nil
	}
	db, err := s.connect(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	s.db.Store(db)
	return db, nil
}

func (s *sqliteRecords) connect(ctx context.Context) (*sql.DB, error) {
	path, err := filepath.Abs(s.path())
	if err != nil {
		return nil, err
	}
	// As a URI, since a directory's name may hold ? or %.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw"}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	version := 0
	if info, statErr := os.Stat(path); statErr == nil && info.Size() > 0 {
		version, err = storedVersion(ctx, db)
	}
	if err == nil && version == 0 {
		version, err = s.create(ctx, db)
	}
	if err == nil && version != schemaVersion {
		err = fmt.Errorf("written by a newer mcp-gateway (format %d; this one reads %d): upgrade, or set another gateway.state_dir", version, schemaVersion)
	}
	if err == nil {
		s.file, err = os.Stat(path)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func storedVersion(ctx context.Context, db *sql.DB) (version int, err error) {
	err = whileBusy(ctx, func(ctx context.Context) error {
		return db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version)
	})
	return version, err
}

// create makes the database unless another process just has, and returns its version.
func (s *sqliteRecords) create(ctx context.Context, db *sql.DB) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, contentionLimit)
	defer cancel()
	unlock, err := lockFile(ctx, s.path()+".lock")
	if err != nil {
		return 0, err
	}
	defer unlock()
	// SQLite would make the file readable by all, and its side files copy this one's mode.
	// An existing file is never opened here: closing it would drop this process's locks.
	if file, err := os.OpenFile(s.path(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return 0, err
	}
	if version, err := storedVersion(ctx, db); err != nil || version != 0 {
		return version, err
	}
	if err := os.Chmod(s.path(), 0o600); err != nil {
		return 0, err
	}
	return schemaVersion, whileBusy(ctx, func(ctx context.Context) error {
		if _, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
		return transact(ctx, db, func(conn *sql.Conn) error {
			_, err := conn.ExecContext(ctx, createSchema)
			return err
		})
	})
}

// transact runs body as the only writer, and syncs what it wrote.
func transact(ctx context.Context, db *sql.DB, body func(*sql.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Set here to keep them off a start that only reads. The log is kept short
	// because the first process to open the database reads all of it.
	if _, err := conn.ExecContext(ctx, `PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
		PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 1048576; BEGIN IMMEDIATE`); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_, _ = conn.ExecContext(ctx, "ROLLBACK") // fails only if SQLite has rolled back already
		}
	}()
	if err := body(conn); err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, "COMMIT")
	committed = err == nil
	return err
}

// whileBusy repeats attempt while another process holds the database. SQLite's
// own busy handler cannot be cancelled, sleeps up to 100 ms at a time, and is
// skipped in some races. An attempt is never interrupted, so whether it
// committed is always known.
func whileBusy(ctx context.Context, attempt func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for start := time.Now(); ; {
		err := attempt(context.WithoutCancel(ctx))
		if sqliteCode(err) != sqlite3.SQLITE_BUSY || time.Since(start) > contentionLimit {
			return err
		}
		if err := pause(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}

// sqliteCode returns the primary result code in err, or 0.
func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

// explain adds the place, and the fix where there is one.
func (s *sqliteRecords) explain(err error) error {
	if err == nil {
		return nil
	}
	fix := ""
	switch sqliteCode(err) {
	case sqlite3.SQLITE_BUSY:
		fix = "; another mcp-gateway process is holding it: resume or end that process"
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		fix = "; restore it from a backup, or move it away to start without its pins and approvals"
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY:
		fix = "; gateway.state_dir must be a local directory that this user can write"
	}
	return fmt.Errorf("%s: %w%s", s.path(), err, fix)
}

func (s *sqliteRecords) path() string { return filepath.Join(s.dir, databaseFile) }

func (s *sqliteRecords) Lock(ctx context.Context, name string) (func(), error) {
	unlock, err := lockFile(ctx, filepath.Join(s.dir, "locks", fileName(name)))
	if err != nil {
		return nil, fmt.Errorf("lock %q: %w", name, err)
	}
	return unlock, nil
}

func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// fileName gives any text a name that every filesystem accepts.
func fileName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func (s *sqliteRecords) close() error {
	s.stopAll()
	s.bells.close()
	s.opening <- struct{}{}
	defer s.opening.release()
	s.closed = true
	if db := s.db.Swap(nil); db != nil {
		return s.explain(db.Close())
	}
	return nil
}

package login

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// failurePause keeps a busy gateway from hammering a store or an authorization server that is failing.
	failurePause = time.Second
	// maxSavePause ends the attempts to store a renewal, whose pauses double.
	maxSavePause = time.Hour
	// maxScopes bounds what an upstream can add to a record by asking for more.
	maxScopes = 256
)

// session is one transport's copy of a login.
type session struct {
	target   Target
	upstream *url.URL
	binding  string
	vault    vault

	current atomic.Pointer[snapshot]
	setUp   sync.Once
	changes *atomic.Uint64 // counts writes to the stored record
	turn    chan struct{}  // held to use the store, and the field below
	unsaved *unsaved
}

// snapshot is what a request needs, and is never modified.
type snapshot struct {
	record  *record // nil unless there is one for this target
	changes uint64  // the count before record was read
	err     error   // why the last read or renewal failed, if trying again may help
	failed  time.Time
}

// unsaved is a renewal that the store would not take. It is the only copy of the new refresh token.
type unsaved struct {
	record   *record
	replaces string // the access token that is still in the store
}

func (s *snapshot) token() string {
	if s.record == nil {
		return ""
	}
	return s.record.AccessToken
}

func (s *snapshot) pausing() bool { return s.err != nil && time.Since(s.failed) < failurePause }

// due reports whether to renew before the next request. After a failure, a token that still works is used up first.
func (s *session) due(snap *snapshot) bool {
	r := snap.record
	if snap.token() == "" || r.Expiry.IsZero() || r.RefreshToken == "" && !s.target.unattended() {
		return false
	}
	if snap.err != nil {
		return time.Now().After(r.Expiry)
	}
	return time.Now().After(r.RenewAt)
}

func (s *session) start() {
	s.turn = make(chan struct{}, 1)
	changes := new(atomic.Uint64) // apart from s, so that the watch does not keep s alive
	s.changes = changes
	runtime.AddCleanup(s, func(stop func()) { stop() }, s.vault.watch(func() { changes.Add(1) }))
}

// ready reports whether a request can go ahead on snap, from memory.
func (s *session) ready(snap *snapshot) bool {
	if snap == nil {
		return false
	}
	if snap.pausing() {
		return true
	}
	unread := snap.err != nil && snap.record == nil
	return !unread && snap.changes == s.changes.Load() && !s.due(snap)
}

// token returns the token to try, or "". Only ctx makes it fail: the upstream
// is the judge of a doubtful token, and may well need none.
func (s *session) token(ctx context.Context) (string, error) {
	s.setUp.Do(s.start)
	if snap := s.current.Load(); s.ready(snap) {
		return snap.token(), nil
	}
	_ = s.inTurn(ctx, func(ctx context.Context) error {
		if s.ready(s.current.Load()) {
			return nil
		}
		if _, err := s.read(ctx); err != nil || !s.due(s.current.Load()) {
			return err
		}
		return s.renew(ctx, s.current.Load().token(), challenge{})
	})
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return s.current.Load().token(), nil
}

// replace returns a token other than the one that the upstream has just refused with c.
func (s *session) replace(ctx context.Context, refused string, c challenge) (string, error) {
	err := s.inTurn(ctx, func(ctx context.Context) error {
		switch snap := s.current.Load(); {
		case snap.token() != refused && snap.token() != "":
			return nil
		case snap.pausing():
			return snap.err
		}
		return s.renew(ctx, refused, c)
	})
	if err != nil {
		return "", err
	}
	if token := s.current.Load().token(); token != "" {
		return token, nil
	}
	return "", s.target.loginRequired("the login was removed")
}

// inTurn runs work, one at a time. Once begun it runs to its own deadlines even if the
// caller gives up, since a refresh that is dropped halfway loses a rotating token.
func (s *session) inTurn(ctx context.Context, work func(context.Context) error) error {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-s.turn }()
		done <- work(context.Background())
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fail notes an error that may pass, and keeps the tokens.
func (s *session) fail(err error) error {
	var snap snapshot
	if old := s.current.Load(); old != nil {
		snap = *old
	}
	snap.err, snap.failed = err, time.Now()
	s.current.Store(&snap)
	return err
}

// read refreshes the snapshot, and returns the stored record even if it is for another target.
func (s *session) read(ctx context.Context) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	snap := &snapshot{changes: s.changes.Load()}
	stored, err := s.vault.load(ctx)
	if err != nil {
		return nil, s.fail(err)
	}
	if s.unsaved != nil && (stored == nil && s.unsaved.replaces == "" || stored != nil && stored.AccessToken == s.unsaved.replaces) {
		stored = s.unsaved.record
	} else {
		s.unsaved = nil
	}
	if stored != nil && stored.Binding == s.binding {
		snap.record = stored
	}
	s.current.Store(snap)
	return stored, nil
}

// renew replaces the token called spent, unless another process has. C is the zero challenge if it merely ran out.
func (s *session) renew(ctx context.Context, spent string, c challenge) error {
	unlock, err := s.vault.lock(ctx)
	if err != nil {
		return s.fail(err)
	}
	defer unlock()
	stored, err := s.read(ctx)
	if err != nil {
		return err
	}
	snap := s.current.Load()
	if snap.token() != "" && snap.token() != spent && !s.due(snap) {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	var renewed *record
	switch r := snap.record; {
	case s.target.unattended():
		renewed, err = signInUnattended(ctx, newClient(ctx, s.upstream), s.target, s.upstream, c, stored)
	case r == nil && stored != nil:
		return s.target.loginRequired("the upstream's url or oauth settings have changed since the last login")
	case r == nil:
		return s.target.loginRequired("the upstream wants a login (or an API key in its headers)")
	case c.insufficientScope:
		s.noteScopes(ctx, r, c.scopes)
		return s.target.stillRefused(c)
	case r.RefreshToken == "":
		return s.target.loginRequired("the login has ended")
	default:
		renewed, err = r.refresh(ctx, newClient(ctx, s.upstream), s.target)
		if errors.Is(err, invalidGrant) {
			ended := *r // the issuer and the scopes are kept for the next login
			ended.AccessToken, ended.RefreshToken = "", ""
			s.keep(ctx, &ended, stored)
			return s.target.loginRequired("the login has expired or was revoked")
		}
		if _, refused := errors.AsType[refusal](err); refused {
			return s.fail(s.target.loginRequired(err.Error()))
		}
	}
	if err != nil {
		return s.fail(fmt.Errorf("getting a token for %s: %w", s.target.Namespace, err))
	}
	s.keep(ctx, renewed, stored)
	return nil
}

// noteScopes makes the next login ask for wanted too. Configured scopes are a ceiling, and stay as they are.
func (s *session) noteScopes(ctx context.Context, r *record, wanted []string) {
	wider := *r
	wider.Scopes = union(r.Scopes, wanted)
	if len(s.target.settings().Scopes) == 0 && len(wider.Scopes) <= maxScopes && !slices.Equal(wider.Scopes, r.Scopes) {
		s.keep(ctx, &wider, r)
	}
}

// keep puts r in the place of old, which may be nil. The caller holds the lock.
func (s *session) keep(ctx context.Context, r, old *record) {
	s.current.Store(&snapshot{record: r, changes: s.current.Load().changes})
	err := s.vault.save(ctx, r)
	if err != nil {
		time.Sleep(failurePause / 4)
		err = s.vault.save(ctx, r)
	}
	switch {
	case err == nil:
		s.unsaved = nil
	case s.unsaved != nil:
		s.unsaved.record = r
	case old == nil:
		s.unsaved = &unsaved{record: r}
		s.saveLater(failurePause)
	default:
		s.unsaved = &unsaved{r, old.AccessToken}
		s.saveLater(failurePause)
	}
}

// saveLater offers the store an unsaved renewal again. Until it is stored, another process,
// or this one after a restart, would present the spent refresh token and so end the login.
func (s *session) saveLater(pause time.Duration) {
	time.AfterFunc(pause, func() {
		if s.inTurn(context.Background(), s.saveAgain) != nil && pause < maxSavePause {
			s.saveLater(2 * pause)
		}
	})
}

func (s *session) saveAgain(ctx context.Context) error {
	unlock, err := s.vault.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := s.read(ctx); err != nil || s.unsaved == nil { // nil if a login, logout or renewal has overtaken it
		return err
	}
	if err := s.vault.save(ctx, s.unsaved.record); err != nil {
		return err
	}
	s.unsaved = nil
	return nil
}

// Package reload applies a config again whenever its files change.
//
// Start at [Watch]. File events only say when to look: content decides whether
// anything changed, and a slow poll catches what events miss.
package reload

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// Options says what to watch and whom to tell. Apply and Reject are called one at a time, by Watch's goroutine.
type Options struct {
	Source schema.Source
	// Loaded is the config in force. An edit made since it was loaded is applied at once.
	Loaded *schema.Config
	// Apply compiles a config that loaded and puts it in force, or returns why not. Its diagnostics hold no errors.
	Apply func(*schema.Config, schema.Diagnostics) error
	// Reject is told, once for each content, why it is not in force.
	Reject func(error)
	// Force reloads even when nothing changed. It may be nil.
	Force <-chan os.Signal
	Log   *slog.Logger
}

// timing is how patient a watcher is.
type timing struct {
	// settle is how long content must stay the same, so that a save made of several writes counts once.
	settle time.Duration
	// grace is how long a file must stay missing or empty. Editors pass through both states
	// when they save, and a policy without one of its files may allow more.
	grace time.Duration
	// poll catches what raises no event, such as an edit made on another machine's mount.
	poll time.Duration
	// blindPoll replaces poll while some directory cannot be watched.
	blindPoll time.Duration
}

// Watch calls Apply for each settled change in the source's content, until ctx ends.
func Watch(ctx context.Context, options Options) {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	events := &notifier{log: options.Log}
	if len(options.Source.Paths()) > 0 {
		events.open()
		defer events.close()
	}
	watch(ctx, options, events, timing{settle: 15 * time.Millisecond, grace: time.Second, poll: 5 * time.Second, blindPoll: 500 * time.Millisecond})
}

type watcher struct {
	Options
	timing
	events *notifier

	last      *schema.Snapshot // the latest to be applied or rejected
	lastHash  string
	candidate string // the hash of content that is waiting to settle
	forced    bool

	present map[string]bool      // the files that had content at the last look
	gone    map[string]time.Time // since when each of the others has had none
}

func watch(ctx context.Context, options Options, events *notifier, t timing) {
	w := &watcher{Options: options, timing: t, events: events, last: &schema.Snapshot{}, gone: map[string]time.Time{}}
	if options.Loaded != nil && options.Loaded.Origin.Snapshot != nil {
		w.last = options.Loaded.Origin.Snapshot
		w.lastHash, w.present = fingerprint(w.last), withContent(w.last)
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		due := false
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			due = true
		case _, open := <-w.Force:
			if !open {
				w.Force = nil
				continue
			}
			w.forced = true
		case event := <-events.changes:
			if !events.concerns(event) {
				continue
			}
			if _, ok := w.gone[event.Name]; ok {
				w.gone[event.Name] = time.Now() // it may have come and gone between two looks
			}
		case err := <-events.failures:
			w.Log.Debug("file events were lost; reading the config again", "error", err)
		}
		// While content is settling, the next look is already near.
		if due || w.candidate == "" {
			timer.Reset(w.look())
		}
	}
}

// look reads the source, reloads it if it has settled on new content, and returns how long to wait for the next look.
func (w *watcher) look() time.Duration {
	// Watching comes before reading, so that no change falls between the two.
	w.events.follow(w.Source, w.last)
	snapshot := w.last.Reread(w.Source)
	hash, candidate := fingerprint(snapshot), w.candidate
	w.candidate = ""

	// Other files' edits wait too: laying them over the missing file's
	// old content would enforce a policy that nobody ever wrote.
	if wait := w.graceLeft(snapshot); wait > 0 {
		return wait
	}
	if hash != w.lastHash || w.forced {
		if hash != candidate || w.beingWritten(snapshot) {
			w.candidate = hash
			return w.settle
		}
		// A writer may have finished between the read and the check for writers.
		if fingerprint(w.last.Reread(w.Source)) == hash {
			w.reload(snapshot)
		}
		return 0 // the new config may name other files
	}
	w.last = snapshot // the same content, but its links may lead elsewhere
	if w.events.follow(w.Source, snapshot) {
		return 0
	}
	if w.events.blind {
		return w.blindPoll
	}
	return w.poll
}

// fingerprint is a snapshot's hash plus where its links lead, since the gateway guards those files too.
// A ConfigMap's links are left out: they lead to a new ..TIMESTAMP directory at every update.
func fingerprint(snapshot *schema.Snapshot) string {
	parts := []string{snapshot.Hash()}
	for _, file := range snapshot.Files() {
		if file.Target != "" && !strings.HasPrefix(file.Target, filepath.Dir(file.Path)+string(filepath.Separator)+"..") {
			parts = append(parts, file.Target)
		}
	}
	return strings.Join(parts, "\x00")
}

// graceLeft returns how long until every file that vanished or became empty has stayed so for long enough.
func (w *watcher) graceLeft(snapshot *schema.Snapshot) time.Duration {
	now, present := time.Now(), withContent(snapshot)
	for path := range w.present {
		if !present[path] {
			w.gone[path] = now
		}
	}
	w.present = present
	maps.DeleteFunc(w.gone, func(path string, since time.Time) bool { return present[path] || now.Sub(since) >= w.grace })
	var left time.Duration
	for _, since := range w.gone {
		left = max(left, w.grace-now.Sub(since))
	}
	if w.events.blind {
		return min(left, w.blindPoll)
	}
	return left
}

func withContent(snapshot *schema.Snapshot) map[string]bool {
	present := map[string]bool{}
	for _, file := range snapshot.Files() {
		if file.Size() > 0 {
			present[file.Path] = true
		}
	}
	return present
}

// beingWritten reports whether a slow writer is part of the way through a file.
// One that merely keeps the file open holds a reload up for the grace period at most.
func (w *watcher) beingWritten(snapshot *schema.Snapshot) bool {
	return slices.ContainsFunc(snapshot.Files(), func(file schema.File) bool {
		info, err := os.Stat(file.Path)
		return err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()).Abs() < w.grace && openForWriting(file.Path)
	})
}

func (w *watcher) reload(snapshot *schema.Snapshot) {
	config, diags := snapshot.Load()
	w.last, w.lastHash, w.present, w.forced = snapshot, fingerprint(snapshot), withContent(snapshot), false
	err := diags.Err()
	if err == nil {
		err = w.Apply(config, diags)
	}
	if err != nil && w.Reject != nil {
		w.Reject(err)
	}
}

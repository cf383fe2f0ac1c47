package audit

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"
)

// maxBuckets bounds one answer of a [Counter].
const maxBuckets = 10_000

// Bucket counts the calls of one stretch of time by decision, and the results that were flagged.
type Bucket struct {
	Start           time.Time `json:"start"`
	Allow           int       `json:"allow"`
	Deny            int       `json:"deny"`
	RequireApproval int       `json:"require_approval"`
	Flagged         int       `json:"flagged"`
}

// Counter counts decisions over time. It reads each line once, so keep one for as long as
// the answers are wanted. Its method may be called concurrently.
type Counter struct {
	stateDir string

	mu    sync.Mutex
	files map[string]tally
}

// tally is what a file held when it had a size.
type tally struct {
	size    int64
	seconds []second
}

type second struct {
	unix                      int64
	allow, deny, ask, flagged int32
}

// NewCounter returns a Counter for a state directory's log. It reads nothing yet.
func NewCounter(stateDir string) *Counter { return &Counter{stateDir: stateDir} }

// Counts returns consecutive buckets, each a whole number of seconds long, that begin
// at multiples of step and cover the time from since to until.
func (c *Counter) Counts(ctx context.Context, since, until time.Time, step time.Duration) ([]Bucket, error) {
	if step < time.Second || step%time.Second != 0 || !since.Before(until) || until.Sub(since)/step >= maxBuckets {
		return nil, fmt.Errorf("counts need a step of whole seconds, and an end that is after the start by fewer than %d steps", maxBuckets)
	}
	since = since.Truncate(step).UTC()
	var buckets []Bucket
	for start := since; start.Before(until); start = start.Add(step) {
		buckets = append(buckets, Bucket{Start: start})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.update(ctx, since); err != nil {
		return nil, err
	}
	from, width := since.Unix(), int64(step/time.Second)
	for _, t := range c.files {
		for _, s := range t.seconds {
			if i := (s.unix - from) / width; s.unix >= from && i < int64(len(buckets)) {
				b := &buckets[i]
				b.Allow, b.Deny = b.Allow+int(s.allow), b.Deny+int(s.deny)
				b.RequireApproval, b.Flagged = b.RequireApproval+int(s.ask), b.Flagged+int(s.flagged)
			}
		}
	}
	return buckets, nil
}

// update reads what was added to the files that reach since, and forgets those that are gone.
func (c *Counter) update(ctx context.Context, since time.Time) error {
	files, err := listFiles(c.stateDir)
	if err != nil {
		return err
	}
	known := c.files
	c.files = make(map[string]tally, len(files))
	for _, file := range files {
		t := known[file.path]
		if file.size < t.size {
			t = tally{}
		}
		if err == nil && file.size > t.size && !file.end().Before(since) {
			if err = t.read(ctx, file); err != nil {
				continue
			}
		}
		c.files[file.path] = t
	}
	return err
}

func (t *tally) read(ctx context.Context, file segment) error {
	const decisionLead = `call":{"decision":"`
	file.from, t.size = t.size, file.size
	var current stamp
	for line, err := range new(Filter).merge(false).lines(ctx, []segment{file}) {
		if err != nil {
			return err
		}
		var decision []byte
		if hasType(line, TypeCheck) {
			_, decision, _ = bytes.Cut(line, []byte(decisionLead))
		}
		if decision == nil && !isFlagged(line) {
			continue
		}
		const wholeSeconds = len("2006-01-02T15:04:05")
		if at, _ := stampOf(line); string(at[:wholeSeconds]) != string(current[:wholeSeconds]) || len(t.seconds) == 0 {
			current, t.seconds = at, append(t.seconds, second{unix: at.time().Unix()})
		}
		switch s := &t.seconds[len(t.seconds)-1]; {
		case decision == nil:
			s.flagged++
		case bytes.HasPrefix(decision, []byte(Allow)):
			s.allow++
		case bytes.HasPrefix(decision, []byte(RequireApproval)):
			s.ask++
		default:
			s.deny++
		}
	}
	return nil
}

// hasType looks at a line that has a stamp, which its type follows.
func hasType(line []byte, name string) bool {
	rest, ok := bytes.CutPrefix(line[len(linePrefix)+len(stamp{}):], []byte(`","type":"`))
	return ok && len(rest) > len(name) && string(rest[:len(name)]) == name && rest[len(name)] == '"'
}

func isFlagged(line []byte) bool {
	return hasType(line, TypeOutcome) && bytes.Contains(line, []byte(`findings":[`))
}

package store

import (
	"context"
	"fmt"
	"time"
)

// Live holds each principal's rate buckets and history.
type Live interface {
	// History returns what principal has done, for deciding one call.
	History(ctx context.Context, principal string) (History, error)
	// Admit takes a token from every limit's bucket and records name, which is
	// ns:name, in the history; or, if a bucket is empty, does neither. The
	// limits' keys must differ, and the Admission keeps the slice.
	Admit(ctx context.Context, principal, name string, limits []Limit) (Admission, error)
	// Undo returns the tokens and the prior of a call that was refused after
	// all. Call it at most once. It does nothing for a call that was not admitted.
	Undo(ctx context.Context, admission Admission) error
	// Flag records that a result sent to principal was flagged.
	Flag(ctx context.Context, principal string) error
}

// History answers questions about a principal's past. A window of 0 means ever.
type History interface {
	// Prior reports whether a name matching pattern (see schema.Match) was
	// admitted within window. If that may be so but the name is no longer known
	// in full, it reports true, and so does Unsure from then on.
	Prior(pattern string, window time.Duration) bool
	// Flagged reports whether a result was flagged within window.
	Flagged(window time.Duration) bool
	// Unsure reports whether an answer from Prior was a guess. A call must not
	// be allowed on one, since a prior can open a rule as well as close it.
	Unsure() bool
}

// Limit is a token bucket that holds Max tokens and refills in Window. What was
// spent belongs to the Key, and is kept when Max or Window changes.
type Limit struct {
	Key    string
	Max    int
	Window time.Duration
}

// Admission is the outcome of [Live.Admit].
type Admission struct {
	// Admitted is false if a limit refused the call.
	Admitted bool
	// Limit is, of those that refused, the one that takes longest to recover.
	Limit Limit
	// RetryAfter is how long that takes.
	RetryAfter time.Duration

	principal, name string
	limits          []Limit
	at, previous    int64 // the stamps of this use of name and the one before, in the store's own unit
}

const (
	// idleLimit is how long a principal who makes no call is sure to be remembered.
	idleLimit = 30 * 24 * time.Hour
	// tokenSlack absorbs rounding, so that waiting for RetryAfter is always enough.
	tokenSlack = 1e-9
)

func checkLimits(limits []Limit) error {
	for _, limit := range limits {
		if limit.Max <= 0 || limit.Window <= 0 {
			return fmt.Errorf("rate limit %s: max_requests and window must be above zero", limit.Key)
		}
	}
	return nil
}

// Package approval queues the calls that need a person's sign-off. Start at [New].
//
// The pipeline calls [Queue.Ask], may [Queue.Wait], and calls [Queue.Spend] just
// before forwarding. People use [Queue.Pending], [Queue.Approve] and [Queue.Deny],
// from any process that shares the store. Policy comes first: ask only about a
// call that no rule denies.
package approval

import (
	"errors"
	"fmt"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
)

var (
	// ErrNotFound is wrapped when no request has the id.
	ErrNotFound = errors.New("no such approval request")
	// ErrFull is wrapped when a new request would pass one of the queue's bounds.
	ErrFull = errors.New("the approval queue is full")
	// ErrNotUsable is returned by Spend when the approval was used, withdrawn or
	// expired after Ask reported it. Ask again.
	ErrNotUsable = errors.New("the approval can no longer be used")
)

// State is where a request stands.
type State string

// The states of a request.
const (
	Pending State = "pending"
	// Approved is good for one call.
	Approved State = "approved"
	// Granted is good for any number of calls, for a while.
	Granted State = "granted"
	Denied  State = "denied"
	Spent   State = "spent"
	Revoked State = "revoked"
	Expired State = "expired"
)

// Status is a request's state, and the decision that led to it.
type Status struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Expires is when a pending, approved, granted or denied request lapses.
	Expires time.Time `json:"expires"`
	Decided time.Time `json:"decided,omitzero"`
	// By names who decided.
	By string `json:"by,omitzero"`
	// Reason is what that person said.
	Reason string `json:"reason,omitzero"`
}

// Request is a queued call, as a person sees it. Its text comes from models and
// servers: make control characters visible before printing it.
type Request struct {
	Status
	Principal string    `json:"principal"`
	Tool      string    `json:"tool"`
	Created   time.Time `json:"created"`
	Shown
}

// Answer is where a call stands.
type Answer struct {
	Status
	// New is true for the one Ask that queued the request: the time to notify.
	New bool
	// Note says why a presented id did not apply.
	Note string

	principal string
	call      identity
}

// Allowed reports whether the call may go on to Spend.
func (a Answer) Allowed() bool { return a.State == Approved || a.State == Granted }

// Decision is a person's answer.
type Decision struct {
	// By names the person, or the way they were asked.
	By string
	// Reason is passed on to the caller.
	Reason string
	// For makes an approval a grant: the same principal may call the same tool on
	// the subjects shown for this long, whatever the other arguments.
	For time.Duration
}

// StateError refuses a decision on a request that is past it.
type StateError struct{ Status }

func (e *StateError) Error() string { return e.ID + " " + e.State.phrase() }

func (s State) phrase() string {
	switch s {
	case Pending:
		return "is still pending"
	case Spent:
		return "has already been used"
	case Expired:
		return "has expired"
	default:
		return fmt.Sprintf("has already been %s", s)
	}
}

// Queue is the approval queue. It keeps nothing in memory, and is safe for
// concurrent use by any number of processes.
type Queue struct {
	records store.Records
	now     func() time.Time
}

// New returns the queue kept in records. It reads nothing.
func New(records store.Records) *Queue { return &Queue{records: records, now: time.Now} }

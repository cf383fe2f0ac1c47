// Package notify posts approval requests, denials and quarantines to webhooks and Slack.
//
// Start at [New]. [Notifier.Post] only queues; one worker does the posting.
package notify

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// The types of event.
const (
	Approval   = "approval"
	Denial     = "denial"
	Quarantine = "quarantine"
)

// Event is something a person should hear of. The caller has redacted it.
type Event struct {
	Type      string    `json:"event"`
	Time      time.Time `json:"timestamp"`      // default: now
	Tool      string    `json:"tool,omitempty"` // ns:name
	Principal string    `json:"principal,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	// Detail shows the call's arguments or subjects, or a quarantine's findings.
	Detail      string `json:"detail,omitempty"`
	MatchedRule string `json:"matched_rule,omitempty"`
	CallID      string `json:"call_id,omitempty"`
	ApprovalID  string `json:"approval_id,omitempty"`
	ApprovalURL string `json:"approval_url,omitempty"`
	// Command is what a person types to act on the event.
	Command string `json:"command,omitempty"`
}

const (
	// maxQueued bounds the waiting approvals, and apart from them the waiting quarantines.
	maxQueued = 256
	// denialBurst denials are posted one by one. Beyond it they are counted, and posted once in denialEvery.
	denialBurst = 5
	denialEvery = 5 * time.Second

	postTimeout = 5 * time.Second
	// restPeriod is how long a target that timed out is spared all but approvals, so that it cannot delay them.
	restPeriod   = 30 * time.Second
	drainTimeout = 2 * time.Second
)

// Notifier posts events in the background. Its methods may be called concurrently.
type Notifier struct {
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
	wake   chan struct{}

	mu          sync.Mutex
	approvals   []*post
	quarantines []*post
	denials     []*post
	denialDebt  time.Time // when the denials posted so far will have been paid for
	dropped     int
	closed      bool
	done        chan struct{} // nil until the worker starts

	// Only the worker uses these.
	client  *http.Client
	resting map[string]time.Time
}

// post is an event on its way.
type post struct {
	targets []schema.Notification
	event   Event
	count   int // the events it stands for
}

// New returns a Notifier, which starts nothing until it has something to post.
func New(log *slog.Logger) *Notifier {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	n := &Notifier{log: log, wake: make(chan struct{}, 1)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// Wanted reports whether any target takes events of a type, so that a caller can skip building one.
func Wanted(targets []schema.Notification, eventType string) bool {
	return slices.ContainsFunc(targets, func(t schema.Notification) bool { return takes(t, eventType) })
}

func takes(t schema.Notification, eventType string) bool {
	return len(t.Events) == 0 || slices.Contains(t.Events, eventType)
}

// Post queues e for the targets that take its type. It never blocks. targets must not change afterwards.
func (n *Notifier) Post(targets []schema.Notification, e Event) {
	if !Wanted(targets, e.Type) {
		return
	}
	p := &post{targets, e.bounded(), 1}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	queue := &n.quarantines
	switch e.Type {
	case Approval:
		queue = &n.approvals
	case Denial:
		queue = &n.denials
	}
	switch last := len(*queue) - 1; {
	case e.Type == Denial && last >= 0 && (last >= denialBurst-1 || n.denialWait() > 0):
		p.count += (*queue)[last].count
		(*queue)[last] = p
		return
	case len(*queue) >= maxQueued:
		n.dropped++
		return
	}
	*queue = append(*queue, p)
	if n.done == nil {
		n.done = make(chan struct{})
		go n.work()
	}
	n.nudge()
}

func (n *Notifier) nudge() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *Notifier) denialWait() time.Duration {
	return time.Until(n.denialDebt.Add(-(denialBurst - 1) * denialEvery))
}

// take returns the most urgent post. If there is none yet, wait says when there will be, or is 0.
func (n *Notifier) take() (p *post, wait time.Duration, closed bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, queue := range []*[]*post{&n.approvals, &n.quarantines} {
		if len(*queue) > 0 {
			p, *queue = (*queue)[0], (*queue)[1:]
			return p, 0, false
		}
	}
	if len(n.denials) == 0 {
		return nil, 0, n.closed
	}
	if wait = n.denialWait(); wait > 0 && !n.closed {
		return nil, wait, false
	}
	if now := time.Now(); n.denialDebt.Before(now) {
		n.denialDebt = now
	}
	n.denialDebt = n.denialDebt.Add(denialEvery)
	p, n.denials = n.denials[0], n.denials[1:]
	return p, 0, false
}

func (n *Notifier) work() {
	defer close(n.done)
	n.client, n.resting = newClient(), map[string]time.Time{}
	defer n.client.CloseIdleConnections()
	for n.ctx.Err() == nil {
		p, wait, closed := n.take()
		switch {
		case p != nil:
			n.deliver(p)
			n.reportDropped()
		case closed:
			return
		case wait > 0:
			select {
			case <-n.wake:
			case <-time.After(wait):
			}
		default:
			<-n.wake
		}
	}
}

func (n *Notifier) reportDropped() {
	n.mu.Lock()
	dropped := n.dropped
	n.dropped = 0
	n.mu.Unlock()
	if dropped > 0 {
		n.log.Warn("notifications were dropped because their queue was full", "count", dropped)
	}
}

// Close gives what is queued a moment to go out, and stops the worker. It may be repeated.
func (n *Notifier) Close() {
	n.mu.Lock()
	n.closed = true
	done := n.done
	n.mu.Unlock()
	defer n.cancel()
	if done != nil {
		n.nudge()
		defer time.AfterFunc(drainTimeout, n.cancel).Stop()
		<-done
	}
}

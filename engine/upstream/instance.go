package upstream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
)

// Phase is where an upstream stands.
type Phase string

// The phases. An [Instance] reports the last two.
const (
	Idle     Phase = "idle"
	Starting Phase = "starting"
	Ready    Phase = "ready"
	Down     Phase = "down"
)

// Status is an upstream's state at one moment.
type Status struct {
	Phase Phase
	// Conn is set while it is ready. Listing is what it offers through that Conn.
	Conn    *Conn
	Listing *Listing
	// Err says why it is down, Output is the last that it printed, and RetryAt is when it is tried again.
	Err     error
	Output  []string
	RetryAt time.Time
}

var backoff = [...]time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 30 * time.Second, time.Minute}

const (
	// healthyAfter is how long a connection must last for the backoff to start over.
	healthyAfter = 10 * time.Second
	// relistGap keeps a server that announces changes without pause from taking a core.
	relistGap = 50 * time.Millisecond
)

// Instance keeps one server connected. It is safe for concurrent use.
type Instance struct {
	options  Options
	retiring context.Context
	retire   context.CancelFunc
	retryNow chan struct{}

	mu       sync.Mutex
	conn     *Conn
	uris     []string
	logLevel wire.LogLevel
}

// New returns an instance, which does nothing until it is run.
func New(options Options) *Instance {
	i := &Instance{options: options, retryNow: make(chan struct{}, 1)}
	i.retiring, i.retire = context.WithCancel(context.Background())
	return i
}

// Run connects, and reconnects after every failure, until the instance is retired and its
// calls have finished, or until ctx ends. It leaves no process or goroutine behind.
func (i *Instance) Run(ctx context.Context) {
	active, stop := context.WithCancel(i.retiring)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	var closing sync.WaitGroup
	defer closing.Wait()

	revision := i.options.Revision
	for failures := 0; ; failures++ {
		began := time.Now()
		c, listing, err := i.start(active, revision)
		if err == nil {
			revision = listing.Revision
			err = i.serve(active, c, listing)
			c.refuse(err)
			closing.Go(func() {
				select {
				case <-c.drained: // each holder is bounded by its call's timeout
				case <-ctx.Done():
				}
				c.close()
			})
			if time.Since(began) > healthyAfter {
				failures = 0
			}
		} else if revision.Modern() {
			revision = "" // waiting for discovery is no use if an older server has taken its place
		}
		if active.Err() != nil {
			return
		}
		limit := i.options.Limits().ReconnectCap
		wait := min(backoff[min(failures, len(backoff)-1)], limit)
		if failures >= len(backoff) {
			wait = limit
		}
		i.options.Report(Status{Phase: Down, Err: err, Output: c.output.tail(), RetryAt: time.Now().Add(wait)})
		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
		case <-i.retryNow:
		case <-active.Done():
			return
		}
	}
}

func (i *Instance) start(ctx context.Context, expected wire.Revision) (*Conn, *Listing, error) {
	limit := i.options.StartTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was not ready within its start_timeout of %s", limit))
	defer cancel()
	c, err := connect(ctx, &i.options, expected)
	if err != nil {
		return c, nil, err
	}
	i.setWatches(ctx, c, true)
	listing, err := c.list(ctx, Listing{}, listsChanged)
	if err != nil {
		c.close()
	}
	return c, listing, err
}

// serve reports the connection as ready, and again whenever its lists change, until it breaks.
func (i *Instance) serve(ctx context.Context, c *Conn, listing *Listing) error {
	i.setConn(c)
	defer i.setConn(nil)
	for {
		i.options.Report(Status{Phase: Ready, Conn: c, Listing: listing})
		gap := time.Now().Add(relistGap)
		select {
		case <-ctx.Done():
			return errRetired
		case <-c.broken:
			return c.err
		case <-c.changes.wake:
		}
		pause(ctx, time.Until(gap))
		var err error
		if listing, err = i.catchUp(ctx, c, listing); err != nil {
			return err // tools that changed and cannot be read cannot be trusted
		}
	}
}

// catchUp acts on the changes that are due, unless the connection is given up first.
func (i *Instance) catchUp(ctx context.Context, c *Conn, old *Listing) (*Listing, error) {
	ctx, cancel := context.WithTimeout(ctx, i.options.StartTimeout())
	defer cancel()
	go func() {
		select {
		case <-c.broken:
			cancel()
		case <-ctx.Done():
		}
	}()
	what := change(c.changes.due.Swap(0))
	if what&(watchesLost|watchesChanged) != 0 {
		i.setWatches(ctx, c, what&watchesLost != 0)
	}
	listing, err := c.list(ctx, *old, what)
	select {
	case <-c.broken:
		return nil, c.err
	default:
		return listing, err
	}
}

func (i *Instance) setConn(c *Conn) {
	i.mu.Lock()
	i.conn = c
	level, wanted := i.logLevel, len(i.uris) > 0
	i.mu.Unlock()
	if c != nil {
		c.setLogLevel(level, false)
		if wanted {
			c.changes.note(watchesChanged) // they may have been asked for while it started
		}
	}
}

func (i *Instance) setWatches(ctx context.Context, c *Conn, afresh bool) {
	refused, err := c.watch(ctx, i.wantedURIs, afresh)
	for _, refusal := range refused {
		err = cmp.Or(err, refusal)
	}
	if err != nil && ctx.Err() == nil {
		i.options.Log.Warn("changes may go unnoticed: subscribing failed", "error", err)
	}
}

func (i *Instance) wantedURIs() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.uris
}

// Want sets the resources to subscribe to, sorted, and the log level to ask for. Both outlast a reconnection.
// They take effect soon, or by the end of [Instance.Sync].
func (i *Instance) Want(uris []string, level wire.LogLevel) {
	i.mu.Lock()
	changed := !slices.Equal(i.uris, uris)
	i.uris, i.logLevel = uris, level
	c := i.conn
	i.mu.Unlock()
	if c != nil {
		c.setLogLevel(level, false)
		if changed {
			c.changes.note(watchesChanged)
		}
	}
}

// Sync brings the server's subscriptions in line with what is wanted, if it is connected.
func (i *Instance) Sync(ctx context.Context) (Refusals, error) {
	i.mu.Lock()
	c := i.conn
	i.mu.Unlock()
	if c == nil {
		return nil, nil
	}
	return c.watch(ctx, i.wantedURIs, false)
}

// RetryNow cuts short the pause before the next attempt.
func (i *Instance) RetryNow() {
	select {
	case i.retryNow <- struct{}{}:
	default:
	}
}

// Retire lets the calls in flight finish, and then ends Run.
func (i *Instance) Retire() { i.retire() }

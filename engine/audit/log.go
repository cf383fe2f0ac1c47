// Package audit writes and reads the tamper-evident log.
//
// Start at [Open]. Each process writes one chain of JSON lines, in files of its own, so
// writers never wait for each other. Recording is in three steps: callers encode entries
// and queue them; [Log.Flush] chains and writes the queue; and in the background the
// file is synced, its head anchored and old files removed.
//
// [Verify] checks a log, and [Tail], [Feed], [Counter] and [Calls] read it.
package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// flushDelay is how long an entry waits for a Flush before it is written anyway.
	flushDelay = 20 * time.Millisecond
	// retryDelay is the pause between attempts at a log that cannot be written.
	retryDelay = 100 * time.Millisecond
	// maxQueued is where callers start to write the queue themselves or, if that fails, to lose entries.
	maxQueued = 4 << 20
	// maxSpare bounds the buffers that are kept for reuse.
	maxSpare = 512 << 10
	// lossHold is how long Flush goes on failing after a check was lost, so that the call it
	// belonged to is refused even if the disk recovers between its Checks and its Flush.
	lossHold = 2 * time.Second
)

var errClosed = errors.New("the audit log is closed")

// Log records calls and events. Its methods may be called concurrently.
type Log struct {
	config  atomic.Pointer[schema.Audit]
	failure atomic.Pointer[error]
	logger  *slog.Logger

	// mu guards the queue. It is held only to copy bytes, and taken after writeMu.
	mu        sync.Mutex
	queue     queue
	latest    int64 // the last timestamp given out
	lost      int
	holdUntil time.Time
	timer     *time.Timer
	timerSet  bool
	closed    bool

	writeMu sync.Mutex
	writer  writer
	spare   queue

	keeper keeper
}

// queue holds entries that are not yet chained.
type queue struct {
	bodies []byte  // each ends in a newline
	micros []int64 // their timestamps
}

// Open returns a log. It touches no file until there is something to record.
func Open(o Options) *Log {
	l := &Log{logger: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	l.writer = writer{stateDir: o.StateDir, logger: l.logger}
	l.keeper.log, l.keeper.options = l, o
	l.Reconfigure(o.Config)
	return l
}

// Reconfigure applies new settings to the entries that follow.
func (l *Log) Reconfigure(c schema.Audit) { l.config.Store(withDefaults(c)) }

// Checks queues one entry for each check. They stay together in the log.
func (l *Log) Checks(c *Call, checks []Check) {
	if config := l.config.Load(); config.Enabled && len(checks) > 0 {
		e, now := newEncoder(c.Redactor, int(config.MaxArgBytes)), time.Now()
		e.checks(c, checks, now)
		l.enqueue(e, len(checks), now, true)
	}
}

// Outcome queues the entry that ends a call. It does not read c.Args.
func (l *Log) Outcome(c *Call, o Outcome) {
	if config := l.config.Load(); config.Enabled {
		e, now := newEncoder(c.Redactor, int(config.MaxArgBytes)), time.Now()
		e.outcome(c, &o, now)
		l.enqueue(e, 1, now, false)
	}
}

// Event queues an entry that belongs to no call.
func (l *Log) Event(event Event) {
	if config := l.config.Load(); config.Enabled {
		e := newEncoder(event.Redactor, int(config.MaxArgBytes))
		e.event(&event)
		l.enqueue(e, 1, time.Now(), false)
	}
}

func (l *Log) enqueue(e *encoder, entries int, now time.Time, gatesCall bool) {
	defer e.release()
	l.mu.Lock()
	if len(l.queue.bodies) >= maxQueued && l.failure.Load() == nil {
		l.mu.Unlock()
		_ = l.Flush() // a failure is kept in l.failure
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	switch {
	case l.closed:
	case len(l.queue.bodies) >= maxQueued && l.failure.Load() != nil:
		if l.lost += entries; gatesCall {
			l.holdUntil = time.Now().Add(lossHold)
		}
	default:
		l.push(e.out, entries, now)
		l.flushAfter(flushDelay)
	}
}

func (l *Log) push(bodies []byte, entries int, now time.Time) {
	// Callers read the clock before they queue, so they can arrive out of order.
	// A larger step back is the clock's own, and is followed from the start of a batch.
	if micros := now.UnixMicro(); micros > l.latest || l.latest-micros > 1e6 && len(l.queue.micros) == 0 {
		l.latest = micros
	}
	l.queue.bodies = append(l.queue.bodies, bodies...)
	for range entries {
		l.queue.micros = append(l.queue.micros, l.latest)
	}
}

// flushAfter sets the timer unless it is running. The caller holds mu.
func (l *Log) flushAfter(delay time.Duration) {
	if l.timerSet || l.closed {
		return
	}
	if l.timerSet = true; l.timer != nil {
		l.timer.Reset(delay)
		return
	}
	l.timer = time.AfterFunc(delay, func() {
		l.mu.Lock()
		l.timerSet = false
		l.mu.Unlock()
		_ = l.Flush() // a failure is kept in l.failure, and sets the timer again
	})
}

// Flush writes all that is queued. It returns nil only if every entry queued before it, by
// any goroutine, is in the file, where it survives the death of this process.
func (l *Log) Flush() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.writer.closed {
		return l.Err()
	}
	return l.flush()
}

func (l *Log) flush() error {
	l.mu.Lock()
	batch, held := l.queue, l.holdUntil
	l.queue = l.spare
	l.mu.Unlock()

	config := l.config.Load()
	var err error
	if len(batch.micros) > 0 {
		var written int
		written, err = l.writer.write(batch, config)
		if batch = batch.drop(written); written > 0 {
			l.keeper.wake(len(l.writer.rotated) > 0)
		}
	}
	if l.spare = (queue{}); err == nil && cap(batch.bodies) <= maxSpare {
		l.spare = batch
	}
	if err == nil && l.failure.Load() == nil {
		return nil
	}
	if err == nil && time.Now().Before(held) {
		err = errors.New("entries were lost a moment ago")
	}
	return l.settle(batch, config, err)
}

// drop removes the first n entries.
func (q queue) drop(n int) queue {
	if n == len(q.micros) {
		return queue{q.bodies[:0], q.micros[:0]}
	}
	for range n {
		q.bodies = q.bodies[bytes.IndexByte(q.bodies, '\n')+1:]
	}
	return queue{q.bodies, q.micros[n:]}
}

// settle ends a flush that failed or that follows a failure.
func (l *Log) settle(unwritten queue, config *schema.Audit, err error) error {
	l.mu.Lock()
	if len(unwritten.micros) > 0 {
		l.queue = queue{append(unwritten.bodies, l.queue.bodies...), append(unwritten.micros, l.queue.micros...)}
	}
	if err == nil && time.Now().Before(l.holdUntil) { // a loss during the write
		err = errors.New("entries were lost a moment ago")
	}
	if err != nil {
		failure := fmt.Errorf("the audit log cannot be written: %w", err)
		first := l.failure.Swap(&failure) == nil
		if config.Enabled {
			l.flushAfter(retryDelay)
		}
		l.mu.Unlock()
		if first {
			l.logger.Error("calls are refused until the audit log can be written", "error", err)
		}
		return l.Err()
	}
	lost := l.noteLoss()
	l.failure.Store(nil)
	l.mu.Unlock()
	l.logger.Info("the audit log can be written again", "lost_entries", lost)
	return nil
}

// noteLoss queues a gap entry if any were lost. The caller holds mu.
func (l *Log) noteLoss() (lost int) {
	if lost, l.lost = l.lost, 0; lost > 0 {
		var e encoder
		e.event(&Event{Type: TypeGap, Fields: map[string]string{"lost_entries": strconv.Itoa(lost)}})
		l.push(e.out, 1, time.Now())
		l.flushAfter(flushDelay)
	}
	return lost
}

// Err returns why the log cannot be written, or nil. The log keeps trying by itself.
func (l *Log) Err() error {
	if failure := l.failure.Load(); failure != nil && l.config.Load().Enabled {
		return *failure
	}
	return nil
}

// Close writes what is queued, syncs it and anchors the chain as finished. It may be repeated.
func (l *Log) Close() error {
	l.keeper.stop()
	l.writeMu.Lock()
	if l.writer.closed {
		l.writeMu.Unlock()
		return nil
	}
	l.mu.Lock()
	l.noteLoss()
	if l.closed, l.holdUntil = true, (time.Time{}); l.timer != nil {
		l.timer.Stop()
	}
	l.mu.Unlock()
	err := l.flush()
	l.writer.finish()
	l.failure.Store(&errClosed)
	l.writeMu.Unlock()
	return errors.Join(err, l.keeper.last())
}

package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// syncDelay is how soon after a quiet spell an entry is synced and anchored.
	syncDelay = 50 * time.Millisecond
	// syncEvery spaces the rounds out under load.
	syncEvery = time.Second
	// anchorRetry is the pause after the anchors could not be reached.
	anchorRetry = 5 * time.Second
	// anchorTimeout bounds one round's use of the anchors.
	anchorTimeout = 3 * time.Second
)

// keeper does the slow work off the call's path, in rounds: sync, then anchor, then retention.
// An anchor therefore never points at an entry that a power cut could take.
type keeper struct {
	log     *Log
	options Options

	pending atomic.Bool // the timer is set
	timerMu sync.Mutex
	timer   *time.Timer
	next    time.Time // the earliest start of an ordinary round
	stopped bool

	roundMu    sync.Mutex
	unanchored map[string][]byte
	failing    bool
	unswept    int64 // bytes written since retention last ran here
	sweepDue   bool
}

// wake asks for a round, at once if urgent.
func (k *keeper) wake(urgent bool) {
	if k.pending.Load() && !urgent {
		return
	}
	k.timerMu.Lock()
	defer k.timerMu.Unlock()
	if k.stopped {
		return
	}
	delay := max(syncDelay, time.Until(k.next))
	if urgent {
		delay = 0
	}
	if k.pending.Store(true); k.timer == nil {
		k.timer = time.AfterFunc(delay, k.tick)
	} else {
		k.timer.Reset(delay)
	}
}

func (k *keeper) tick() {
	if !k.roundMu.TryLock() {
		k.pending.Store(false)
		k.wake(false)
		return
	}
	defer k.roundMu.Unlock()
	if !k.pause(syncEvery) {
		return
	}
	err := errors.Join(k.secure(), k.sweep())
	if err != nil && !k.failing {
		k.log.logger.Warn("the audit log's upkeep failed, and will be tried again", "error", err)
	}
	if k.failing = err != nil; k.failing {
		k.pause(anchorRetry)
	}
	if k.failing || k.sweepDue {
		k.wake(false)
	}
}

// pause puts off the next ordinary round, and reports whether the keeper still runs.
func (k *keeper) pause(d time.Duration) bool {
	k.timerMu.Lock()
	defer k.timerMu.Unlock()
	k.next = time.Now().Add(d)
	k.pending.Store(false)
	return !k.stopped
}

// stop ends the rounds, and applies retention while its entry can still be recorded.
func (k *keeper) stop() {
	k.timerMu.Lock()
	again := k.stopped
	if k.stopped = true; k.timer != nil {
		k.timer.Stop()
	}
	k.timerMu.Unlock()
	if again {
		return
	}
	_ = k.log.Flush() // Close flushes again, and reports a failure
	k.roundMu.Lock()
	defer k.roundMu.Unlock()
	k.log.writeMu.Lock()
	holdsRotated := len(k.log.writer.rotated) > 0
	k.log.writeMu.Unlock()
	var err error
	if holdsRotated { // retention cannot take them until they are let go
		err = k.secure()
	}
	if err = errors.Join(err, k.sweep()); err != nil {
		k.log.logger.Warn("the audit log's upkeep failed", "error", err)
	}
}

// last syncs and anchors a writer that has finished.
func (k *keeper) last() error {
	k.roundMu.Lock()
	defer k.roundMu.Unlock()
	return k.secure()
}

// secure makes what is written durable, and then anchors it.
func (k *keeper) secure() error {
	w := &k.log.writer
	k.log.writeMu.Lock()
	current, rotated, heads, newFile := w.file, w.rotated, w.finished, w.newFile
	w.rotated, w.finished, w.newFile = nil, nil, false
	if !w.closed && w.head.seq > 0 {
		heads = append(heads, w.sealer.key.signHead(w.head, false))
	}
	k.log.writeMu.Unlock()

	var err error
	for _, f := range rotated {
		defer f.Close() // only once anchored: until then its lock keeps retention from forgetting the chain
		err = errors.Join(err, f.Sync())
		k.sweepDue = true
	}
	if current != nil {
		if syncErr := current.Sync(); !errors.Is(syncErr, os.ErrClosed) { // whoever closed it synced it
			err = errors.Join(err, syncErr)
		}
	}
	if err != nil {
		return fmt.Errorf("syncing the audit log: %w", err)
	}
	if newFile {
		syncPath(Dir(k.options.StateDir))
	}
	if k.unanchored == nil {
		k.unanchored = map[string][]byte{}
	}
	for _, h := range heads {
		k.unanchored[h.chain] = h.data
	}
	return k.anchor()
}

func (k *keeper) anchor() error {
	if k.options.Anchors == nil || len(k.unanchored) == 0 {
		clear(k.unanchored)
		return nil
	}
	prefix, err := k.options.anchorPrefix(true)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), anchorTimeout)
	defer cancel()
	for chain, head := range k.unanchored {
		if err := k.options.Anchors.Put(ctx, prefix+chain, head); err != nil {
			return fmt.Errorf("anchoring the audit log: %w", err)
		}
		delete(k.unanchored, chain)
	}
	return nil
}

package wire

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// ErrBacklog means that a peer has stopped reading and too much is waiting for it.
var ErrBacklog = errors.New("the peer is not reading its input")

// Outbox writes frames to a stream, one a line, without ever making a sender wait for the peer.
//
// What the stream takes at once is written on the sender's own goroutine, which
// spares a small call the wake-up of another thread. The rest is left to a goroutine that ends when it has drained.
type Outbox struct {
	dst     io.Writer
	try     func([]byte) int // writes what fits without waiting
	backlog int

	mu      sync.Mutex
	drained sync.Cond
	// sealed are chunks that go out before queued, and sealedBytes their size. Nothing is added to them.
	sealed      [][]byte
	sealedBytes int
	queued      []byte
	spare       []byte
	writing     bool
	err         error
}

// NewOutbox returns an outbox that refuses frames while more than backlog bytes are waiting.
func NewOutbox(dst io.Writer, backlog int) *Outbox {
	o := &Outbox{dst: dst, try: ImmediateWriter(dst), backlog: backlog}
	o.drained.L = &o.mu
	return o
}

// Send queues f. It is written when batch is flushed, or now if batch is nil.
func (o *Outbox) Send(f *Frame, batch *Batch) error {
	if parts := f.Parts(); parts != nil {
		return o.send(parts[:2], len(parts[2]), func(dst []byte) []byte { return append(dst, parts[2]...) }, nil)
	}
	return o.send(nil, f.Size(), f.AppendTo, batch)
}

// SendLine is Send for a message that is already encoded.
func (o *Outbox) SendLine(line []byte) error {
	return o.send(nil, len(line), func(dst []byte) []byte { return append(dst, line...) }, nil)
}

// send queues the chunks as they are, and then a line's end of about size bytes.
func (o *Outbox) send(chunks [][]byte, size int, encode func([]byte) []byte, batch *Batch) error {
	o.mu.Lock()
	err := o.err
	if err == nil && o.waiting() > o.backlog {
		err = ErrBacklog
	}
	if err == nil {
		for _, chunk := range chunks {
			o.seal()
			o.queued = chunk
		}
		if chunks != nil {
			o.seal()
		}
		o.reserve(size + 1)
		o.queued = append(encode(o.queued), '\n')
	}
	full := o.waiting() > busyBuffer
	o.mu.Unlock()
	if batch == nil || full {
		o.flush()
	} else if !slices.Contains(batch.outboxes, o) {
		batch.outboxes = append(batch.outboxes, o)
	}
	return err
}

func (o *Outbox) waiting() int { return o.sealedBytes + len(o.queued) }

func (o *Outbox) seal() {
	if len(o.queued) > 0 {
		o.sealed, o.sealedBytes, o.queued = append(o.sealed, o.queued), o.sealedBytes+len(o.queued), nil
	}
}

// reserve makes room for size more bytes. A long queue gets another chunk, so that it is not copied under the lock.
func (o *Outbox) reserve(size int) {
	switch need := len(o.queued) + size; {
	case need <= cap(o.queued):
	case need <= busyBuffer:
		o.queued = slices.Grow(o.queued, size)
	case len(o.queued) > busyBuffer:
		o.seal()
		o.queued = borrow(max(size, mediumBuffer))
	default:
		o.queued = append(borrow(need), o.queued...)
	}
}

func (o *Outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing {
		return // whoever is writing takes the queue next
	}
	o.writing = true
	for o.waiting() > 0 {
		chunk := o.swap()
		o.mu.Unlock()
		n := o.try(chunk)
		o.mu.Lock()
		if n < len(chunk) {
			go o.drain(chunk, n)
			return
		}
		o.recycle(chunk)
	}
	o.writing = false
	o.drained.Broadcast()
}

// drain writes chunk from offset on, and then whatever has been queued, waiting as long as the peer needs.
// Closing the stream ends it.
func (o *Outbox) drain(chunk []byte, offset int) {
	for {
		_, err := o.dst.Write(chunk[offset:])
		o.mu.Lock()
		o.recycle(chunk)
		if err != nil {
			o.err, o.sealed, o.sealedBytes, o.queued = err, nil, 0, nil
		}
		if o.waiting() == 0 {
			o.writing = false
			o.drained.Broadcast()
			o.mu.Unlock()
			return
		}
		chunk, offset = o.swap(), 0
		o.drained.Broadcast() // the queue is shorter now, and busy senders may never let the stream fall idle
		o.mu.Unlock()
	}
}

func (o *Outbox) swap() []byte {
	if len(o.sealed) > 0 {
		chunk := o.sealed[0]
		o.sealed[0] = nil
		o.sealed, o.sealedBytes = o.sealed[1:], o.sealedBytes-len(chunk)
		return chunk
	}
	chunk := o.queued
	o.queued, o.spare = o.spare, nil
	return chunk
}

func (o *Outbox) recycle(chunk []byte) {
	if cap(chunk) < mediumBuffer {
		o.spare = chunk[:0]
	} else {
		giveBack(chunk)
	}
}

// Queued returns how many bytes wait behind those that are being written.
func (o *Outbox) Queued() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waiting()
}

// Wait returns once no more than limit bytes are queued, or with a limit of 0
// once everything is written. It ends when the peer reads or the stream is closed.
func (o *Outbox) Wait(limit int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing && (limit == 0 || o.waiting() > limit) {
		o.drained.Wait()
	}
	return o.err
}

// Finish writes what is queued, for at most d. A write that is stuck after that ends when the stream is closed.
func (o *Outbox) Finish(d time.Duration) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		o.flush()
		_ = o.Wait(0)
	}()
	select {
	case <-done:
	case <-time.After(d):
	}
}

// Batch gathers the outboxes that a run of frames was sent to, so that each gets one write.
// It belongs to one goroutine.
type Batch struct{ outboxes []*Outbox }

// Flush writes what was sent with b.
func (b *Batch) Flush() {
	for i, o := range b.outboxes {
		o.flush()
		b.outboxes[i] = nil
	}
	b.outboxes = b.outboxes[:0]
}

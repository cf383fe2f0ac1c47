package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	// stdinBacklog is how much may wait for a server that has stopped reading.
	stdinBacklog = 64 << 20
	// exitGrace is how long the exit status and last words of a server that closed its output are waited for.
	exitGrace = 200 * time.Millisecond
)

// stdio is the transport to a child process.
type stdio struct {
	conn    *Conn
	process *child.Process
	cleanup func()
	outbox  *wire.Outbox
	readers sync.WaitGroup
}

func (c *Conn) openStdio(ctx context.Context) error {
	process, cleanup, err := c.options.Launch(ctx)
	if err != nil {
		return err
	}
	t := &stdio{conn: c, process: process, cleanup: cleanup, outbox: wire.NewOutbox(process.Stdin, stdinBacklog)}
	c.transport = t
	quiet, drained := make(chan struct{}), make(chan struct{})
	t.readers.Go(func() {
		defer close(quiet)
		t.readStderr()
	})
	t.readers.Go(func() {
		t.readStdout()
		close(drained)
		c.end(t.exitReason(quiet))
	})
	t.readers.Go(func() {
		select {
		case <-process.Done():
			process.Stop() // a helper that left its group could keep the pipes open, and so hide the exit
		case <-drained:
		}
	})
	return nil
}

func (t *stdio) readStdout() {
	defer t.process.Stdout.Close()
	var large sync.WaitGroup
	defer large.Wait() // a reply that came before the exit still counts
	room := make(chan struct{}, 2)
	var batch wire.Batch
	lines := wire.NewLineReader(t.process.Stdout, t.conn.options.maxResult)
	for {
		if !lines.Buffered() {
			batch.Flush()
		}
		line, err := lines.Next()
		switch malformed, isMalformed := errors.AsType[*wire.Malformed](err); {
		case isMalformed:
			t.conn.reject(malformed, nil, nil)
		case err != nil:
			batch.Flush()
			return
		case len(line) > wire.LargeFrame:
			batch.Flush()
			room <- struct{}{}
			large.Go(func() {
				t.conn.receive(line, nil, nil)
				<-room
			})
		case len(line) > 0 && lines.Buffered():
			t.conn.receive(line, nil, &batch)
		case len(line) > 0: // nothing follows, so the reply need not wait for its outcome to be recorded
			t.conn.receive(line, nil, nil)
		}
	}
}

func (t *stdio) readStderr() {
	defer t.process.Stderr.Close()
	lines := wire.NewLineReader(t.process.Stderr, func() int { return 8 * maxLogLine })
	for {
		line, err := lines.Next()
		if _, tooLong := errors.AsType[*wire.Malformed](err); tooLong {
			line = []byte("(a line too long to log)")
		} else if err != nil {
			return
		}
		t.conn.output.line("stderr", line)
	}
}

func (t *stdio) exitReason(quiet <-chan struct{}) error {
	grace := time.NewTimer(exitGrace)
	defer grace.Stop()
	select {
	case <-t.process.Done():
	case <-grace.C:
		return errors.New("the process closed its output")
	}
	select {
	case <-quiet:
	case <-grace.C:
	}
	if err := t.process.Err(); err != nil {
		return fmt.Errorf("the process ended: %w", err)
	}
	return errors.New("the process ended")
}

func (t *stdio) send(f *wire.Frame, _ *Call, batch *wire.Batch) *Failure {
	switch err := t.outbox.Send(f, batch); {
	case err == nil:
		return nil
	case errors.Is(err, wire.ErrBacklog):
		return &Failure{Cause: Busy, Err: errors.New("it is not reading its input"), NotRun: true}
	default:
		err = errors.New("the process closed its input")
		t.conn.refuse(err)
		return &Failure{Cause: Lost, Err: err, NotRun: true}
	}
}

func (t *stdio) deliver(_ context.Context, f *wire.Frame) error { return t.outbox.Send(f, nil) }

func (t *stdio) abandon(*Call) bool { return false }

func (t *stdio) close() {
	t.process.Stop()
	t.readers.Wait()
	t.cleanup()
}

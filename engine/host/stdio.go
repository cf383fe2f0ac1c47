package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// hangUpGrace is how long requests get to finish once the host has closed its end.
	hangUpGrace = 3 * time.Second
	// With this much unread by the host, no more requests are read and notifications are dropped.
	pauseBacklog = 8 << 20
	// With this much, results are replaced by an error and questions fail, so that memory stays bounded.
	maxBacklog = 256 << 20
	// maxGathered bounds the requests that are served together, and so how long the first waits for the last.
	maxGathered = 16
)

// ServeStdio serves one host until it closes in or ctx ends. In the second case a read may
// still be waiting on in, and ends when that is closed.
func ServeStdio(ctx context.Context, backend Backend, caller *schema.Caller, in io.Reader, out io.Writer) error {
	in, restoreIn := pollable(in)
	defer restoreIn()
	out, restoreOut := pollable(out)
	defer restoreOut()
	c := &stdioConn{outbox: wire.NewOutbox(out, math.MaxInt)}
	c.sender = sender{endpoint: newEndpoint(backend), caller: caller, peer: new(peer), sessionID: rand.Text()[:12], open: c.open}
	ended := make(chan error, 1)
	go func() {
		err := c.read(in)
		if c.session != nil {
			backend.Leave(c.session)
		}
		ended <- err
	}()

	var err error
	select {
	case <-ctx.Done():
		c.endListening()
	case err = <-ended:
		c.peer.hangUp()
		c.endListening()
		grace, cancel := context.WithTimeout(ctx, hangUpGrace)
		defer cancel()
		select {
		case <-c.peer.whenQuiet():
		case <-grace.Done():
		}
	}
	c.peer.close("the gateway is stopping")
	c.outbox.Finish(time.Second)
	return err
}

type stdioConn struct {
	sender
	outbox *wire.Outbox
}

func (c *stdioConn) endListening() {
	for _, r := range c.peer.requests() {
		if r.Method == wire.Listen {
			listenOutlet{r}.finish(nil, nil)
		}
	}
}

// read does each request's work itself, up to the write to its upstream. Requests that
// arrive together are served together, so that they share one write to each destination.
func (c *stdioConn) read(in io.Reader) error {
	lines := wire.NewLineReader(in, func() int { return int(c.backend.Config().Gateway.MaxRequestBytes) })
	var batch wire.Batch
	var gathered []*Request
	serve := func() {
		if len(gathered) > 0 {
			c.backend.Serve(gathered, &batch)
			clear(gathered)
			gathered = gathered[:0]
		}
		batch.Flush()
	}
	for first := true; ; first = false {
		if !lines.Buffered() || len(gathered) >= maxGathered {
			serve()
			if err := c.outbox.Wait(pauseBacklog); err != nil {
				return nil // the host has gone
			}
		}
		line, err := lines.Next()
		m, isMalformed := errors.AsType[*wire.Malformed](err)
		if err != nil && !isMalformed {
			serve()
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if first {
			line = bytes.TrimPrefix(line, []byte("\uFEFF")) // PowerShell starts a pipe with one
		}
		if line = bytes.TrimSpace(line); m == nil && len(line) == 0 {
			continue
		}
		if len(line) <= wire.LargeFrame {
			line = bytes.Clone(line)
		}
		var f wire.Frame
		if members, isBatch := wire.SplitBatch(line); isBatch {
			gathered = append(gathered, c.receiveBatch(members, c)...)
			continue
		} else if m == nil {
			f, m = wire.Parse(line, wire.Strict)
		}
		if m != nil {
			c.finish(c.malformed(m), &batch)
		} else if r, forBackend := c.receive(&f, c, &batch); forBackend {
			gathered = append(gathered, r)
		} else if f.Method == wire.Initialize && c.session != nil {
			c.session.attach(c) // only now, so that nothing comes before the reply
		}
	}
}

func (c *stdioConn) open(client *Client) *wire.Frame {
	if c.session != nil {
		c.backend.Leave(c.session)
	}
	c.session = newSession(c.backend, c.sessionID, c.caller, client, c.peer)
	c.backend.Join(c.session)
	return nil
}

func (c *stdioConn) push(f *wire.Frame, batch *wire.Batch) bool {
	switch f.Method {
	case wire.Progress, wire.LogMessage, wire.ResourceUpdated, wire.ElicitationComplete:
		if c.outbox.Queued() > pauseBacklog {
			return false
		}
	default:
		if f.IsRequest() && c.outbox.Queued() > maxBacklog {
			return false
		}
	}
	return c.outbox.Send(f, batch) == nil
}

func (c *stdioConn) finish(f *wire.Frame, batch *wire.Batch) {
	if f == nil {
		return
	}
	if f.Size() > 4<<10 && c.outbox.Queued() > maxBacklog {
		id := f.ID
		f = new(wire.Errorf(wire.CodeBusy, "the request ran, but its result was dropped: the host is not reading"))
		f.ID = id
	}
	_ = c.outbox.Send(f, batch) // the reader notices a host that has gone
}

func (c *stdioConn) finishEncoded(replies []byte) { _ = c.outbox.SendLine(replies) }

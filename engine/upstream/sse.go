package upstream

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"vanzik.dev/mcp-gateway/engine/wire"
)

// sse is the HTTP+SSE transport of 2024-11-05: one stream down, and posts to the endpoint that it names.
type sse struct {
	remote
	endpoint string
}

func (c *Conn) openSSE(ctx context.Context) error {
	t := new(sse)
	t.init(c)
	c.transport = t
	named := make(chan []byte, 1)
	_ = t.start(&t.workers, func() { c.end(t.listen(named)) })
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.broken:
		return c.err
	case reference := <-named:
		base, _ := url.Parse(c.options.Config.URL) // it was just requested
		endpoint, err := base.Parse(string(reference))
		if err != nil || endpoint.Scheme != base.Scheme || endpoint.Host != base.Host {
			return errors.New("it named an endpoint on another origin, where its headers must not go")
		}
		t.endpoint = endpoint.String()
		return nil
	}
}

func (t *sse) listen(named chan<- []byte) error {
	response, failure := t.do(t.ctx, http.MethodGet, t.conn.options.Config.URL, nil, nil)
	if failure != nil {
		return failure.Err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusFailure(response.StatusCode).Err
	}
	if !isEventStream(response) {
		return errors.New("it did not answer with an event stream; check its url and transport")
	}
	t.readEvents(wire.NewEventReader(response.Body, t.conn.options.maxResult), nil, func(name string, data []byte) {
		if name == "endpoint" && named != nil {
			named <- data
			named = nil
		}
	})
	return errors.New("its event stream ended")
}

func (t *sse) post(ctx context.Context, body []byte) *Failure {
	response, failure := t.do(ctx, http.MethodPost, t.endpoint, body, nil)
	if failure != nil {
		return failure
	}
	return accepted(response)
}

func (t *sse) send(f *wire.Frame, call *Call, _ *wire.Batch) *Failure {
	if call == nil {
		return t.notice(f)
	}
	body := f.AppendTo(nil)
	return t.startCall(call, func(ctx context.Context, _ func()) *Failure { return t.post(ctx, body) })
}

func (t *sse) deliver(ctx context.Context, f *wire.Frame) error {
	if failure := t.post(ctx, f.AppendTo(nil)); failure != nil {
		return failure
	}
	return nil
}

func (t *sse) abandon(call *Call) bool {
	t.abortCall(call, false)
	return false
}

func (t *sse) close() { t.shutDown() }

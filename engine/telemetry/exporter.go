package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	tracesPath     = "/v1/traces"
	exportAttempts = 4
	firstPause     = 200 * time.Millisecond
	requestTimeout = 10 * time.Second
)

// exporter posts spans to an OTLP/HTTP collector. The SDK calls it for one batch at a time.
type exporter struct {
	endpoint string
	header   http.Header
	client   *http.Client
	log      *slog.Logger
	alive    context.Context
	abandon  context.CancelFunc // ends an export that outlasts Close
	lost     int                // spans since the last success
}

func newExporter(cfg schema.Telemetry, version string, log *slog.Logger) *exporter {
	e := &exporter{
		endpoint: cfg.OTLPEndpoint,
		header:   http.Header{"User-Agent": {"mcp-gateway/" + version}},
		log:      log,
		client: &http.Client{
			Transport:     http.DefaultTransport.(*http.Transport).Clone(),
			Timeout:       requestTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // the headers hold keys
		},
	}
	if u, err := url.Parse(e.endpoint); err == nil && !strings.HasSuffix(u.Path, tracesPath) {
		e.endpoint = u.JoinPath(tracesPath).String()
	}
	for name, value := range cfg.OTLPHeaders {
		e.header.Set(name, value)
	}
	e.header.Set("Content-Type", "application/x-protobuf")
	e.alive, e.abandon = context.WithCancel(context.Background())
	return e
}

// ExportSpans implements sdktrace.SpanExporter. It logs an outage once, and returns no
// error, which the SDK would print for every batch.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if len(spans) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.alive, cancel)()

	if err := e.deliver(ctx, encodeSpans(spans)); err != nil {
		if e.lost == 0 {
			e.log.Warn("spans are being dropped; check telemetry.otlp_endpoint and otlp_headers", "error", err)
		}
		e.lost += len(spans)
	} else if e.lost > 0 {
		e.log.Info("spans are being exported again", "undelivered", e.lost)
		e.lost = 0
	}
	return nil
}

// Shutdown implements sdktrace.SpanExporter.
func (e *exporter) Shutdown(context.Context) error {
	e.client.CloseIdleConnections()
	return nil
}

func (e *exporter) deliver(ctx context.Context, body []byte) error {
	for attempt := 1; ; attempt++ {
		err := e.post(ctx, body)
		busy, retry := errors.AsType[*retryable](err)
		if !retry || attempt == exportAttempts {
			return err
		}
		pause := firstPause << (attempt - 1)
		select {
		case <-time.After(max(busy.after, pause/2+rand.N(pause))):
		case <-ctx.Done():
			return err
		}
	}
}

// retryable is a failure that OTLP says to try again after.
type retryable struct {
	error
	after time.Duration
}

func (e *exporter) post(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint, bytes.NewReader(body))
	if err != nil {
		return errors.New("the endpoint is not a URL")
	}
	req.Header = e.header.Clone()
	resp, err := e.client.Do(req)
	if err != nil {
		return &retryable{error: errors.Unwrap(err)} // without the URL, which may hold a key
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is reused
	if resp.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the collector answered with status %d", resp.StatusCode)
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		return &retryable{err, time.Duration(seconds) * time.Second}
	}
	return err
}

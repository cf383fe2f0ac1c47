package notify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// maxRetryWait is the longest Retry-After that is honoured.
const maxRetryWait = 2 * time.Second

func newClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true},
		// A redirect would take the event and its headers to a place that the config does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// deliver posts to all targets at once, so that a slow one does not hold the event from the others.
func (n *Notifier) deliver(p *post) {
	errs := make([]error, len(p.targets))
	var wg sync.WaitGroup
	for i, target := range p.targets {
		if takes(target, p.event.Type) && (p.event.Type == Approval || time.Now().After(n.resting[address(target)])) {
			wg.Go(func() { errs[i] = n.send(target, p) })
		}
	}
	wg.Wait()
	for i, err := range errs {
		if errors.Is(err, context.DeadlineExceeded) {
			n.resting[address(p.targets[i])] = time.Now().Add(restPeriod)
		}
		if err != nil {
			// A webhook's URL is its credential, so a target is named by its place in the config.
			n.log.Warn("a notification was not delivered", "target", fmt.Sprintf("notifications[%d]", i), "event", p.event.Type, "error", cause(err))
		}
	}
}

func address(t schema.Notification) string { return cmp.Or(t.Slack, t.Webhook) }

// statusError is an answer other than success.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e *statusError) Error() string { return "the server answered HTTP " + strconv.Itoa(e.code) }

// send tries once more if the server says that it is busy.
func (n *Notifier) send(target schema.Notification, p *post) error {
	ctx, cancel := context.WithTimeout(n.ctx, postTimeout)
	defer cancel()
	body := webhookBody(p)
	if target.Slack != "" {
		body = slackBody(p)
	}
	err := n.attempt(ctx, target, body)
	status, ok := errors.AsType[*statusError](err)
	if !ok || status.code != http.StatusTooManyRequests && status.code < 500 || status.retryAfter > maxRetryWait || p.event.Type == Denial {
		return err
	}
	select {
	case <-ctx.Done():
		return err
	case <-time.After(max(status.retryAfter, 200*time.Millisecond)):
		return n.attempt(ctx, target, body)
	}
}

func (n *Notifier) attempt(ctx context.Context, target schema.Notification, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address(target), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "mcp-gateway")
	for name, value := range target.Headers {
		request.Header.Set(name, value)
	}
	response, err := n.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // only so that the connection can be used again
	if response.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
	return &statusError{response.StatusCode, time.Duration(seconds) * time.Second}
}

// cause describes an error in words that hold no part of the URL.
func cause(err error) string {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.Error()
	}
	if system, ok := errors.AsType[*os.SyscallError](err); ok {
		return system.Error()
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host name was not found"
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer within " + postTimeout.String()
	case errors.Is(err, context.Canceled):
		return "the gateway stopped first"
	}
	return "the request failed; check the URL, its headers and the server's certificate"
}

package admin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	defaultPage = 100
	maxPage     = 1000
	// maxBuckets is far more than a chart can draw.
	maxBuckets = 2000
	maxSpan    = 10 * 366 * 24 * time.Hour
)

// logIdentity names a state directory's audit log. Replicas may each have their own or share one,
// and a reader behind a load balancer must know which answers to add up.
type logIdentity struct{ id atomic.Pointer[string] }

func (l *logIdentity) get(ctx context.Context, local store.Records) (string, error) {
	if id := l.id.Load(); id != nil {
		return *id, nil
	}
	var id string
	err := local.Update(ctx, "dashboard", "log", 0, func(old []byte) ([]byte, error) {
		if id = string(old); old != nil {
			return nil, store.ErrUnchanged
		}
		id = strings.ToLower(rand.Text()[:12])
		return []byte(id), nil
	})
	if err == nil {
		l.id.Store(&id)
	}
	return id, err
}

// query hands out a URL's parameters, and keeps the first mistake among them.
type query struct {
	values url.Values
	known  []string
	err    error
}

func newQuery(raw string) *query {
	values, err := url.ParseQuery(raw)
	if err != nil {
		err = badRequestf("the query is malformed: %v", err)
	}
	return &query{values: values, err: err}
}

func (q *query) text(name string) string {
	value := q.values.Get(name)
	q.known = append(q.known, name)
	delete(q.values, name)
	return value
}

func (q *query) require(holds bool, name, expected string) {
	if !holds && q.err == nil {
		q.err = badRequestf("%s must be %s", name, expected)
	}
}

func (q *query) oneOf(name string, choices ...string) string {
	value := strings.ToLower(q.text(name))
	q.require(value == "" || slices.Contains(choices, value), name, strings.Join(choices, " or "))
	return value
}

// moment takes a time, or a duration that counts back from now.
func (q *query) moment(name string, now, otherwise time.Time) time.Time {
	value := q.text(name)
	if value == "" {
		return otherwise
	}
	if ago, err := schema.ParseDuration(value); err == nil && ago >= 0 {
		return now.Add(-ago)
	}
	at, err := time.Parse(time.RFC3339, value)
	q.require(err == nil, name, "a time such as 2027-01-31T09:00:00Z, or a duration ago such as 1h")
	return at
}

// finish refuses a parameter that was not asked for: a misspelt filter must not look like one that matches everything.
func (q *query) finish() error {
	if q.err == nil && len(q.values) > 0 {
		return badRequestf("unknown parameter %.100q; there are %s", slices.Sorted(maps.Keys(q.values))[0], strings.Join(q.known, ", "))
	}
	return q.err
}

type feed struct {
	Log string `json:"log"`
	// Now is from before the log was read, for the since of a reader that polls.
	Now time.Time `json:"now"`
	// Entries are the log's own lines.
	Entries []json.RawMessage `json:"entries"`
	Next    string            `json:"next,omitempty"`
}

func (a *api) feed(r *request) (feed, error) {
	q, reply := newQuery(r.URL.RawQuery), feed{Now: time.Now().UTC(), Entries: []json.RawMessage{}}
	filter := audit.Filter{
		Since: q.moment("since", reply.Now, time.Time{}), Until: q.moment("until", reply.Now, time.Time{}),
		Type: q.text("type"), Tool: q.text("tool"), Principal: q.text("principal"),
		SessionID: q.text("session_id"), CallID: q.text("call_id"), Text: q.text("text"),
		Decision: q.oneOf("decision", "allow", "deny", "require_approval"), Flagged: q.oneOf("flagged", "true", "false") == "true",
	}
	cursor, limit := q.text("cursor"), defaultPage
	if text := q.text("limit"); text != "" {
		limit, _ = strconv.Atoi(text)
		q.require(1 <= limit && limit <= maxPage, "limit", "from 1 to "+strconv.Itoa(maxPage))
	}
	if err := q.finish(); err != nil {
		return reply, err
	}
	found, err := audit.Feed(r.Context(), a.Backend.Config().Gateway.StateDir, filter, cursor, limit)
	if err != nil {
		return reply, err
	}
	for _, entry := range found.Entries {
		reply.Entries = append(reply.Entries, json.RawMessage(entry.Raw))
	}
	reply.Next = found.Next
	reply.Log, err = a.log.get(r.Context(), a.Store.Local)
	return reply, err
}

type counts struct {
	Log     string         `json:"log"`
	Buckets []audit.Bucket `json:"buckets"`
}

func (a *api) counts(r *request) (reply counts, err error) {
	q, now := newQuery(r.URL.RawQuery), time.Now()
	since, until, step := q.moment("since", now, now.Add(-time.Hour)), q.moment("until", now, now), time.Minute
	if text := q.text("step"); text != "" {
		step, _ = schema.ParseDuration(text)
	}
	q.require(step >= time.Second && step%time.Second == 0, "step", "whole seconds, such as 30s or 1h")
	q.require(since.Before(until) && until.Sub(since) <= maxSpan, "since", "before until, by ten years at most")
	q.require(until.Sub(since)/maxBuckets <= step, "step", "long enough for "+strconv.Itoa(maxBuckets)+" to cover the time asked for")
	if err := q.finish(); err != nil {
		return reply, err
	}
	if reply.Buckets, err = a.counter.Counts(r.Context(), since, until, step); err != nil {
		return reply, err
	}
	reply.Log, err = a.log.get(r.Context(), a.Store.Local)
	return reply, err
}

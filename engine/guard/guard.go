// Package guard is both ends of POST /v1/check, through which a central server decides calls.
//
// The server is [Handler]. For the client, start at [New] and [Client.Decide].
// The fail mode applies only while the server cannot be
// reached, is silent or answers 5xx. Whatever else goes wrong denies, a limit of our own included.
package guard

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

// The matched_rule of results that the server did not give.
const (
	RuleAllowed     = "allow:guard"             // the server allowed the call as a whole
	RuleFailOpen    = "allow:guard:unreachable" // fail_mode is allow
	RuleUnreachable = "deny:guard:unreachable"
	RuleRefused     = "deny:guard:refused"       // a status such as 401, or an untrusted certificate
	RuleBadReply    = "deny:guard:invalid_reply" // an unknown decision among them
	RuleLimit       = "deny:guard:limit"         // the call is too large, took too long or was cancelled
	RuleSkipped     = "deny:guard:skipped"       // another check of the call was denied
)

// Keys of a request's meta. Decide adds the last two.
const (
	MetaCallID      = "call_id"
	MetaConnection  = "gateway_connection"
	MetaTraceparent = "traceparent"
	MetaApprovalID  = "approval_id"
	// MetaCallDigest is the same in every check of a call and of its identical retries. A server that
	// binds an approval to it can tell apart calls that differ only in what was redacted.
	MetaCallDigest = "call_digest"
)

const (
	// maxCallBytes bounds the arguments of a call's checks together, since each check repeats them.
	maxCallBytes = 64 << 20
	// checksAtOnce is how many of one call's checks may be under way.
	checksAtOnce = 8
	// timeoutsPerCall times guard.timeout bounds all of a call's checks together.
	timeoutsPerCall = 6
	defaultTimeout  = 5 * time.Second
)

// Options are what a Client needs besides its config.
type Options struct {
	// StateDir holds the fail log, unless the config names another file.
	StateDir string
	// Redactor returns the current redactor, for the fail log. If nil, only built-in formats are redacted.
	Redactor func() *redact.Redactor
	// Logger hears when the server goes and comes back. It may be nil.
	Logger *slog.Logger
}

// Client is safe for concurrent use. It remembers pending approvals, so it should
// outlive a reload that leaves the guard's settings as they were.
type Client struct {
	server    *server
	failMode  schema.FailMode
	failLog   *failLog
	approvals approvals
	log       *slog.Logger
	down      atomic.Bool
}

// New returns a client for cfg, whose URL must be set. It opens nothing until the first call.
func New(cfg schema.Guard, o Options) *Client {
	c := &Client{server: newServer(cfg), failMode: cfg.FailMode, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler))}
	switch cfg.FailMode {
	case schema.FailAllow:
		c.log.Warn("guard.fail_mode is allow: while the central server is unreachable, only local deny rules and built-in protections apply")
	case schema.FailWithAudit:
		c.failLog = &failLog{path: cmp.Or(cfg.FailAuditLog, filepath.Join(o.StateDir, failLogName)), redactor: o.Redactor}
	case schema.FailDeny:
	}
	return c
}

// Close drops idle connections. Calls under way still finish.
func (c *Client) Close() { c.server.transport.CloseIdleConnections() }

// Answer is what was decided about a call.
type Answer struct {
	// Results has one entry for each request, in order. Each decision is one of audit's three,
	// and each text is a single printable line.
	Results []audit.Result
	// Deciding is the first of the strictest results: the one to act on and to show.
	Deciding audit.Result
	// Unreachable says that the fail mode decided at least one check.
	Unreachable bool
}

// Decide has the server decide the checks of one call, which it does not modify. Identity is a digest
// of the caller, the tool and the arguments: an approval that the server asks for is remembered under
// it, and sent with the next such call. PresentedApprovalID is one that the caller named, or "".
//
// The first check goes alone, with the call's other subjects. If the server decides them too, no more are sent.
func (c *Client) Decide(ctx context.Context, identity string, requests []audit.Request, presentedApprovalID string, subjects ...Subject) Answer {
	if len(requests) == 0 {
		return Answer{Deciding: denial(RuleLimit, "the call has no check for the central server to decide")}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeoutsPerCall*c.server.timeout, errCallTooSlow)
	defer cancel()

	requests = c.label(requests, identity, presentedApprovalID)
	results := make([]audit.Result, len(requests))
	outage := c.ask(ctx, requests, subjects, results)
	for i := range results {
		switch {
		case results[i].Decision != "":
		case outage != nil:
			results[i] = c.failResult(outage)
		default:
			results[i] = denial(RuleSkipped, "not sent to the central server, as another check of the call was denied")
		}
	}
	answer := Answer{Results: results, Deciding: strictest(results), Unreachable: outage != nil}
	c.remember(identity, answer)
	if outage != nil {
		c.noteOutage(outage, requests, results)
	}
	return answer
}

// label returns copies of the requests that carry the call's digest and any approval id.
func (c *Client) label(requests []audit.Request, identity, presented string) []audit.Request {
	pending := c.approvals.get(identity)
	if presented != "" && !slices.ContainsFunc(pending, func(p pendingCheck) bool { return p.id == presented }) {
		pending = []pendingCheck{{id: presented}}
	}
	mac := hmac.New(sha256.New, []byte(c.server.key)) // keyed, or a reader of the server's log could test guesses at a secret
	mac.Write([]byte(identity))
	digest := hex.EncodeToString(mac.Sum(nil))

	labelled := slices.Clone(requests)
	for i := range labelled {
		r := &labelled[i]
		r.SchemaVersion, r.Meta = audit.SchemaVersion, make(map[string]string, len(r.Meta)+2)
		maps.Copy(r.Meta, requests[i].Meta)
		if identity != "" {
			r.Meta[MetaCallDigest] = digest
		}
		if r.ApprovalID = cmp.Or(idFor(pending, i), r.ApprovalID); r.ApprovalID != "" {
			r.Meta[MetaApprovalID] = r.ApprovalID
		}
	}
	return labelled
}

// ask fills in results until a check is denied or the server proves unreachable, and then returns why it is.
func (c *Client) ask(ctx context.Context, requests []audit.Request, subjects []Subject, results []audit.Result) error {
	var outage atomic.Pointer[error]
	var settled atomic.Bool
	check := func(i int, whole *WholeCall) *WholeResult {
		reply, err := c.server.check(ctx, &Check{requests[i], whole})
		if results[i] = reply.Result; err != nil {
			outage.Store(&err)
		} else if results[i].Decision != audit.Deny && c.down.CompareAndSwap(true, false) {
			c.log.Info("the central server is reachable again")
		}
		if err != nil || results[i].Decision == audit.Deny {
			settled.Store(true)
		}
		return reply.Call
	}
	if whole := check(0, &WholeCall{subjects}); whole != nil {
		spread(results, whole.Check)
		return nil
	}
	size := 0
	for i := range requests {
		size += len(requests[i].Arguments)
	}
	if size > maxCallBytes && len(requests) > 1 && !settled.Load() {
		results[1] = denial(RuleLimit, fmt.Sprintf("the call's %d checks would send the central server over %d MiB; split it into smaller calls", len(requests), maxCallBytes>>20))
		return nil
	}

	var taken atomic.Int64 // in order, so that no skipped check comes before the denied one
	var workers sync.WaitGroup
	for range min(checksAtOnce, len(requests)-1) {
		workers.Go(func() {
			for !settled.Load() {
				i := int(taken.Add(1))
				if i >= len(requests) {
					return
				}
				check(i, nil)
			}
		})
	}
	workers.Wait()
	if err := outage.Load(); err != nil {
		return *err
	}
	return nil
}

// spread gives each check its share of a whole call's result, which is the first.
func spread(results []audit.Result, deciding int) {
	whole := results[0]
	other := whole
	if whole.Decision == audit.Deny {
		other = denial(RuleSkipped, "the central server denied another check of the call")
	} else if whole.Decision == audit.Allow && whole.ApprovalID == "" {
		other.MatchedRule, other.Reason = RuleAllowed, "the central server allowed the call"
	}
	for i := range results {
		results[i] = other
	}
	if deciding < 0 || deciding >= len(results) {
		deciding = 0
	}
	results[deciding] = whole
}

func (c *Client) failResult(outage error) audit.Result {
	reason := fmt.Sprintf("the central server is unreachable (%v)", outage)
	if c.failMode == schema.FailAllow {
		return audit.Result{SchemaVersion: audit.SchemaVersion, Decision: audit.Allow, MatchedRule: RuleFailOpen, Reason: reason + ", and guard.fail_mode is allow"}
	}
	return denial(RuleUnreachable, reason+"; try again later")
}

// remember keeps the ids that a retry needs. They are dropped only on the server's own word.
func (c *Client) remember(identity string, a Answer) {
	switch a.Deciding.MatchedRule {
	case RuleUnreachable, RuleRefused, RuleBadReply, RuleLimit, RuleFailOpen:
	default:
		c.approvals.set(identity, pendingIn(a))
	}
}

func (c *Client) noteOutage(outage error, requests []audit.Request, results []audit.Result) {
	if c.down.CompareAndSwap(false, true) {
		c.log.Warn("the central server is unreachable", "cause", outage, "fail_mode", cmp.Or(c.failMode, schema.FailDeny))
	}
	if c.failLog == nil {
		return
	}
	if err := c.failLog.record(requests, results); err != nil {
		c.log.Error("a refused call is missing from the fail log", "error", err)
	}
}

func strictest(results []audit.Result) audit.Result {
	return slices.MaxFunc(results, func(a, b audit.Result) int { return Strictness(a) - Strictness(b) })
}

// Strictness orders results by their claim to decide a call.
func Strictness(r audit.Result) int {
	switch {
	case r.Decision == audit.Deny && r.MatchedRule != RuleSkipped:
		return 4
	case r.Decision == audit.Deny:
		return 3
	case r.Decision == audit.RequireApproval:
		return 2
	case r.MatchedRule == RuleFailOpen:
		return 1
	}
	return 0
}

func denial(rule, reason string) audit.Result {
	return audit.Result{SchemaVersion: audit.SchemaVersion, Decision: audit.Deny, MatchedRule: rule, Reason: reason}
}

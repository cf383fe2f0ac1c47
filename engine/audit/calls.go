package audit

import (
	"cmp"
	"context"
	"iter"
	"time"
)

// Recorded is a call as the log has it. A call that was decided again, after
// a wait, is recorded each time, under one ID.
type Recorded struct {
	// Call has no Redactor. Its Start is when it was recorded, and its Args are always an object.
	Call
	Decision string // the strictest of Checks
	Checks   []Check
	// Redacted and Cut name the arguments that are not as they were sent, as in [Request].
	Redacted, Cut []string
	NameAltered   bool
	// Chain tells apart the gateways that share a log.
	Chain string
	// LastFlagged is when a server's text for this principal was last flagged, by any gateway and by this one, or zero.
	LastFlagged, LastFlaggedInChain time.Time
}

// Exact reports whether the name and arguments are those that were sent.
func (r *Recorded) Exact() bool { return len(r.Redacted)+len(r.Cut) == 0 && !r.NameAltered }

// Calls yields the calls recorded from since on, oldest first. An error is the last thing yielded.
func Calls(ctx context.Context, stateDir string, since time.Time, progress Progress) iter.Seq2[*Recorded, error] {
	return func(yield func(*Recorded, error) bool) {
		files, err := listFiles(stateDir)
		if err != nil {
			yield(nil, err)
			return
		}
		m := merge{since: since, meter: newMeter(progress, files)}
		m.matches = func(line []byte) bool {
			return hasType(line, TypeCheck) || isFlagged(line) || hasType(line, TypeFinding)
		}
		type source struct{ chain, principal string }
		flagged := map[source]time.Time{}
		var call *Recorded // a call's checks share a time and a chain, so nothing comes between them
		for line, err := range m.lines(ctx, files) {
			if err != nil {
				yield(nil, err)
				return
			}
			e, meta := decodeEntry(line)
			anywhere, here := source{"", e.Principal}, source{e.Chain, e.Principal}
			if e.Type != TypeCheck {
				flagged[anywhere], flagged[here] = e.Timestamp, e.Timestamp
			}
			if e.Request == nil || e.Result == nil {
				continue
			}
			if e.Call != nil && e.Request.Arguments.IsObject() && valid(e.Request.Arguments) {
				if call != nil && !yield(call, nil) {
					return
				}
				call = firstCheck(&e)
				call.Namespace, call.Name = meta.Get("namespace").Str(), meta.Get("tool_name").Str()
				call.LastFlagged, call.LastFlaggedInChain = flagged[anywhere], flagged[here]
			}
			if call != nil && call.ID == e.CallID && call.Start.Equal(e.Timestamp) {
				q, r := e.Request, e.Result
				call.Checks = append(call.Checks, Check{q.Scope, q.Command, q.Action, q.Path, q.URL, q.Domain, r.Decision, r.Reason, r.MatchedRule, r.ApprovalID, r.ApprovalURL})
			}
		}
		if m.meter.tell(m.meter.total); call != nil {
			yield(call, nil)
		}
	}
}

func firstCheck(e *Entry) *Recorded {
	return &Recorded{
		ID: e.CallID, SessionID: e.SessionID, AgentID: e.AgentID, Principal: e.Principal, Groups: e.Call.Groups,
		ConfigHash: e.ConfigHash, Scope: cmp.Or(e.Call.Scope, e.Request.Scope), ApprovalID: e.Request.ApprovalID,
		Policy: e.Call.Policy, Remote: e.Call.Remote, TraceID: e.TraceID, Args: e.Request.Arguments, Start: e.Timestamp,
		Chain: e.Chain, Decision: e.Call.Decision, Redacted: e.Request.Redacted, Cut: e.Request.Cut, NameAltered: e.Call.NameAltered,
	}
}

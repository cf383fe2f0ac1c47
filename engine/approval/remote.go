package approval

import (
	"context"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
)

// A remote call arrives one check at a time and in any order, and its retry has
// a new id. The checks of the call that asked share one request. Any of those
// checks can then spend the approval, which covers the rest of that retry.
const (
	// remoteWindow is how long after the spend a remote call's other checks are covered.
	remoteWindow = time.Minute
	// maxChecks bounds the checks that a request remembers.
	maxChecks = 256
)

// remoteMark is what is stored of a remote call's id, or "" for a local call.
func remoteMark(remoteID string) string {
	if remoteID == "" {
		return ""
	}
	return digest(remoteID)
}

// spentOn reports whether e was spent, a moment ago, on another check of the same remote call.
func (e *entry) spentOn(remoteID string, now time.Time) bool {
	return e.State == Spent && remoteID != "" && e.Spender == remoteMark(remoteID) && now.Sub(e.SpentAt) < remoteWindow
}

func (e *entry) addCheck(check identity) error {
	if len(e.Checks) >= maxChecks {
		return store.ErrUnchanged
	}
	e.Checks = append(e.Checks, digest(check.Subjects...))
	return nil
}

// join adds a check to the pending request of its remote call.
func (q *Queue) join(ctx context.Context, call *Call, check identity) error {
	return q.update(ctx, ledgerKey(call.Principal), func(l *ledger, now time.Time) error {
		if e, joins := l.match(check, call.RemoteID, now); joins {
			return e.addCheck(check)
		}
		return store.ErrUnchanged
	})
}

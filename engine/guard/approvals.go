package guard

import (
	"container/list"
	"slices"
	"sync"

	"vanzik.dev/mcp-gateway/engine/audit"
)

const (
	// maxRemembered bounds the calls that await approval. The oldest is forgotten, and its retry asks anew.
	maxRemembered = 1024
	// maxPendingChecks bounds the ids of one call.
	maxPendingChecks = 64
)

// pendingCheck is an approval that the server wants for a call's nth check.
type pendingCheck struct {
	nth int
	id  string
}

// pendingIn returns the ids that a retry should carry. `serve` gives all of a call's checks one id,
// but another server may give each its own.
func pendingIn(a Answer) []pendingCheck {
	if a.Deciding.Decision != audit.RequireApproval {
		return nil
	}
	var pending []pendingCheck
	for nth, r := range a.Results {
		if r.Decision == audit.RequireApproval && r.ApprovalID != "" && r.ApprovalID != idFor(pending, nth) && len(pending) < maxPendingChecks {
			pending = append(pending, pendingCheck{nth, r.ApprovalID})
		}
	}
	return pending
}

// idFor returns the nth check's own id, or else the call's first.
func idFor(pending []pendingCheck, nth int) string {
	if len(pending) == 0 {
		return ""
	}
	return pending[max(0, slices.IndexFunc(pending, func(p pendingCheck) bool { return p.nth == nth }))].id
}

// approvals remembers pending ids by the identity of their call. The zero value is empty.
type approvals struct {
	mu         sync.Mutex
	byIdentity map[string]*list.Element
	oldest     list.List // of awaiting
}

type awaiting struct {
	identity string
	pending  []pendingCheck
}

func (a *approvals) get(identity string) []pendingCheck {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e := a.byIdentity[identity]; e != nil {
		return e.Value.(awaiting).pending
	}
	return nil
}

// set forgets identity if nothing is pending. An empty identity could be any call's, and is never kept.
func (a *approvals) set(identity string, pending []pendingCheck) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.remove(a.byIdentity[identity])
	if len(pending) == 0 || identity == "" {
		return
	}
	if a.byIdentity == nil {
		a.byIdentity = map[string]*list.Element{}
	}
	a.byIdentity[identity] = a.oldest.PushBack(awaiting{identity, pending})
	if a.oldest.Len() > maxRemembered {
		a.remove(a.oldest.Front())
	}
}

func (a *approvals) remove(e *list.Element) {
	if e != nil {
		delete(a.byIdentity, a.oldest.Remove(e).(awaiting).identity)
	}
}

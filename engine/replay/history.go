package replay

import (
	"context"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/store"
)

// history is what prior and flagged would have seen: the gateway's own store in memory, run on the log's clock.
// That store cannot fail.
type history struct {
	live store.Live
	now  time.Time
	// shared is true with Redis. Without it, a gateway knows only of its own calls.
	shared bool
}

func newHistory(shared bool) *history {
	h := &history{shared: shared}
	h.live = store.NewMemoryAt(func() time.Time { return h.now })
	return h
}

func (h *history) owner(call *audit.Recorded) (key string, flagged time.Time) {
	if h.shared {
		return call.Principal, call.LastFlagged
	}
	return call.Chain + call.Principal, call.LastFlaggedInChain
}

// before returns the past as a call found it. A nil history has none.
func (h *history) before(ctx context.Context, call *audit.Recorded) policy.History {
	if h == nil {
		return nil
	}
	owner, flagged := h.owner(call)
	if !flagged.IsZero() {
		h.now = flagged
		_ = h.live.Flag(ctx, owner)
	}
	h.now = call.Start
	past, _ := h.live.History(ctx, owner)
	return past
}

func (h *history) add(ctx context.Context, call *audit.Recorded, name string) {
	owner, _ := h.owner(call)
	_, _ = h.live.Admit(ctx, owner, name, nil)
}

package approval

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
)

// Receipt lets whoever spent an approval restore it. The zero Receipt restores nothing.
type Receipt struct{ principal, id, spender string }

// Spend uses up an Allowed answer. Of any number of callers, in any processes,
// one succeeds and the rest get ErrNotUsable. A grant is only checked to be
// still in force. On any error the call must not be forwarded.
//
// For one check of a remote call, it succeeds again for the other checks with the
// same Call.RemoteID, and for no others. Only the first gets a Receipt that
// restores. An empty id shares with nothing.
func (q *Queue) Spend(ctx context.Context, answer Answer, remoteID string) (Receipt, error) {
	if !answer.Allowed() {
		return Receipt{}, ErrNotUsable
	}
	spender := cmp.Or(remoteMark(remoteID), rand.Text())
	var receipt Receipt
	err := q.update(ctx, ledgerKey(answer.principal), func(l *ledger, now time.Time) error {
		receipt = Receipt{}
		switch e := l.find(answer.ID); {
		case e == nil:
		case e.stateAt(now) == Granted, e.spentOn(remoteID, now):
			return store.ErrUnchanged
		case e.stateAt(now) == Approved:
			e.State, e.Spender, e.SpentAt = Spent, spender, now
			receipt = Receipt{answer.principal, e.ID, spender}
			return nil
		}
		return ErrNotUsable
	})
	if err != nil {
		return Receipt{}, err
	}
	return receipt, nil
}

// Restore undoes a Spend whose call was certainly not forwarded. The approval
// keeps its expiry. It works even if ctx has ended, that being the usual reason.
func (q *Queue) Restore(ctx context.Context, receipt Receipt) error {
	if receipt.id == "" {
		return nil
	}
	return q.update(context.WithoutCancel(ctx), ledgerKey(receipt.principal), func(l *ledger, _ time.Time) error {
		e := l.find(receipt.id)
		if e == nil || e.State != Spent || e.Spender != receipt.spender {
			return store.ErrUnchanged
		}
		e.State, e.Spender, e.SpentAt = Approved, "", time.Time{}
		return nil
	})
}

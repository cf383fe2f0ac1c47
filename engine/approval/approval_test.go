package approval

import (
	"errors"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

func TestApprovalIsSpentOnce(t *testing.T) {
	st, _ := store.Open(t.TempDir(), schema.Store{})
	defer st.Close()
	q, ctx := New(st.Records), t.Context()
	call := Call{Principal: "p", Tool: "a:b", Args: rawjson.Value(`{"a":1}`)}
	a, err := q.Ask(ctx, schema.Approvals{}, call)
	if err != nil {
		t.Fatal(err)
	}
	if _, err = q.Approve(ctx, a.ID, Decision{}); err != nil {
		t.Fatal(err)
	}
	a, _ = q.Ask(ctx, schema.Approvals{}, call)
	if _, err = q.Spend(ctx, a); err != nil {
		t.Fatal(err)
	}
	if _, err = q.Spend(ctx, a); !errors.Is(err, ErrNotUsable) {
		t.Fatal(err)
	}
}

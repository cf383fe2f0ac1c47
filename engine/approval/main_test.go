package approval

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"vanzik.dev/mcp-gateway/engine/store"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
	"vanzik.dev/mcp-gateway/schema"
)

// raced is how many calls the processes compete over.
const raced = 20

func TestMain(m *testing.M) {
	ctx := context.Background()
	Main(m, map[string]func(*store.Store){
		"ask": func(st *store.Store) {
			for i := range raced {
				if answer := Must(New(st.Records).Ask(ctx, schema.Approvals{}, numbered(i))); answer.New {
					fmt.Println(answer.ID)
				}
			}
		},
		"spend": func(st *store.Store) {
			q := New(st.Records)
			for i := range raced {
				answer := Must(q.Ask(ctx, schema.Approvals{}, numbered(i)))
				if _, err := q.Spend(ctx, answer, ""); err == nil {
					fmt.Println(answer.ID)
				} else if !errors.Is(err, ErrNotUsable) {
					panic(err)
				}
			}
		},
	})
}

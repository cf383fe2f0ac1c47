package audit

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// Anchors keeps the head of each chain outside the log. It is never used on a call's path.
type Anchors interface {
	Put(ctx context.Context, chain string, head []byte) error
	List(ctx context.Context) (map[string][]byte, error)
	Delete(ctx context.Context, chain string) error
}

// InStore returns the Anchors that are kept in a store's records.
func InStore(records store.Records) Anchors { return storeAnchors{records} }

type storeAnchors struct{ records store.Records }

const anchorKind = "audit_head"

func (a storeAnchors) Put(ctx context.Context, chain string, head []byte) error {
	return a.records.Put(ctx, anchorKind, chain, head, 0)
}

func (a storeAnchors) List(ctx context.Context) (map[string][]byte, error) {
	return a.records.List(ctx, anchorKind)
}

func (a storeAnchors) Delete(ctx context.Context, chain string) error {
	return a.records.Delete(ctx, anchorKind, chain)
}

// Options say where a log is, for writing it and for verifying it.
type Options struct {
	StateDir string
	Config   schema.Audit
	// Anchors may be nil, and then a cut tail or a deleted chain goes unnoticed.
	Anchors Anchors
	// SharedAnchors says that other state directories use the same Anchors, as replicas do with
	// Redis. Otherwise every head in them must be accounted for, whichever key made it.
	SharedAnchors bool
	Log           *slog.Logger
}

const defaultMaxArgBytes = 2 << 10

func withDefaults(c schema.Audit) *schema.Audit {
	c.MaxBytes = cmp.Or(c.MaxBytes, 1<<30)
	// Only closed files can be removed, so one must be well under the bound on all.
	c.RotateBytes = min(cmp.Or(c.RotateBytes, 64<<20), c.MaxBytes/2)
	c.Retention = cmp.Or(c.Retention, 90*24*time.Hour)
	c.MaxArgBytes = min(cmp.Or(c.MaxArgBytes, defaultMaxArgBytes), 1<<30)
	return &c
}

// Dir returns the directory that holds a state directory's log.
func Dir(stateDir string) string { return filepath.Join(stateDir, "audit") }

func keyPath(stateDir string, c *schema.Audit) string {
	return cmp.Or(c.KeyFile, filepath.Join(stateDir, "audit.key"))
}

package engine

import (
	"context"

	"vanzik.dev/mcp-gateway/engine/pins"
)

// ApprovePins trusts exactly the fingerprints of one upstream's changes on a person's behalf, and records that.
func (s *State) ApprovePins(ctx context.Context, table *Table, by string, changes ...pins.Change) error {
	if err := s.Pins.Approve(ctx, table.Config.Pins, changes...); err != nil {
		return err
	}
	for _, change := range changes {
		s.Event(table, "pin", "", map[string]string{"status": "approved", "tool": change.Tool, "fingerprint": change.Fingerprint, "by": by})
	}
	return s.Audit.Flush()
}

package pins

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

// Diff returns Change.Diff for the latest change of each tool in a selection:
// "", a namespace or ns:name. It is empty if nothing has changed.
func (b *Book) Diff(ctx context.Context, cfg schema.Pins, only string) (string, error) {
	changes, err := b.Changes(ctx, cfg, only)
	var diffs []string
	for _, change := range changes {
		if change.Latest {
			diffs = append(diffs, change.Diff())
		}
	}
	return strings.Join(diffs, "\n"), err
}

// Diff shows every value that differs, in full, under its path. It is safe to
// print: whatever a terminal would act on or hide is escaped.
func (c Change) Diff() string {
	var d differ
	fmt.Fprintf(&d, "%s\n", redact.Visible(c.Tool))
	if c.Pinned != "" {
		fmt.Fprintf(&d, "  pinned  %s\n", redact.Visible(c.Pinned))
	}
	fmt.Fprintf(&d, "  offered %s\n", redact.Visible(c.Fingerprint))
	if c.Old == nil {
		d.WriteString("  the pinned definition was never seen here, so this is the whole of the new one\n")
		c.Old = rawjson.Value("{}")
	}
	d.compare("", c.Old, c.New)
	return d.String()
}

type differ struct{ strings.Builder }

// maxPathBytes stops a long key from being repeated above each value under it.
const maxPathBytes = 200

func (d *differ) compare(path string, before, after rawjson.Value) {
	if bytes.Equal(before, after) {
		return
	}
	if len(path) < maxPathBytes && before.IsObject() && after.IsObject() && d.compareMembers(path, before, after) {
		return
	}
	fmt.Fprintf(d, "  @ %s\n", cmp.Or(redact.Visible(strings.TrimPrefix(path, ".")), "the whole definition"))
	if before != nil {
		fmt.Fprintf(d, "  - %s\n", redact.Visible(string(before)))
	}
	if after != nil {
		fmt.Fprintf(d, "  + %s\n", redact.Visible(string(after)))
	}
}

// compareMembers does nothing and returns false if a key is repeated, which would hide a value.
func (d *differ) compareMembers(path string, before, after rawjson.Value) bool {
	pairs := map[string][2]rawjson.Value{}
	for side, object := range []rawjson.Value{before, after} {
		for key, value := range object.Members() {
			pair := pairs[string(key)]
			if pair[side] != nil {
				return false
			}
			pair[side] = value
			pairs[string(key)] = pair
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		step := key
		if key == "" || strings.ContainsAny(key, `. "\`) {
			step = strconv.Quote(key)
		}
		d.compare(path+"."+step, pairs[key][0], pairs[key][1])
	}
	return true
}

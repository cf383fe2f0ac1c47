// Package pins remembers the tool definitions that were trusted, and notices
// when they change. Start at [New].
//
// A gateway calls [Book.Observe] with each list an upstream gives, and
// [Book.Check] when [Book.Watch] fires or the config changes. People use
// [Book.Changes], [Book.Diff] and [Book.Approve], from any process that shares the store.
package pins

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// Tool is a definition as its upstream gave it.
type Tool struct {
	// Name is the upstream's own name for it, without the namespace.
	Name string
	// Fingerprint is what [Fingerprint] returned for Definition, before any redaction.
	Fingerprint string
	// Definition is not needed by Check.
	Definition rawjson.Value
}

// Status is how a definition compares with its pins.
type Status string

// The statuses.
const (
	Pinned  Status = "pinned"
	Changed Status = "changed"
	// Unpinned is a tool that was never observed, or any tool while pins are off.
	Unpinned Status = "unpinned"
)

// Verdict is the outcome for one Tool.
type Verdict struct {
	Status Status
	// Quarantined is true if the mode is enforce and the status is not Pinned.
	Quarantined bool
	// New is true for the one Observe, among all processes, that recorded this
	// pin or change: the time to audit and notify.
	New bool
}

// Book holds every upstream's pins, by namespace. It keeps nothing in memory,
// and is safe for concurrent use by any number of processes.
type Book struct {
	records store.Records
	now     func() time.Time
}

// New returns the book kept in records. It reads nothing.
func New(records store.Records) *Book { return &Book{records: records, now: time.Now} }

// Observe pins the tools that are seen for the first time, records those that
// have changed, and returns a verdict for each, in order. It costs one read, and
// one write if anything is new. In cfg, Mode is this upstream's own and Tools
// is pins.tools. After an error, serve none of the tools if the mode is enforce.
func (b *Book) Observe(ctx context.Context, cfg schema.Pins, namespace string, tools []Tool) ([]Verdict, error) {
	if cfg.Mode == schema.PinsOff {
		return b.Check(ctx, cfg, namespace, tools)
	}
	verdicts := make([]Verdict, len(tools))
	err := b.records.Update(ctx, recordKind, namespace, 0, func(old []byte) ([]byte, error) {
		r, err := decode(namespace, old)
		if err != nil {
			return nil, err
		}
		dirty, now := false, b.now().Unix()
		for i, seen := range tools {
			status, changed, added := r.observe(cfg, namespace, seen, now)
			if added {
				if err := r.keep(namespace, seen); err != nil {
					return nil, err
				}
			}
			verdicts[i], dirty = verdict(cfg, status), dirty || changed
			verdicts[i].New = added || changed && status == Changed
		}
		if !dirty {
			return nil, store.ErrUnchanged
		}
		return r.encode(namespace)
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

// observe notes one definition, and reports whether the record changed and whether it gained a variant.
func (r *record) observe(cfg schema.Pins, namespace string, seen Tool, now int64) (status Status, changed, added bool) {
	status = r.status(cfg, namespace, seen)
	t := r.Tools[validName(seen.Name)]
	if t == nil {
		t = &tool{}
		r.Tools[validName(seen.Name)] = t
	}
	latest := ""
	if status == Changed {
		latest = seen.Fingerprint
		if added = indexOf(t.Unapproved, latest) < 0; added {
			t.Unapproved = appendBounded(t.Unapproved, variant{latest, now}, maxUnapproved)
		}
	} else {
		// One that a drop-in pins is stored too: for diffs, and so that removing the drop-in does not reopen first sight.
		status, added = Pinned, indexOf(t.Approved, seen.Fingerprint) < 0
		if added {
			t.approve(variant{seen.Fingerprint, now})
		}
	}
	changed, t.Latest = added || t.Latest != latest, latest
	return status, changed, added
}

// AddVariants trusts further definitions of tools, as part of their first sight. It passes over tools that have no pin.
func (b *Book) AddVariants(ctx context.Context, namespace string, tools []Tool) error {
	return b.records.Update(ctx, recordKind, namespace, 0, func(old []byte) ([]byte, error) {
		r, err := decode(namespace, old)
		if err != nil {
			return nil, err
		}
		for _, seen := range tools {
			if t := r.Tools[validName(seen.Name)]; t != nil {
				if err := r.keep(namespace, seen); err != nil {
					return nil, err
				}
				t.approve(variant{seen.Fingerprint, b.now().Unix()})
			}
		}
		return r.encode(namespace)
	})
}

// keep stores a definition, for diffs.
func (r *record) keep(namespace string, seen Tool) (err error) {
	if r.allDefinitions()[seen.Fingerprint], err = canonical(seen.Definition); err != nil {
		return fmt.Errorf("pinning %q of %s: %w", seen.Name, namespace, err)
	}
	return nil
}

// validName is a name as JSON can store it. Without this, one that is not UTF-8 would be new every time.
func validName(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

// Check is Observe without recording anything: for a saved catalogue, and for
// judging the same tools again after an approval or a reload.
func (b *Book) Check(ctx context.Context, cfg schema.Pins, namespace string, tools []Tool) ([]Verdict, error) {
	if cfg.Mode == schema.PinsOff {
		return slices.Repeat([]Verdict{{Status: Unpinned}}, len(tools)), nil
	}
	r, err := b.read(ctx, namespace)
	if err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(tools))
	for i, seen := range tools {
		verdicts[i] = verdict(cfg, r.status(cfg, namespace, seen))
	}
	return verdicts, nil
}

func (b *Book) read(ctx context.Context, namespace string) (*record, error) {
	data, err := b.records.Get(ctx, recordKind, namespace)
	if err != nil {
		return nil, err
	}
	return decode(namespace, data)
}

func (r *record) status(cfg schema.Pins, namespace string, seen Tool) Status {
	fingerprints, named := configured(cfg.Tools, namespace, seen.Name)
	switch t := r.Tools[validName(seen.Name)]; {
	case named && slices.Contains(fingerprints, seen.Fingerprint):
		return Pinned
	case named:
		return Changed
	case t == nil:
		return Unpinned
	case indexOf(t.Approved, seen.Fingerprint) >= 0:
		return Pinned
	}
	return Changed
}

func verdict(cfg schema.Pins, status Status) Verdict {
	return Verdict{Status: status, Quarantined: status != Pinned && cfg.Mode != schema.PinsWarn}
}

// Watch calls changed soon after any process writes an upstream's pins; "" means
// that any may have changed. Answer with Check, not Observe, or two gateways that
// see different definitions would wake each other for ever. Changed should be brief.
func (b *Book) Watch(changed func(namespace string)) (stop func()) {
	return b.records.Watch(recordKind, changed)
}

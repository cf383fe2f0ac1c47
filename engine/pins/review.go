package pins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// ErrNoChange is wrapped when Approve is given a fingerprint that is not on record for the tool.
var ErrNoChange = errors.New("no such change")

// Pin is what is trusted of one tool.
type Pin struct {
	// Tool is ns:name. It comes from a server: make control characters visible before printing it.
	Tool string `json:"name"`
	// Fingerprints are the approved variants, oldest first.
	Fingerprints []string `json:"fingerprints"`
	// Configured is true if they come from a drop-in.
	Configured bool `json:"configured"`
	// Since is when the newest stored variant was pinned.
	Since time.Time `json:"since,omitzero"`
	// Changed is true if the definition observed last is none of them.
	Changed bool `json:"changed"`
}

// Change is a definition that awaits approval.
type Change struct {
	// Tool is ns:name.
	Tool        string    `json:"name"`
	Fingerprint string    `json:"fingerprint"`
	Seen        time.Time `json:"seen"`
	// Latest is true if this is the definition observed last. The others were
	// since replaced, or are what another principal or host is offered: approve
	// those only when a person names the fingerprint.
	Latest bool `json:"latest"`
	// Configured is true if a drop-in pins the tool, so that only editing it can approve this.
	Configured bool `json:"configured"`
	// Pinned is the newest approved fingerprint.
	Pinned string `json:"pinned,omitzero"`
	// Old and New are canonical definitions. Old is nil if the pinned one was never seen here.
	Old rawjson.Value `json:"old"`
	New rawjson.Value `json:"new"`
}

// selection is "", a namespace or ns:name.
type selection string

func (s selection) includes(tool string) bool {
	return s == "" || tool == string(s) || !strings.Contains(string(s), ":") && strings.HasPrefix(tool, string(s)+":")
}

// each visits the stored tools in a selection.
func (b *Book) each(ctx context.Context, only selection, visit func(r *record, namespace, name string)) (err error) {
	all := map[string][]byte{}
	if namespace, _, _ := strings.Cut(string(only), ":"); namespace != "" {
		all[namespace], err = b.records.Get(ctx, recordKind, namespace)
	} else {
		all, err = b.records.List(ctx, recordKind)
	}
	if err != nil {
		return err
	}
	for namespace, data := range all {
		r, err := decode(namespace, data)
		if err != nil {
			return err
		}
		for name := range r.Tools {
			if only.includes(namespace + ":" + name) {
				visit(r, namespace, name)
			}
		}
	}
	return nil
}

// trusted returns the fingerprints in force for a tool, and whether a drop-in gives them.
func (t *tool) trusted(cfg schema.Pins, namespace, name string) (fingerprints []string, named bool) {
	if fingerprints, named = configured(cfg.Tools, namespace, name); !named {
		for _, v := range t.Approved {
			fingerprints = append(fingerprints, v.Fingerprint)
		}
	}
	return fingerprints, named
}

// List returns the pins in force, sorted. Only is "", a namespace or ns:name.
func (b *Book) List(ctx context.Context, cfg schema.Pins, only string) ([]Pin, error) {
	byTool := map[string]Pin{}
	for full := range cfg.Tools {
		if namespace, name, _ := strings.Cut(full, ":"); selection(only).includes(full) {
			fingerprints, _ := configured(cfg.Tools, namespace, name)
			byTool[full] = Pin{Tool: full, Fingerprints: fingerprints, Configured: true}
		}
	}
	err := b.each(ctx, selection(only), func(r *record, namespace, name string) {
		t, pin := r.Tools[name], Pin{Tool: namespace + ":" + name}
		pin.Fingerprints, pin.Configured = t.trusted(cfg, namespace, name)
		pin.Changed = t.Latest != "" && !slices.Contains(pin.Fingerprints, t.Latest)
		if n := len(t.Approved); n > 0 {
			pin.Since = t.Approved[n-1].time()
		}
		byTool[pin.Tool] = pin
	})
	if err != nil {
		return nil, err
	}
	list := slices.AppendSeq(make([]Pin, 0, len(byTool)), maps.Values(byTool))
	slices.SortFunc(list, func(a, b Pin) int { return cmp.Compare(a.Tool, b.Tool) })
	return list, nil
}

// Changes returns the unapproved definitions, by tool and then oldest first.
// Only is "", a namespace or ns:name.
func (b *Book) Changes(ctx context.Context, cfg schema.Pins, only string) ([]Change, error) {
	changes := []Change{}
	err := b.each(ctx, selection(only), func(r *record, namespace, name string) {
		t := r.Tools[name]
		trusted, named := t.trusted(cfg, namespace, name)
		for _, v := range t.Unapproved {
			if slices.Contains(trusted, v.Fingerprint) {
				continue
			}
			change := Change{
				Tool: namespace + ":" + name, Fingerprint: v.Fingerprint, Seen: v.time(),
				Latest: v.Fingerprint == t.Latest, Configured: named, New: r.allDefinitions()[v.Fingerprint],
			}
			if len(trusted) > 0 {
				change.Pinned = trusted[len(trusted)-1]
				change.Old = r.allDefinitions()[change.Pinned]
			}
			changes = append(changes, change)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Tool, b.Tool) })
	return changes, nil
}

// Approve trusts exactly the Fingerprint of each change for its Tool, beside the
// variants already approved; the other fields are not read. What an upstream has
// offered since stays quarantined. An upstream's changes are approved all or none.
func (b *Book) Approve(ctx context.Context, cfg schema.Pins, changes ...Change) error {
	byNamespace := map[string][]Change{}
	for _, change := range changes {
		namespace, name, _ := strings.Cut(change.Tool, ":")
		if fingerprints, named := configured(cfg.Tools, namespace, name); named && !slices.Contains(fingerprints, change.Fingerprint) {
			return fmt.Errorf("%q is pinned by a drop-in: to approve this definition, set its line under pins.tools to %q", change.Tool, change.Fingerprint)
		}
		byNamespace[namespace] = append(byNamespace[namespace], change)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		err := b.records.Update(ctx, recordKind, namespace, 0, func(old []byte) ([]byte, error) {
			r, err := decode(namespace, old)
			if err != nil {
				return nil, err
			}
			for _, change := range byNamespace[namespace] {
				_, name, _ := strings.Cut(change.Tool, ":")
				t := r.Tools[name]
				if t == nil || indexOf(t.Unapproved, change.Fingerprint) < 0 && indexOf(t.Approved, change.Fingerprint) < 0 {
					return nil, fmt.Errorf("%w: %q has not been seen with fingerprint %q; pins diff shows what has", ErrNoChange, change.Tool, change.Fingerprint)
				}
				t.approve(variant{change.Fingerprint, b.now().Unix()})
			}
			return r.encode(namespace)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Export returns the pins in force as a drop-in. Only is "", a namespace or ns:name.
func (b *Book) Export(ctx context.Context, cfg schema.Pins, only string) ([]byte, error) {
	list, err := b.List(ctx, cfg, only)
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(pin Pin) bool { return len(pin.Fingerprints) == 0 })
	out := []byte("# Reviewed tool definitions. A tool that matches none of its fingerprints is quarantined.\npins:\n  tools:")
	if len(list) == 0 {
		out = append(out, " {}"...)
	}
	for _, pin := range list {
		// For valid UTF-8, Go's escapes are all YAML's too.
		key := strconv.QuoteToASCII(pin.Tool)
		if len(key) > 1000 { // past 1,024 characters, YAML needs a key to be marked as one
			key = "? " + key + "\n    "
		}
		out = fmt.Appendf(out, "\n    %s: %q", key, strings.Join(pin.Fingerprints, " "))
	}
	return append(out, '\n'), nil
}

// Package catalog turns what upstreams list into what hosts see.
//
// [Inspect] checks and scans one upstream's listing into a [Shelf], [Shelf.WithPins] holds it
// against the pins, and [Merge] gives the items of all shelves their exposed names. All three results are immutable.
package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/scan"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Kind is a kind of thing that an upstream offers.
type Kind uint8

// The kinds. The first Listed of them have a list of their own.
const (
	Tool Kind = iota
	Prompt
	Resource
	Template
	Instructions

	Listed = Instructions
)

var kinds = [...]struct{ name, scope, nameKey, listKey string }{
	Tool:         {"tool", schema.ScopeTool, "name", "tools"},
	Prompt:       {"prompt", schema.ScopePrompt, "name", "prompts"},
	Resource:     {"resource", schema.ScopeResource, "uri", "resources"},
	Template:     {"template", schema.ScopeResource, "uriTemplate", "resourceTemplates"},
	Instructions: {name: "instructions"},
}

func (k Kind) String() string { return kinds[k].name }

// Scope returns the policy scope in which the kind is decided.
func (k Kind) Scope() string { return kinds[k].scope }

// NameKey returns the member that names an item, in its definition and in a request for it.
func (k Kind) NameKey() string { return kinds[k].nameKey }

// ListKey returns the member of a list result that holds the items.
func (k Kind) ListKey() string { return kinds[k].listKey }

// Item is one tool, prompt, resource or template, or a server's instructions.
type Item struct {
	Kind Kind
	// Name is the upstream's own name or URI for it, and ID is Namespace:Name.
	Namespace, Name, ID string
	Definition          rawjson.Value
	Fingerprint         string
	// Headers are the arguments that modern HTTP mirrors.
	Headers []wire.HeaderParam

	// Malformed says why the definition cannot be offered.
	Malformed string
	Report    scan.Report
	// Poisoned is true when the report keeps the item from hosts.
	Poisoned bool
	Pin      pins.Verdict
	// Unavailable says why an item that has done nothing wrong cannot be offered.
	Unavailable string
}

// Quarantined reports whether something is wrong with the item that a person should look at.
func (i *Item) Quarantined() bool { return i.Malformed != "" || i.Poisoned || i.Pin.Quarantined }

// Withheld reports whether hosts may neither see nor use the item.
func (i *Item) Withheld() bool { return i.Quarantined() || i.Unavailable != "" }

// Reason says why the item is withheld, without repeating any of its text.
func (i *Item) Reason() string {
	switch {
	case i.Poisoned:
		return fmt.Sprintf("scanning found signs of prompt injection in its definition (%s)", strings.Join(i.Report.Rules(), ", "))
	case i.Malformed != "":
		return "its definition is malformed: " + i.Malformed
	case i.Pin.Quarantined && i.Pin.Status == pins.Changed:
		return "its definition has changed since it was pinned"
	case i.Pin.Quarantined:
		return "its definition could not be checked against its pin"
	}
	return i.Unavailable
}

// Shelf is one upstream's listing after inspection.
type Shelf struct {
	Namespace string
	// Items are sorted by kind and name.
	Items []Item
	// ServesResources is true if the upstream may have resources that it does not list.
	ServesResources bool
	// Digest is equal for shelves that offer, withhold and find the same, as a restored one and the live one mostly do.
	Digest [sha256.Size]byte

	// content identifies the source, and inspected what was made of it, pins aside.
	content, inspected [sha256.Size]byte
	scanKey            string
}

// Source is a listing and the settings that it is inspected under.
type Source struct {
	Namespace string
	Config    *schema.Upstream
	Listing   *upstream.Listing
	Scanner   *scan.Scanner
	// ScanKey differs between scanners and modes that may judge differently.
	ScanKey string
	// Restored marks a listing from [Restore], which has only what the same scanner passed.
	Restored bool
}

func (s *Source) digest() (sum [sha256.Size]byte) {
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %t %q %q %q %s\n", s.Namespace, s.ScanKey, s.Restored, s.Config.Transport,
		s.Listing.Revision, s.Listing.Instructions, s.Listing.Capabilities)
	for _, list := range lists(s.Listing) {
		for _, definition := range *list {
			h.Write(definition)
			h.Write([]byte{','})
		}
		h.Write([]byte{'\n'})
	}
	h.Sum(sum[:0])
	return sum
}

// Inspect checks and scans a listing. It returns previous, which may be nil, if nothing that matters differs.
func Inspect(ctx context.Context, source Source, previous *Shelf) *Shelf {
	content := source.digest()
	if previous != nil && previous.content == content {
		return previous
	}
	shelf := &Shelf{
		Namespace: source.Namespace, content: content, scanKey: source.ScanKey,
		ServesResources: source.Listing.Capabilities.Get("resources").IsObject(),
	}
	add := func(kind Kind, name string, definition rawjson.Value) {
		shelf.Items = append(shelf.Items, Item{
			Kind: kind, Namespace: source.Namespace, Name: name, ID: source.Namespace + ":" + name, Definition: definition,
		})
	}
	for kind, list := range lists(source.Listing) {
		for _, definition := range *list {
			add(Kind(kind), definition.Get(Kind(kind).NameKey()).Str(), definition)
		}
	}
	if source.Listing.Instructions != "" {
		add(Instructions, "instructions", rawjson.String(source.Listing.Instructions))
	}
	slices.SortStableFunc(shelf.Items, func(a, b Item) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	shelf.Items = withoutRepeats(shelf.Items)

	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 1+len(shelf.Items)/16) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(shelf.Items)); i = next.Add(1) - 1 {
				source.inspect(ctx, &shelf.Items[i])
			}
		})
	}
	workers.Wait()
	shelf.inspected = shelf.digestItems(&source)
	shelf.seal()
	return shelf
}

func (s *Shelf) digestItems(source *Source) (sum [sha256.Size]byte) {
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %q %q %s\n", s.Namespace, source.ScanKey, source.Config.Transport, source.Listing.Revision, source.Listing.Capabilities)
	var line []byte
	for i := range s.Items {
		item := &s.Items[i]
		line = append(append(line[:0], byte(item.Kind)), item.Definition...)
		if report := item.Report; report.Level != scan.Clean || len(report.Findings) > 0 {
			line = fmt.Appendf(line, " %d %d %q", report.Level, report.Score, report.Rules())
		}
		h.Write(line)
	}
	h.Sum(sum[:0])
	return sum
}

// withoutRepeats keeps one item of each name. A tool with two definitions is withheld, since either might be the one that runs.
func withoutRepeats(sorted []Item) []Item {
	kept := sorted[:0]
	for _, item := range sorted {
		last := len(kept) - 1
		if last < 0 || kept[last].Kind != item.Kind || kept[last].Name != item.Name {
			kept = append(kept, item)
		} else if item.Kind == Tool && !slices.Equal(kept[last].Definition, item.Definition) {
			kept[last].Malformed = "the server lists two different tools under this name"
		}
	}
	return kept
}

func (s *Source) inspect(ctx context.Context, item *Item) {
	if item.Definition.Get("execution").Get("taskSupport").Str() == "required" {
		item.Unavailable = "it can only run as a task, which the gateway does not route"
	}
	if mode := s.Config.Scan.Definitions; mode != schema.ScanOff && !s.Restored {
		item.Report = s.Scanner.Review(ctx, s.Scanner.Definition(item.ID, item.Definition))
		item.Poisoned = item.Report.Level == scan.Strong && mode == schema.ScanQuarantine
	}
	err := checkShape(item)
	if err == nil && item.Kind == Tool {
		var headerErr error
		item.Headers, headerErr = wire.HeaderParams(item.Definition.Get("inputSchema"))
		if item.Fingerprint, err = pins.Fingerprint(item.Definition); s.Config.Transport == schema.TransportHTTP && s.Listing.Revision.Modern() {
			err = errors.Join(err, headerErr)
		}
	}
	if err != nil {
		item.Malformed = err.Error()
	}
}

// Tools returns the tools that can be pinned, in the order that [Shelf.WithPins] expects their verdicts.
func (s *Shelf) Tools() (tools []pins.Tool) {
	for i := range s.Items {
		if item := &s.Items[i]; item.pinnable() {
			tools = append(tools, pins.Tool{Name: item.Name, Fingerprint: item.Fingerprint, Definition: item.Definition})
		}
	}
	return tools
}

func (i *Item) pinnable() bool { return i.Kind == Tool && i.Malformed == "" }

// WithPins returns the shelf with these verdicts on its tools, which is s itself if it has them already.
func (s *Shelf) WithPins(verdicts []pins.Verdict) *Shelf {
	next := s
	for i := range s.Items {
		if !s.Items[i].pinnable() {
			continue
		}
		verdict := verdicts[0]
		verdict.New, verdicts = false, verdicts[1:]
		if verdict == s.Items[i].Pin {
			continue
		}
		if next == s {
			next = new(*s)
			next.Items = slices.Clone(s.Items)
		}
		next.Items[i].Pin = verdict
	}
	if next != s {
		next.seal()
	}
	return next
}

func (s *Shelf) seal() {
	state := slices.Clone(s.inspected[:])
	for i := range s.Items {
		state = append(append(state, s.Items[i].Reason()...), 0)
	}
	s.Digest = sha256.Sum256(state)
}

package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// OwnNamespace is that of the gateway's own tools.
	OwnNamespace = "gateway"
	// maxExposed leaves room for the prefix that hosts add, within their limit of 64.
	maxExposed       = 55
	defaultSeparator = "__"
)

// Entry is an item under the name that hosts know it by.
type Entry struct {
	*Item
	Exposed string
	// Index is its place in its list.
	Index int
}

// Catalog is every upstream's items, withheld ones included, so that a name never passes from one to another.
type Catalog struct {
	// Lists are sorted by exposed name.
	Lists [Listed][]*Entry
	// Instructions are sorted by namespace.
	Instructions []*Item

	config *schema.Config
	// names holds tools and prompts under each spelling that a call may use.
	names [Resource]map[string]*Entry
	uris
}

// Merge names the shelves' items. The shelves are sorted by namespace.
func Merge(shelves []*Shelf, config *schema.Config) *Catalog {
	c := &Catalog{config: config}
	for _, shelf := range shelves {
		entries := make([]Entry, len(shelf.Items))
		for i := range shelf.Items {
			if item := &shelf.Items[i]; item.Kind == Instructions {
				c.Instructions = append(c.Instructions, item)
			} else {
				entries[i].Item = item
				c.Lists[item.Kind] = append(c.Lists[item.Kind], &entries[i])
			}
		}
	}
	c.names[Tool], c.names[Prompt] = c.name(c.Lists[Tool]), c.name(c.Lists[Prompt])
	c.indexURIs(shelves)
	for _, list := range c.Lists {
		slices.SortFunc(list, func(a, b *Entry) int { return cmp.Compare(a.Exposed, b.Exposed) })
		for i, entry := range list {
			entry.Index = i
		}
	}
	return c
}

// Find returns the tool or prompt that a host asks for by name, or nil.
func (c *Catalog) Find(kind Kind, name []byte) *Entry { return c.names[kind][string(name)] }

// name gives each entry a name of its own. Those that need no cleaning choose first, so that
// a tool that appears later cannot take the plain name from its owner.
func (c *Catalog) name(entries []*Entry) map[string]*Entry {
	separator := c.config.Gateway.Separator
	bare := map[string]int{}
	for _, e := range entries {
		if !c.config.Upstreams[e.Namespace].Prefix {
			bare[clean(e.Name)]++
		}
	}
	names := make(map[string]*Entry, 2*len(entries))
	var later []*Entry
	for _, e := range entries {
		names[e.ID] = e
	}
	claim := func(e *Entry) bool {
		owner := names[e.Exposed]
		free := len(e.Exposed) <= maxExposed && (owner == nil || owner == e)
		if free {
			names[e.Exposed] = e
		}
		return free
	}
	for _, e := range entries {
		cleaned := clean(e.Name)
		// A bare name that two upstreams share, or that looks like another's, gets its prefix after all.
		if e.Exposed = cleaned; c.config.Upstreams[e.Namespace].Prefix || bare[cleaned] > 1 || c.looksPrefixed(cleaned) {
			e.Exposed = e.Namespace + separator + cleaned
		}
		if cleaned != e.Name || !claim(e) {
			later = append(later, e)
		}
	}
	for _, e := range later {
		stem := e.Exposed
		for sum := sha256.Sum256([]byte(e.ID)); !claim(e); sum = sha256.Sum256(sum[:]) {
			suffix := "_" + hex.EncodeToString(sum[:4])
			e.Exposed = stem[:min(len(stem), maxExposed-len(suffix))] + suffix
		}
	}
	if separator != defaultSeparator {
		for _, e := range entries {
			if usual := e.Namespace + defaultSeparator + clean(e.Name); names[usual] == nil {
				names[usual] = e
			}
		}
	}
	return names
}

func (c *Catalog) looksPrefixed(name string) bool {
	_, isOwn := OwnName(c.config, name)
	return isOwn || len(Prefixes(c.config, name)) > 0
}

func separators(config *schema.Config) [3]string {
	return [...]string{config.Gateway.Separator, ":", defaultSeparator}
}

// Prefixes returns the namespaces that a name begins with, followed by a separator.
func Prefixes(config *schema.Config, name string) (namespaces []string) {
	for _, separator := range separators(config) {
		for end := 1; end < len(name); end++ {
			if strings.HasPrefix(name[end:], separator) && config.Upstreams[name[:end]] != nil && !slices.Contains(namespaces, name[:end]) {
				namespaces = append(namespaces, name[:end])
			}
			if end > maxExposed*2 {
				break
			}
		}
	}
	return namespaces
}

// OwnName returns what follows the gateway's own namespace in name.
func OwnName(config *schema.Config, name string) (string, bool) {
	if rest, ok := strings.CutPrefix(name, OwnNamespace); ok {
		for _, separator := range separators(config) {
			if own, ok := strings.CutPrefix(rest, separator); ok {
				return own, true
			}
		}
	}
	return "", false
}

func clean(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}

// Definition returns an entry's definition as hosts get it.
func (c *Catalog) Definition(e *Entry) rawjson.Value {
	changes := []rawjson.Field{rawjson.F(e.Kind.NameKey(), rawjson.String(e.Exposed))}
	for key, value := range e.Definition.Members() {
		switch key := string(key); {
		case key == "_meta" && e.Kind == Tool && value.IsObject():
			changes = append(changes, rawjson.F(key, mapAppURIs(value, func(uri string) string { return c.ExposeURI(e.Namespace, uri) })))
		case value.IsNull() && slices.Contains(nullable[:], key):
			changes = append(changes, rawjson.F(key, nil))
		}
	}
	return e.Definition.With(changes...)
}

// nullable members are ones that some servers send as null, for which hosts refuse the whole list.
var nullable = [...]string{"title", "description", "mimeType", "annotations", "_meta", "outputSchema", "arguments", "icons"}

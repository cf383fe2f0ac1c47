package catalog

import (
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// A URI that two upstreams share is qualified with its namespace. Apps are recognised by their scheme, so they keep it.
const (
	qualifiedPrefix    = "mcp-gateway://"
	appScheme          = "ui://"
	qualifiedAppPrefix = appScheme + "mcp-gateway/"
)

// Qualify returns a URI that leads to uri on one upstream, whatever the others offer.
func Qualify(namespace, uri string) string {
	if rest, isApp := strings.CutPrefix(uri, appScheme); isApp {
		return qualifiedAppPrefix + namespace + "/" + rest
	}
	return qualifiedPrefix + namespace + "/" + uri
}

// Unqualify undoes [Qualify].
func Unqualify(exposed string) (namespace, uri string, ok bool) {
	if rest, isApp := strings.CutPrefix(exposed, qualifiedAppPrefix); isApp {
		namespace, uri, ok = strings.Cut(rest, "/")
		return namespace, appScheme + uri, ok
	}
	if rest, isQualified := strings.CutPrefix(exposed, qualifiedPrefix); isQualified {
		return strings.Cut(rest, "/")
	}
	return "", "", false
}

type uris struct {
	// owners maps each URI and template to its upstream, or to "" if several have it.
	owners map[string]string
	// listed holds resources and templates by ID.
	listed    map[string]*Entry
	templates []template
	// servers are the upstreams that serve resources.
	servers []string
}

type template struct {
	*Entry
	pattern string
}

func (c *Catalog) indexURIs(shelves []*Shelf) {
	c.owners, c.listed = map[string]string{}, map[string]*Entry{}
	claim := func(namespace, uri string) string {
		if owner, taken := c.owners[uri]; taken && owner != namespace {
			namespace = ""
		}
		c.owners[uri] = namespace
		return uri
	}
	entries := slices.Concat(c.Lists[Template], c.Lists[Resource])
	for _, e := range entries {
		claim(e.Namespace, e.Name)
		c.listed[e.ID] = e
	}
	for _, e := range c.Lists[Tool] {
		mapAppURIs(e.Definition.Get("_meta"), func(uri string) string { return claim(e.Namespace, uri) })
	}
	for _, e := range entries {
		e.Exposed = c.ExposeURI(e.Namespace, e.Name)
	}
	for _, e := range c.Lists[Template] {
		c.templates = append(c.templates, template{e, wildcards(e.Name)})
	}
	for _, shelf := range shelves {
		if shelf.ServesResources {
			c.servers = append(c.servers, shelf.Namespace)
		}
	}
}

// ExposeURI returns an upstream's listed URI as hosts see it.
func (c *Catalog) ExposeURI(namespace, uri string) string {
	if _, _, looksQualified := Unqualify(uri); looksQualified || c.owners[uri] != namespace {
		return Qualify(namespace, uri)
	}
	return uri
}

// wildcards turns each expression of a URI template into a *.
func wildcards(uriTemplate string) string {
	var pattern strings.Builder
	for {
		literal, rest, opened := strings.Cut(uriTemplate, "{")
		pattern.WriteString(literal)
		if !opened {
			return pattern.String()
		}
		pattern.WriteByte('*')
		_, uriTemplate, _ = strings.Cut(rest, "}")
	}
}

// Owners returns the upstreams that an unqualified URI could belong to: those that list it, else linked
// if that is set, else those with a template for it, else all that serve resources.
func (c *Catalog) Owners(uri, linked string) (namespaces []string) {
	if owner, listed := c.owners[uri]; owner != "" {
		return []string{owner}
	} else if listed {
		return slices.DeleteFunc(slices.Clone(c.servers), func(namespace string) bool { return c.listed[namespace+":"+uri] == nil })
	}
	if linked != "" {
		return []string{linked}
	}
	for _, t := range c.templates {
		if schema.Match(t.pattern, uri) && !slices.Contains(namespaces, t.Namespace) {
			namespaces = append(namespaces, t.Namespace)
		}
	}
	if namespaces == nil {
		return c.servers
	}
	return namespaces
}

// ListsURI reports whether some upstream lists the URI.
func (c *Catalog) ListsURI(uri string) bool {
	_, listed := c.owners[uri]
	return listed
}

// Resource returns the entry for a URI on one upstream, listed or not. One that only withheld templates cover is withheld too.
func (c *Catalog) Resource(namespace, uri string) *Entry {
	id := namespace + ":" + uri
	if e := c.listed[id]; e != nil {
		return e
	}
	var item Item
	for _, t := range c.templates {
		if t.Namespace == namespace && schema.Match(t.pattern, uri) {
			if item = *t.Item; !item.Withheld() {
				break
			}
		}
	}
	item.Kind, item.Namespace, item.Name, item.ID = Resource, namespace, uri, id
	return &Entry{Item: &item, Exposed: uri}
}

// mapAppURIs returns a tool's _meta with the URI of its app, in both spellings, replaced by what change makes of it.
func mapAppURIs(meta rawjson.Value, change func(string) string) rawjson.Value {
	replace := func(object rawjson.Value, key string) (rawjson.Value, bool) {
		if uri := object.Get(key).Str(); uri != "" {
			if changed := change(uri); changed != uri {
				return object.With(rawjson.F(key, rawjson.String(changed))), true
			}
		}
		return object, false
	}
	meta, _ = replace(meta, "ui/resourceUri")
	if ui, changed := replace(meta.Get("ui"), "resourceUri"); changed {
		meta = meta.With(rawjson.F("ui", ui))
	}
	return meta
}

// OnlyOthersCover reports whether another upstream has a template for the URI and this one has none.
func (c *Catalog) OnlyOthersCover(namespace, uri string) (covered bool) {
	for _, t := range c.templates {
		if schema.Match(t.pattern, uri) {
			if t.Namespace == namespace {
				return false
			}
			covered = true
		}
	}
	return covered
}

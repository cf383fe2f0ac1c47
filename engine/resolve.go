package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// resolve finds what the host's name stands for.
func (c *call) resolve() step {
	var owners []string
	if c.kind == catalog.Resource {
		c.entry, owners = c.ws.resource(c.snap, string(c.name))
		if c.entry != nil && !c.snap.settled && !c.snap.catalog.ListsURI(c.entry.Name) && len(owners) > 0 {
			c.entry = nil // a guess, which an upstream that is still starting may prove wrong
		}
	} else {
		c.entry = c.snap.catalog.Find(c.kind, c.name)
	}
	if c.entry == nil {
		return c.unresolved(owners)
	}
	c.route = c.snap.routes[c.entry.Namespace]
	c.subject = project.Call{
		Scope: c.kind.Scope(), Namespace: c.entry.Namespace, Name: c.entry.Name, ID: c.entry.ID, Args: c.args, Caller: c.request.Caller,
	}
	if r := c.request; r.Header != nil && r.Client.Revision.Modern() && !c.generic {
		for _, mirrored := range c.entry.Headers {
			if err := mirrored.Check(r.Header, c.args); err != nil {
				r.Reply(wire.Errorf(wire.CodeHeaderMismatch, "%v", err), c.batch)
				return answered
			}
		}
	}
	return next
}

// resource returns the entry for a URI, or nil. For a URI that does not name its upstream, owners are those it could belong to.
func (ws *workspace) resource(snap *snapshot, exposed string) (_ *catalog.Entry, owners []string) {
	namespace, uri, qualified := catalog.Unqualify(exposed)
	if !qualified {
		if owners = snap.catalog.Owners(exposed, ws.links.owner(exposed)); len(owners) != 1 {
			return nil, owners
		}
		namespace, uri = owners[0], exposed
	}
	if _, ok := snap.routes[namespace]; !ok {
		return nil, nil
	}
	return snap.catalog.Resource(namespace, uri), owners
}

// unresolved waits for an upstream that may yet list the name, and otherwise says what the host might have meant.
func (c *call) unresolved(owners []string) step {
	name := string(c.name)
	var prefixes []string
	if c.kind != catalog.Resource {
		prefixes = catalog.Prefixes(c.snap.Config, name)
	}
	for _, namespace := range slices.Sorted(maps.Keys(c.snap.routes)) {
		r := c.snap.routes[namespace]
		named := slices.Contains(prefixes, namespace)
		if !named && (len(prefixes) > 0 || r.config.Prefix && c.kind != catalog.Resource) {
			continue
		}
		switch {
		case r.pending() && (r.shelf == nil || named || r.Phase == upstream.Starting && c.kind != catalog.Resource):
			return c.awaitStart(r)
		case r.Phase == upstream.Down && named && c.mayLearnOf(namespace):
			return c.refuseAsDown(namespace, r.Err)
		case r.Phase == upstream.Ready && c.kind == catalog.Tool && !c.awaitedList && r.Conn.Outdated(r.Listing):
			return c.awaitList(r)
		}
	}

	var reply wire.Frame
	switch {
	case c.kind != catalog.Resource && c.ctx == nil:
		return mustWait // finding near names reads them all
	case c.kind != catalog.Resource:
		message := c.snap.view(c.request.Caller).unknown(c.kind, name)
		if reply = wire.Errorf(wire.CodeInvalidParams, "%s", message); c.generic {
			reply = toolError(message, nil)
		}
	default:
		message := fmt.Sprintf("resource not found: %s", project.Quote(name))
		if len(owners) > 1 {
			message += "; to ask one upstream for it, read " + catalog.Qualify("NAMESPACE", "URI")
		}
		// A modern host gets its own era's code for this.
		reply = wire.ErrorWith(wire.CodeLegacyNotFound, message, rawjson.Object(rawjson.F("uri", rawjson.String(name))))
	}
	c.request.Reply(reply, c.batch)
	return answered
}

// mayLearnOf keeps why an upstream is down from remote callers who could never use it.
func (c *call) mayLearnOf(namespace string) bool {
	return c.request.Header == nil || c.snap.policy.Listable(c.request.Caller, c.kind.Scope(), namespace+":*")
}

// unknown says that there is no such name, and which of those that the caller may use are near it.
func (v *view) unknown(kind catalog.Kind, name string) string {
	cfg := v.snap.Config
	message := fmt.Sprintf("unknown %s %s", kind, project.Quote(name))
	var names, near []string
	for _, e := range v.entries[kind] {
		if names = append(names, e.Exposed); e.Name == name && len(near) < 3 {
			near = append(near, e.Exposed) // it lacks only its prefix
		}
	}
	if near == nil && len(name) < 200 {
		near = schema.Nearest(strings.Replace(name, ":", cfg.Gateway.Separator, 1), names, 3)
	}
	stop := "."
	if len(near) > 0 {
		message, stop = message+"; did you mean "+strings.Join(near, " or ")+"?", ""
	}
	if kind == catalog.Tool && v.searching {
		message += stop + " Find tools with " + catalog.OwnNamespace + cfg.Gateway.Separator + "search_tools."
	}
	return message
}

// maxLinks is how many resource links are remembered for each principal, at least.
const maxLinks = 5000

// linkMemory remembers which upstream gave a resource link, so that it can be read though nobody lists it.
type linkMemory struct {
	mu             sync.Mutex
	recent, former map[string]string
}

func (m *linkMemory) owner(uri string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if namespace, ok := m.recent[uri]; ok {
		return namespace
	}
	return m.former[uri]
}

func (m *linkMemory) remember(uri, namespace string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recent == nil || len(m.recent) >= maxLinks {
		m.recent, m.former = map[string]string{}, m.recent
	}
	m.recent[uri] = namespace
}

// maxLinkBytes is the longest link that is remembered. Longer ones are data: URIs, which need no server.
const maxLinkBytes = 4 << 10

// exposeLink returns a URI from an upstream's result as the host must ask for it.
func (c *call) exposeLink(uri string) string {
	namespace, merged := c.entry.Namespace, c.snap.catalog
	if uri == c.entry.Name && c.kind == catalog.Resource {
		return string(c.name)
	}
	if len(uri) > maxLinkBytes {
		return uri
	}
	_, _, looksQualified := catalog.Unqualify(uri)
	switch linked := c.ws.links.owner(uri); {
	case looksQualified:
	case merged.ListsURI(uri):
		return merged.ExposeURI(namespace, uri)
	case linked == namespace || linked == "" && !merged.OnlyOthersCover(namespace, uri):
		c.ws.links.remember(uri, namespace)
		return uri
	}
	return catalog.Qualify(namespace, uri)
}

// exposeLinks keeps every resource that a result names readable. A result that needs no change is returned as it is.
func (c *call) exposeLinks(result rawjson.Value) rawjson.Value {
	changed := false
	expose := func(object rawjson.Value) rawjson.Value {
		if uri := object.Get("uri").Str(); uri != "" {
			if exposed := c.exposeLink(uri); exposed != uri {
				changed = true
				return object.With(rawjson.F("uri", rawjson.String(exposed)))
			}
		}
		return object
	}
	rewritten := wire.MapContent(result, func(block rawjson.Value) rawjson.Value {
		if embedded := block.Get("resource"); embedded.IsObject() {
			return block.With(rawjson.F("resource", expose(embedded)))
		}
		return expose(block)
	})
	if contents := result.Get("contents"); contents.IsArray() {
		if exposed := contents.Map(expose); changed {
			rewritten = result.With(rawjson.F("contents", exposed))
		}
	}
	if !changed {
		return result
	}
	return rewritten
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/sandbox"
	"vanzik.dev/mcp-gateway/schema"
)

// A checkup looks at this many of the latest blocked connections, this far back, and names this many for each upstream.
const (
	blockedExamined = 1000
	blockedWithin   = 7 * 24 * time.Hour
	blockedNamed    = 20
)

// examineEgress turns the blocked connections that would be blocked again into the line that lets them through.
func (d *Doctor) examineEgress(ctx context.Context, g *Gateway, routes map[string]route) {
	var namespaces []string
	for namespace, r := range routes {
		if r.server.egress != nil {
			namespaces = append(namespaces, namespace)
		}
	}
	if len(namespaces) == 0 {
		return
	}
	_ = g.Audit.Flush() // for what the upstreams tried just now; the state has been reported on
	blocked := map[string][]blockedConnection{}
	filter := audit.Filter{Type: EventEgressBlocked, Since: time.Now().Add(-blockedWithin)}
	for entry, err := range audit.Tail(ctx, g.Config().Gateway.StateDir, filter, blockedExamined, false) {
		if err != nil {
			d.report("audit", Warning, "blocked connections cannot be read: "+err.Error(), d.Options.Command("audit", "verify"))
			break
		}
		namespace := entry.Fields["namespace"]
		if c, ok := readBlocked(entry.Fields); ok && slices.Contains(namespaces, namespace) && len(blocked[namespace]) < blockedNamed &&
			!slices.Contains(blocked[namespace], c) && c.refusal(ctx, routes[namespace].server.egress) != nil {
			blocked[namespace] = append(blocked[namespace], c)
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range namespaces {
		if connections := blocked[namespace]; connections != nil {
			d.reportBlocked(ctx, routes[namespace], connections)
		}
	}
}

// blockedConnection was refused either by its host and port, or by the address that its host resolved to.
type blockedConnection struct {
	host string
	port int
	addr netip.Addr
}

// readBlocked takes only what can stand in a config as one host: the server chose it.
func readBlocked(fields map[string]string) (c blockedConnection, ok bool) {
	c.host = fields["domain"]
	c.port, _ = strconv.Atoi(fields["port"])
	c.addr, _ = netip.ParseAddr(fields["address"])
	_, err := sandbox.ParseDomains([]string{c.host})
	return c, err == nil && !strings.ContainsAny(c.host, "*/") && (c.port > 0 || c.addr.IsValid())
}

func (c blockedConnection) refusal(ctx context.Context, gate *egressGate) error {
	if c.addr.IsValid() {
		return gate.refuseAddress(c.host, c.addr)
	}
	return gate.refuseHost(ctx, c.host, c.port)
}

// entry is the narrowest egress entry that admits the connection.
func (c blockedConnection) entry() string {
	switch {
	case c.addr.IsValid():
		return c.addr.String()
	case c.port == 443 || c.port == 80:
		return c.host
	}
	return net.JoinHostPort(c.host, strconv.Itoa(c.port))
}

// rule is the same for egress by policy.
func (c blockedConnection) rule() string {
	if c.addr.IsValid() {
		return fmt.Sprintf("{cidr: %q}", netip.PrefixFrom(c.addr, c.addr.BitLen()))
	}
	return fmt.Sprintf("{domain: %q}", c.host)
}

func (d *Doctor) reportBlocked(ctx context.Context, r route, connections []blockedConnection) {
	egress, gate := r.config.Sandbox.Egress, r.server.egress
	var detail, items []string
	for _, domain := range egress.Domains {
		items = append(items, strconv.Quote(domain))
	}
	kept := len(items)
	for _, c := range connections {
		err := c.refusal(ctx, gate)
		detail = append(detail, fmt.Sprintf("%s: %v", c.entry(), err))
		item := strconv.Quote(c.entry())
		if egress.Mode == schema.EgressPolicy {
			item = c.rule()
		}
		if _, overruled := errors.AsType[ruledOut](err); !overruled && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	list := "[" + strings.Join(items, ", ") + "]"
	fix := fmt.Sprintf("if it should reach them, set this in its sandbox block (%s): egress: ", r.config.Pos)
	switch {
	case len(items) == kept:
		fix = ""
	case egress.Mode == schema.EgressPolicy:
		fix = "if it should reach them, add this under rules: - {scope: network, allow: " + list + "}"
	case egress.Mode == schema.EgressPerCall:
		fix += "{mode: per_call, domains: " + list + "}"
	default:
		fix += list
	}
	d.report("upstream "+r.server.namespace, Warning, "its sandbox has blocked connections", fix, detail...)
}

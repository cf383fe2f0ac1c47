package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/sandbox"
	"vanzik.dev/mcp-gateway/schema"
)

// EventEgressBlocked is the audit entry for a connection that a sandbox refused.
const EventEgressBlocked = "egress_blocked"

// maxBlockedPerSecond keeps a server that retries without pause from filling the audit.
const maxBlockedPerSecond = 20

// egressGate decides where a sandboxed upstream may connect.
type egressGate struct {
	server *server
	mode   schema.EgressMode
	list   sandbox.Domains

	mu sync.Mutex
	// inFlight counts the allowed calls that name each domain.
	inFlight map[string]int
	jails    []*sandbox.Jail
	second   time.Time
	blocked  int
}

func newEgressGate(s *server) *egressGate {
	egress := s.config.Sandbox.Egress
	list, _ := sandbox.ParseDomains(egress.Domains) // Compile has refused a bad one
	return &egressGate{server: s, mode: egress.Mode, list: list, inFlight: map[string]int{}}
}

// Host decides a connection by the name that the server asked for.
func (e *egressGate) Host(ctx context.Context, host string, port int) error {
	return e.outcome(ctx, map[string]string{"domain": host, "port": strconv.Itoa(port)}, e.refuseHost(ctx, host, port))
}

// ruledOut is a refusal that a rule asks for, which no further allow would lift.
type ruledOut string

func (r ruledOut) Error() string { return string(r) }

func (e *egressGate) refuseHost(ctx context.Context, host string, port int) error {
	switch {
	case e.mode == schema.EgressPolicy:
		return e.judge(ctx, host, port)
	case e.list.Allows(host, port) || e.named(host):
		return nil
	case e.mode == schema.EgressPerCall:
		return errors.New("no allowed call in flight names it")
	}
	return errors.New("it is not in the sandbox's egress list")
}

// Address keeps a public name from leading somewhere private.
func (e *egressGate) Address(ctx context.Context, host string, addr netip.Addr) error {
	return e.outcome(ctx, map[string]string{"domain": host, "address": addr.String()}, e.refuseAddress(host, addr))
}

func (e *egressGate) refuseAddress(host string, addr netip.Addr) error {
	var denied, named bool
	if e.mode == schema.EgressPolicy || e.named(host) {
		denied, named = e.server.g.Table().policy.NamesAddress(e.caller(), addr)
		// A rule has already had to name such a host for it to get this far.
		named = named || host == addr.String() || project.IsLocalhost(host) && addr.IsLoopback()
	}
	switch {
	case denied:
		return ruledOut(fmt.Sprintf("it resolves to %s, which a rule denies", addr))
	case !named && !e.list.AllowsAddress(host, addr):
		return fmt.Errorf("it resolves to the private address %s, and nothing names that range", addr)
	}
	return nil
}

func (e *egressGate) caller() *schema.Caller {
	if e.server.owner == nil {
		return &schema.Caller{} // only the rules for everyone apply
	}
	return e.server.owner.caller.Load()
}

// judge makes a network check. A tunnel shows no scheme, so a deny of either counts, and so does an allow.
func (e *egressGate) judge(ctx context.Context, host string, port int) error {
	g, table := e.server.g, e.server.g.Table()
	call := NewCall(schema.ScopeTool, e.server.namespace+":", nil, e.caller())
	history, err := g.history(ctx, table, call.Caller.ID)
	if err != nil {
		return errors.New(storeRefusal.reason)
	}
	allowed := false
	for _, scheme := range [...]string{"https", "http"} {
		if port == 443 && scheme == "http" || port == 80 && scheme == "https" {
			continue
		}
		var j Judgement
		url := scheme + "://" + net.JoinHostPort(host, strconv.Itoa(port)) + "/"
		j.Subjects = table.projector.Remote(call, project.Subject{Scope: schema.ScopeNetwork, URL: url}, nil)
		if table.decide(call, history, &j); j.Decision == policy.Allow {
			allowed = true
		} else if err = errors.New(j.Deciding.Reason); !j.Deciding.Unmatched {
			// A connection cannot wait for a person, but the call that names its domain may have.
			if j.Decision == policy.RequireApproval && e.named(host) {
				return nil
			}
			return ruledOut(j.Deciding.Reason)
		}
	}
	if allowed {
		return nil
	}
	return err
}

func (e *egressGate) outcome(ctx context.Context, fields map[string]string, err error) error {
	if err == nil {
		return nil
	}
	e.mu.Lock()
	if now := time.Now(); now.Sub(e.second) > time.Second {
		e.second, e.blocked = now, 0
	}
	e.blocked++
	report := e.blocked <= maxBlockedPerSecond && !sandbox.Rechecking(ctx)
	e.mu.Unlock()
	if s := e.server; report {
		fields["namespace"], fields["egress"], fields["reason"], fields["decision"] = s.namespace, string(e.mode), err.Error(), policy.Deny.String()
		s.log.Warn("the sandbox blocked a connection", "domain", fields["domain"], "reason", err)
		s.g.Event(s.g.Table(), EventEgressBlocked, s.principal(), fields)
	}
	return fmt.Errorf("mcp-gateway blocked the connection to %s: %w", fields["domain"], err)
}

func (e *egressGate) named(host string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.inFlight[host] > 0
}

// open lets the server reach the domains that an allowed call names, until they are given to close.
func (e *egressGate) open(checks []policy.Check) (domains []string) {
	if e.mode != schema.EgressPerCall && e.mode != schema.EgressPolicy {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, check := range checks {
		if domain := check.Subject.Domain; domain != "" {
			e.inFlight[domain]++
			domains = append(domains, domain)
		}
	}
	return domains
}

func (e *egressGate) close(domains []string) {
	ended := false
	e.mu.Lock()
	for _, domain := range domains {
		if e.inFlight[domain]--; e.inFlight[domain] == 0 {
			delete(e.inFlight, domain)
			ended = true
		}
	}
	e.mu.Unlock()
	if ended {
		e.server.g.workers.start(e.recheck)
	}
}

// recheck closes the connections that would no longer be allowed.
func (e *egressGate) recheck() {
	e.mu.Lock()
	jails := slices.Clone(e.jails)
	e.mu.Unlock()
	for _, jail := range jails {
		jail.Recheck()
	}
}

func (e *egressGate) remember(jail *sandbox.Jail) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.jails = append(e.jails, jail)
}

func (e *egressGate) forget(jail *sandbox.Jail) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.jails = slices.DeleteFunc(e.jails, func(other *sandbox.Jail) bool { return other == jail })
}

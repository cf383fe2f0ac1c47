package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	lookupTimeout = 15 * time.Second
	dialTimeout   = 30 * time.Second
	// fallbackTimeout is all that an address gets when the name has another to try.
	fallbackTimeout = 3 * time.Second
	maxAddresses    = 16
	recheckTimeout  = 10 * time.Second
)

// refusal is a Gate's error.
type refusal struct{ error }

type recheckKey struct{}

// Rechecking tells a Gate that it is asked about a connection that is already
// open, so that it need not audit, count or seek approval for a new attempt.
func Rechecking(ctx context.Context) bool { return ctx.Value(recheckKey{}) != nil }

// dialer opens the connections that a Gate allows, and keeps track of them.
type dialer struct {
	gate     Gate
	resolver Resolver
	ctx      context.Context // ends with closeAll
	cancel   context.CancelFunc

	mu       sync.Mutex
	open     map[*outbound]struct{}
	rechecks int
}

// outbound is an open connection and what it was allowed as.
type outbound struct {
	net.Conn
	dialer     *dialer
	host       string
	to         netip.AddrPort
	closed     context.Context
	markClosed context.CancelFunc
}

func newDialer(gate Gate, resolver Resolver) *dialer {
	if resolver == nil {
		resolver = net.DefaultResolver
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &dialer{gate: gate, resolver: resolver, ctx: ctx, cancel: cancel, open: map[*outbound]struct{}{}}
}

// dial looks host up once, and connects to the first allowed address that answers.
func (d *dialer) dial(ctx context.Context, host string, port int) (*outbound, error) {
	if d.gate == nil {
		return nil, refusal{errors.New("this server may not use the network")}
	}
	d.mu.Lock()
	rechecks := d.rechecks
	d.mu.Unlock()
	// A lookup is itself a way to send data out, so the name is judged before it.
	if err := d.gate.Host(ctx, host, port); err != nil {
		return nil, refusal{err}
	}
	addrs, err := d.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	var refused, failed error
	for i, addr := range addrs {
		to := netip.AddrPortFrom(addr.Unmap(), uint16(port))
		if err := d.gate.Address(ctx, host, to.Addr()); err != nil {
			if refused == nil {
				refused = refusal{err}
			}
			continue
		}
		tcp := net.Dialer{Timeout: fallbackTimeout}
		if i == len(addrs)-1 {
			tcp.Timeout = dialTimeout
		}
		conn, err := tcp.DialTCP(ctx, "tcp", netip.AddrPort{}, to)
		if err == nil {
			return d.track(&outbound{Conn: conn, dialer: d, host: host, to: to}, rechecks)
		}
		failed = err
	}
	return nil, cmp.Or(failed, refused, fmt.Errorf("%s has no address", host))
}

func (d *dialer) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, err := d.resolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		// The resolver's own text would name the user's DNS server.
		return nil, fmt.Errorf("cannot resolve %s", host)
	}
	return addrs[:min(len(addrs), maxAddresses)], nil
}

// track registers c, which the Gate was first asked about after that many rechecks.
func (d *dialer) track(c *outbound, rechecks int) (*outbound, error) {
	c.closed, c.markClosed = context.WithCancel(context.Background())
	d.mu.Lock()
	d.open[c] = struct{}{}
	missed := d.rechecks != rechecks
	d.mu.Unlock()
	err := d.ctx.Err()
	if err == nil && missed {
		err = d.stillAllowed(c)
	}
	if err != nil {
		c.Close()
		return nil, refusal{err}
	}
	return c, nil
}

func (d *dialer) stillAllowed(c *outbound) error {
	ctx, cancel := context.WithTimeout(context.WithValue(d.ctx, recheckKey{}, true), recheckTimeout)
	defer cancel()
	if err := d.gate.Host(ctx, c.host, int(c.to.Port())); err != nil {
		return err
	}
	return d.gate.Address(ctx, c.host, c.to.Addr())
}

func (d *dialer) recheck() {
	d.mu.Lock()
	d.rechecks++
	open := slices.Collect(maps.Keys(d.open))
	d.mu.Unlock()
	for _, c := range open {
		if d.stillAllowed(c) != nil {
			c.Close()
		}
	}
}

func (d *dialer) closeAll() {
	d.mu.Lock()
	d.cancel()
	open := slices.Collect(maps.Keys(d.open))
	d.mu.Unlock()
	for _, c := range open {
		c.Close()
	}
}

func (c *outbound) Close() error {
	c.dialer.mu.Lock()
	delete(c.dialer.open, c)
	c.dialer.mu.Unlock()
	c.markClosed()
	return c.Conn.Close()
}

func (c *outbound) closeWrite() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}

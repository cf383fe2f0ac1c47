package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Domains is an egress list. The zero value allows nothing.
type Domains struct{ entries []destination }

// destination has either a name or a range.
type destination struct {
	name   string // example.com, *.example.com or *
	prefix netip.Prefix
	port   int // 0 is any
}

// ParseDomains reads names (example.com), their subdomains (*.example.com), *,
// addresses and ranges (10.0.0.0/8). All but ranges may end in :port.
func ParseDomains(list []string) (Domains, error) {
	var d Domains
	for _, text := range list {
		entry, ok := parseDestination(text)
		if !ok {
			return Domains{}, fmt.Errorf("egress entry %q is not a domain; write example.com, *.example.com, an address or a range, with no scheme or path", text)
		}
		d.entries = append(d.entries, entry)
	}
	return d, nil
}

func parseDestination(text string) (entry destination, ok bool) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return destination{prefix: prefix}, true
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		if entry.port, ok = parsePort(port); !ok {
			return entry, false
		}
		text = host
	}
	if text == "*" {
		entry.name = text
		return entry, true
	}
	name, wild := strings.CutPrefix(strings.Trim(text, "[]"), "*.")
	name, ok = canonicalHost(name)
	if addr, err := netip.ParseAddr(name); err == nil {
		entry.prefix = netip.PrefixFrom(addr, addr.BitLen())
		return entry, !wild
	}
	if entry.name = name; wild {
		entry.name = "*." + name
	}
	return entry, ok
}

// Allows answers Gate.Host: whether the list covers host and port.
func (d Domains) Allows(host string, port int) bool {
	addr, _ := netip.ParseAddr(host)
	return slices.ContainsFunc(d.entries, func(e destination) bool {
		if e.port != 0 && e.port != port {
			return false
		}
		if suffix, wild := strings.CutPrefix(e.name, "*"); wild {
			// Otherwise * would lift the port from an entry such as localhost:3000.
			return strings.HasSuffix(host, suffix) && host != "localhost" && (!addr.IsValid() || Public(addr))
		}
		return e.name == host || e.prefix.Contains(addr)
	})
}

// AllowsAddress answers Gate.Address for a host that was allowed: addr must be
// public or in the list. The entry localhost stands for loopback under that name,
// and an address with a port only for itself, since no other name was held to that port.
func (d Domains) AllowsAddress(host string, addr netip.Addr) bool {
	return Public(addr) || slices.ContainsFunc(d.entries, func(e destination) bool {
		if e.name == "localhost" {
			return host == e.name && addr.IsLoopback()
		}
		return e.prefix.Contains(addr) && (e.port == 0 || host == addr.String())
	})
}

// Public reports whether addr belongs to the internet at large, rather than to
// this machine, a local network or a cloud's metadata service.
func Public(addr netip.Addr) bool {
	addr = addr.Unmap()
	if !addr.IsGlobalUnicast() || addr.IsPrivate() {
		return false
	}
	b := addr.AsSlice()
	in := func(ranges ...string) bool {
		return slices.ContainsFunc(ranges, func(r string) bool { return netip.MustParsePrefix(r).Contains(addr) })
	}
	switch {
	case addr.Is4():
		return !in("0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4")
	case in("64:ff9b::/96"): // NAT64 and 6to4 lead to the IPv4 address inside.
		return Public(netip.AddrFrom4([4]byte(b[12:])))
	case in("2002::/16"):
		return Public(netip.AddrFrom4([4]byte(b[2:6])))
	}
	return in("2000::/3") && !in("2001::/32")
}

// canonicalHost gives the one spelling of host that a Gate sees.
func canonicalHost(host string) (string, bool) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String(), addr.Zone() == ""
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r > 127 }) {
		var err error
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return "", false
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	labels := strings.Split(host, ".")
	if len(host) > 253 || slices.Contains(labels, "") || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return "", false
	}
	// Some resolvers take 127.1, 2130706433 or 0x7f000001 for an address.
	last := labels[len(labels)-1]
	return host, strings.Trim(last, "0123456789") != "" && !strings.HasPrefix(last, "0x")
}

func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil && port != 0
}

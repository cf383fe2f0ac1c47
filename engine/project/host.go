package project

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/idna"
)

// Host is a host name or an address in its one normal spelling.
type Host struct {
	// Name is lower-case ASCII without a trailing dot, or Addr as text, without brackets.
	Name string
	Addr netip.Addr
	// Alias is what older resolvers make of the same text, if that differs.
	Alias string
}

// Hosts with an underscore exist, so the letters are checked here and not by the profile.
var idnaProfiles = sync.OnceValues(func() (current, transitional *idna.Profile) {
	profile := func(transitional bool) *idna.Profile {
		return idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.Transitional(transitional))
	}
	return profile(false), profile(true)
})

// ParseHost normalises a name, or an address in any spelling that a URL parser or inet_aton accepts.
func ParseHost(text string) (Host, error) {
	var host Host
	if len(text) > 1024 {
		return host, errors.New("is too long for a host name")
	}
	if strings.Contains(text, ":") {
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			text = text[1 : len(text)-1]
		}
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" {
			return host, errors.New("is not a plain IPv6 address")
		}
		return hostAt(addr.Unmap()), nil
	}
	if !isASCII(text) {
		current, transitional := idnaProfiles()
		older, _ := transitional.ToASCII(text)
		var err error
		if text, err = current.ToASCII(text); err != nil {
			return host, errors.New("is not a valid international host name")
		}
		if older != text {
			host.Alias = strings.TrimSuffix(older, ".")
		}
	}
	host.Name = strings.TrimSuffix(strings.ToLower(text), ".")
	last := ""
	for last = range strings.SplitSeq(host.Name, ".") {
		if last == "" {
			return Host{}, errors.New("has an empty host name or label")
		}
		for i := range len(last) {
			if c := last[i]; !isLetter(c) && !isDigit(c) && c != '-' && c != '_' {
				return Host{}, errors.New("has a character that no host name has")
			}
		}
	}
	if !isNumeral(last) {
		return host, nil
	}
	addr, ok := parseIPv4(host.Name, 8)
	if !ok {
		return Host{}, errors.New("ends in a number but is not an IPv4 address")
	}
	// Some parsers take 010 for ten, not eight.
	decimal, ok := parseIPv4(host.Name, 10)
	if host = hostAt(addr); ok && decimal != addr {
		if IsPrivate(decimal) {
			return Host{}, errors.New("has leading zeros, which parsers read in different ways")
		}
		host.Alias = decimal.String()
	}
	return host, nil
}

func hostAt(addr netip.Addr) Host { return Host{Name: addr.String(), Addr: addr} }

func isNumeral(label string) bool {
	if !isDigit(label[0]) {
		return false
	}
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// parseIPv4 reads one to four numbers, the last of which fills the remaining bytes. A leading zero selects zeroBase.
func parseIPv4(name string, zeroBase int) (netip.Addr, bool) {
	parts := strings.Split(name, ".")
	if len(parts) > 4 {
		return netip.Addr{}, false
	}
	var n uint64
	for i, part := range parts {
		base, bits := 10, 8
		if hex, ok := strings.CutPrefix(part, "0x"); ok {
			part, base = "0"+hex, 16
		} else if part[0] == '0' {
			base = zeroBase
		}
		if i == len(parts)-1 {
			bits = 8 * (4 - i)
		}
		value, err := strconv.ParseUint(part, base, bits)
		if err != nil {
			return netip.Addr{}, false
		}
		n = n<<bits | value
	}
	return netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}), true
}

// Embedded returns the IPv4 address that an IPv6 address stands for or is translated to, or else addr.
func Embedded(addr netip.Addr) netip.Addr {
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return addr
	}
	b := addr.As16()
	switch string(b[:12]) {
	case "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff", // mapped
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", // compatible
		"\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00", // translated
		"\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00": // NAT64
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	if b[0] == 0x20 && b[1] == 0x02 { // 6to4
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

var privateRanges = sync.OnceValue(func() (ranges []netip.Prefix) {
	for text := range strings.FieldsSeq(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
		192.0.0.0/24 192.168.0.0/16 224.0.0.0/3 ::/127 64:ff9b:1::/48 fc00::/7 fe80::/9 ff00::/8`) {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

// IsPrivate reports whether addr is loopback, private, link-local, or otherwise not a host on the public internet.
func IsPrivate(addr netip.Addr) bool {
	addr = Embedded(addr.WithZone(""))
	return IsPrivateRange(netip.PrefixFrom(addr, addr.BitLen()))
}

// IsPrivateRange reports whether all of p is private. 0.0.0.0/0 is not: it is a wildcard.
func IsPrivateRange(p netip.Prefix) bool {
	for _, private := range privateRanges() {
		if p.Bits() >= private.Bits() && private.Contains(p.Addr()) {
			return true
		}
	}
	return false
}

// IsLocalhost reports whether a normalised name stands for this machine.
func IsLocalhost(name string) bool {
	switch name {
	case "localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback":
		return true
	}
	return strings.HasSuffix(name, ".localhost")
}

// IsPrivateName reports whether a normalised name has a meaning only on a local network.
func IsPrivateName(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	switch name[dot+1:] {
	case "localhost", "localdomain", "local", "internal", "lan":
		return true
	}
	return dot < 0 || strings.HasSuffix(name, ".home.arpa")
}

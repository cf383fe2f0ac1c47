package sandbox

import (
	"net/netip"
	"strings"
	"testing"
)

func TestDomains(t *testing.T) {
	const public = "203.0.113.1"
	for _, c := range []struct {
		list, host string
		port       int
		addr       string
		want       bool
	}{
		{"", "a.test", 443, public, false},
		{"A.Test.", "a.test", 443, public, true},
		{"a.test", "www.a.test", 443, public, false},
		{"*.a.test", "x.y.a.test", 443, public, true},
		{"*.a.test", "a.test", 443, public, false},
		{"*.a.test", "xa.test", 443, public, false},
		{"bücher.test", "xn--bcher-kva.test", 443, public, true},
		{"a.test:443", "a.test", 80, public, false},
		{"*", public, 443, public, true},
		{"*", "a.test", 443, "10.0.0.5", false},
		{"a.test 10.0.0.0/8", "a.test", 443, "10.0.0.5", true},
		{"localhost", "localhost", 80, "::1", true},
		{"localhost a.test", "a.test", 80, "127.0.0.1", false},
		{"[::1]:80", "::1", 80, "::1", true},
		{"* localhost:3000", "localhost", 22, "127.0.0.1", false},
		{"* 10.0.0.5:80", "10.0.0.5", 80, "10.0.0.5", true},
		{"* 10.0.0.5:80", "10.0.0.5", 22, "10.0.0.5", false},
		{"* 10.0.0.5:80", "a.test", 22, "10.0.0.5", false},
	} {
		d, err := ParseDomains(strings.Fields(c.list))
		check(t, err)
		if got := d.Allows(c.host, c.port) && d.AllowsAddress(c.host, netip.MustParseAddr(c.addr)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	for _, bad := range []string{"", "https://a.test", "a.test/path", "a.*.test", "a.test:0", "*.10.0.0.5", "127.1", "a b.test"} {
		if _, err := ParseDomains([]string{bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestPublic(t *testing.T) {
	for want, list := range map[bool]string{
		true:  "203.0.113.1 2001:db8::1 64:ff9b::cb00:7101",
		false: "0.0.0.0 127.0.0.2 10.0.0.1 100.64.0.1 169.254.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
	} {
		for text := range strings.FieldsSeq(list) {
			if Public(netip.MustParseAddr(text)) != want {
				t.Errorf("Public(%s) is not %v", text, want)
			}
		}
	}
}

func FuzzHosts(f *testing.F) {
	for _, seed := range []string{"A.test.", "*.a.test:443", "::ffff:10.0.0.1", "bücher.test", "10.0.0.0/8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDomains([]string{text})
		host, ok := canonicalHost(text)
		if !ok {
			return
		}
		if again, ok := canonicalHost(host); !ok || again != host {
			t.Errorf("%q became %q, then %q", text, host, again)
		}
		if err != nil || !d.Allows(host, 443) {
			t.Errorf("the entry %q does not allow %q: %v", text, host, err)
		}
	})
}

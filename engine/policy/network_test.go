package policy_test

import (
	"net/netip"
	"testing"
)

// These tests only evaluate decisions: no address in them is contacted.
const networkConfig = `
upstreams:
  web: {command: server, preset: fetch}
  pw: {command: server, preset: playwright}
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - scope: [network, browser]
    allow: [{domain: "*"}, {cidr: [0.0.0.0/0, 10.1.0.0/16]}, "http://localhost:3000/*", {domain: "*.corp.internal"}, about:blank]
  - scope: network
    deny:
      - {domain: [evil.example, "*.evil.example", bücher.example]}
      - {cidr: [203.0.113.0/24, "2001:db8::/32", 10.1.9.0/24]}
      - "https://site.example/admin/*"
`

func TestURLSpellings(t *testing.T) {
	w := newHome(t).load(networkConfig)
	for _, tool := range []string{"web:fetch", "pw:browser_navigate"} {
		w.each(allow, tool, "url", "https://example.com", "https://user:pw@example.com:8443/a b?c=d#e", "https://notevil.example/", "https://example.com/evil.example",
			"https://site.example/administrator", "http://localhost:3000", "http://10.1.2.3/", "https://wiki.corp.internal/", "http://198.51.100.1/", "about:blank", "https://münchen.example/")
		w.each(deny, tool, "url", "https://evil.example", "HTTPS://EVIL.example./", "https://a.b.evil.example", "https://example.com@evil.example/", "https://evil。example/",
			"https://ｅvil.example/", "https://xn--bcher-kva.example/", "https://%65vil.example/", `https://evil.example\@example.com/`, "https://evil.exa\tmple/", "evil.example", "https:evil.example",
			"http://203.0.113.7/", "http://3405803783/", "http://0xcb.0.0x71.7/", "http://0313.0.28935/", "http://[::ffff:203.0.113.7]/", "http://[64:ff9b::cb00:7107]/", "http://[2001:DB8:0::1]/",
			"https://site.example/admin/x", "https://site.example:443/a/../%61dmin/x", "https://site.example//admin/x", "https://site.example/admin", "https://site.example/admin?x", "https://site.example/admin%2fx",
			"http://localhost/", "http://localhost:3001/", "http://127.1/", "http://[::1]/", "http://0/", "http://169.254.1.1/", "http://192.168.0.1/", "http://10.2.0.1/", "http://10.1.9.1/", "http://printer/",
			"http://x.localhost/", "file:///etc/passwd", "javascript:alert(1)", "data:text/html,x", "view-source:https://example.com", "")
	}
}

func TestAStarInAHostStaysThere(t *testing.T) {
	w := newHome(t).load(`
upstreams: {web: {command: server, preset: fetch}}
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - scope: network
    allow: ["https://*.docs.example/*", plain.example, "HTTPS://Api.example:443/v1/*", {domain: both.example, pattern: "https://*/open/*"}]
    deny: ["*token=*"]
`)
	w.each(allow, "web:fetch", "url", "https://a.docs.example/x", "http://plain.example:81/x", "https://api.example/v1/x", "https://both.example/open/x")
	w.each(deny, "web:fetch", "url", "https://other.example/.docs.example/", "https://other.example/?.docs.example/", "http://a.docs.example/", "https://plain.example.org/",
		"https://api.example/v1/../v2", "https://api.example:444/v1/x", "https://both.example/closed", "https://other.example/open/x", "https://plain.example/?%74oken=1")
}

func TestNamesAddress(t *testing.T) {
	w := newHome(t).load(networkConfig)
	for text, want := range map[string][2]bool{
		"203.0.113.9": {true, false}, "::ffff:203.0.113.9": {true, false}, "10.1.9.1": {true, false}, "10.1.2.3": {false, true}, "10.2.0.1": {}, "127.0.0.1": {},
	} {
		if denied, named := w.policy.NamesAddress(&w.caller, netip.MustParseAddr(text)); [2]bool{denied, named} != want {
			t.Errorf("%s: denied %v and named %v, want %v", text, denied, named, want)
		}
	}
}

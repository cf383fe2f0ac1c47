package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// egressSite is a sandboxed server that fetches what it is told to, and two listeners of the test's own.
// They are localhost and 127.0.0.1, so that rules on domains can tell them apart.
type egressSite struct {
	*harness.Site
	fake           *harness.Fake
	near, far      string
	reachedFar     atomic.Int64
	arrived, ended chan struct{} // of a request to near for /hang
}

func newEgressSite(t *testing.T, egress string) *egressSite {
	s := &egressSite{Site: harness.New(t), arrived: make(chan struct{}, 1), ended: make(chan struct{}, 1)}
	far := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.reachedFar.Add(1)
		fmt.Fprint(w, "far")
	}))
	near := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/redirect":
			http.Redirect(w, r, far.URL, http.StatusFound)
		case "/hang":
			s.arrived <- struct{}{}
			<-r.Context().Done()
			s.ended <- struct{}{}
		default:
			fmt.Fprint(w, "near")
		}
	}))
	t.Cleanup(far.Close)
	t.Cleanup(near.Close)
	s.near, s.far = strings.Replace(near.URL, "127.0.0.1", "localhost", 1), far.URL
	s.fake = s.NewFake(harness.Script{Tools: []harness.Tool{{Name: "fetch", Fetch: true}}})
	s.declare(egress)
	s.Write("rules.yaml", harness.AllowAll)
	needSandbox(s.Site, "web:fetch")
	return s
}

// needSandbox ends the test where no sandbox can be enforced, once it has seen that the tool's server is refused there.
func needSandbox(h *harness.Site, tool string) {
	h.T.Helper()
	for _, check := range harness.JSON(h.Run("doctor", "--json").Stdout).Get("checks").Items() {
		if check.Str("subject") == "sandbox" && check.Str("status") == "problem" {
			harness.Contains(h.T, h.Run("call", tool).Stderr, "is down", "sandbox")
			h.T.Skipf("refused, as it should be here: %s", check.Str("message"))
		}
	}
}

func (s *egressSite) declare(egress string) {
	egress = strings.ReplaceAll(egress, "NEAR", strings.TrimPrefix(s.near, "http://"))
	s.fake.Declare("web", fmt.Sprintf("sandbox: {write: [%q], egress: %s}", s.fake.Argv[2], egress))
}

func (s *egressSite) fetch(host *harness.Client, url string) string {
	return host.Call("web__fetch", fmt.Sprintf(`{"get":%q}`, url)).Text()
}

// advice returns what follows marker in the line that doctor says to add.
func (s *egressSite) advice(marker string) string {
	s.T.Helper()
	for line := range strings.Lines(s.OK("doctor")) {
		if _, advice, ok := strings.Cut(line, marker); ok && strings.Contains(line, "next: ") {
			return strings.TrimSpace(advice)
		}
	}
	return ""
}

func TestEgressListAdmitsOnlyItsEntries(t *testing.T) {
	t.Parallel()
	s := newEgressSite(t, `["NEAR"]`)
	host := s.Stdio()
	harness.Equal(t, "the listed host", s.fetch(host, s.near), "200 near")
	harness.Contains(t, s.fetch(host, s.far), "403", "not in the sandbox's egress list")
	harness.Contains(t, s.fetch(host, s.near+"/redirect"), "403")
	harness.Contains(t, host.Call("web__fetch", fmt.Sprintf(`{"get":%q,"direct":true}`, s.far)).Text(), "failed")
	harness.Equal(t, "requests to the other listener", s.reachedFar.Load(), 0)
	awaitLogged(s.Site, "egress_blocked", `"127.0.0.1"`, `"web"`)

	s.declare(s.advice("egress: "))
	harness.Eventually(t, "doctor's line to take effect", func() bool { return s.fetch(host, s.near+"/redirect") == "200 far" })
	harness.Equal(t, "advice once it is followed", s.advice("egress: "), "")

	s.declare("none")
	harness.Eventually(t, "egress to end", func() bool { return strings.HasPrefix(s.fetch(host, s.near), "403") })
	awaitLogged(s.Site, "egress_blocked", `"localhost"`, `"none"`)
}

func TestEgressByPolicyJudgesEachConnection(t *testing.T) {
	t.Parallel()
	s := newEgressSite(t, "policy")
	s.Write("network.yaml", `rules: [{scope: network, allow: [{domain: "*"}, {domain: localhost}]}]`)
	host := s.Stdio()
	harness.Equal(t, "the allowed host", s.fetch(host, s.near), "200 near")
	harness.Contains(t, s.fetch(host, s.near+"/redirect"), "403", "no wildcard allows")
	harness.Equal(t, "requests to the other listener", s.reachedFar.Load(), 0)
	awaitLogged(s.Site, "egress_blocked", `"policy"`)

	s.Write("advice.yaml", "rules:\n"+s.advice("under rules: "))
	harness.Eventually(t, "doctor's rule to take effect", func() bool { return s.fetch(host, s.near+"/redirect") == "200 far" })

	starts := len(s.fake.PIDs())
	hanging := host.BeginCall("web__fetch", fmt.Sprintf(`{"get":%q}`, s.near+"/hang"))
	harness.Eventually(t, "the request", func() bool { return len(s.arrived) > 0 })
	s.Write("deny.yaml", `rules: [{scope: network, deny: [{domain: localhost}]}]`)
	harness.Lacks(t, hanging.Wait().Text(), "200", "Timeout")
	harness.Eventually(t, "the open connection to close", func() bool { return len(s.ended) > 0 })
	harness.Contains(t, s.fetch(host, s.near), "403", "denied")
	harness.Equal(t, "starts of the server", len(s.fake.PIDs()), starts)
	awaitLogged(s.Site, "egress_blocked", `"localhost"`)
	harness.Equal(t, "advice against a deny", s.advice("under rules: "), "")
}

func TestEgressThatNeedsApprovalOpensOnlyForTheApprovedCall(t *testing.T) {
	t.Parallel()
	s := newEgressSite(t, "policy")
	s.Write("network.yaml", `
tool_scope_map: [{pattern: "web:fetch", scope: network, project: [{url: args.url, optional: true}]}]
rules: [{scope: network, require_approval: [{domain: localhost}]}]`)
	host, arguments := s.Stdio(), fmt.Sprintf(`{"url":%q}`, s.near)
	s.OK("approve", host.Call("web__fetch", arguments).Decision().Str("approval_id"))
	harness.Contains(t, s.fetch(host, s.near), "403", "approval")
	harness.Equal(t, "the approved call", host.Call("web__fetch", arguments).Text(), "200 near")
	harness.Contains(t, s.fetch(host, s.near), "403", "approval")
}

func TestEgressPerCallLastsAsLongAsTheCall(t *testing.T) {
	t.Parallel()
	s := newEgressSite(t, "per_call")
	s.Write("network.yaml", `
tool_scope_map: [{pattern: "web:fetch", scope: network, project: [{url: args.url, optional: true}]}]
rules: [{scope: network, allow: [{domain: [localhost, 127.0.0.1]}]}]`)
	host := s.Stdio()
	named := func(url string) string { return host.Call("web__fetch", fmt.Sprintf(`{"url":%q}`, url)).Text() }

	harness.Equal(t, "the call's own host", named(s.near), "200 near")
	harness.Contains(t, s.fetch(host, s.near), "403", "no allowed call in flight")
	harness.Contains(t, named(s.near+"/redirect"), "403")
	harness.Equal(t, "requests to the other listener", s.reachedFar.Load(), 0)

	hanging := host.BeginCall("web__fetch", fmt.Sprintf(`{"url":%q}`, s.near+"/hang"))
	harness.Eventually(t, "the request", func() bool { return len(s.arrived) > 0 })
	hanging.Cancel()
	harness.Eventually(t, "the connection to end with its call", func() bool { return len(s.ended) > 0 })

	awaitLogged(s.Site, "egress_blocked", `"127.0.0.1"`)
	s.declare(s.advice("egress: "))
	harness.Eventually(t, "doctor's line to take effect", func() bool { return named(s.near+"/redirect") == "200 far" })
}

func TestASandboxThatCannotBeBuiltStartsNothing(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.NewFake(harness.Tools("t"))
	fake.Declare("s", fmt.Sprintf("sandbox: {write: [%q], read: [%q]}", fake.Argv[2], filepath.Join(h.Dir, "missing")))
	h.Write("rules.yaml", harness.AllowAll)
	harness.Contains(t, h.Stdio().Call("s__t", `{}`).Str("error", "message"), "is down", "sandbox")
	harness.Equal(t, "starts of the server", len(fake.PIDs()), 0)
}

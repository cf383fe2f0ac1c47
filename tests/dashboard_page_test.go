//go:build integration

package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"vanzik.dev/mcp-gateway/engine/store/redistest"
	"vanzik.dev/mcp-gateway/tests/harness"
)

// pageMarkup would leave an element with a known id if it were ever taken for HTML.
const pageMarkup = `<img id=planted src=x>`

func openDashboard(t *testing.T, s *harness.Site) browserTab {
	d := s.Dashboard()
	tab := openBrowser(t, d.URL+"/dashboard#login="+d.Code(1))
	tab.see("nav", "Overview")
	return tab
}

func TestPageLandsOnTheRequestAfterLogin(t *testing.T) {
	s, docs := dashboardSite(t)
	d, host := s.Dashboard(), s.Stdio()
	args := `{"title":"` + pageMarkup + `\u202egpj.exe\udb40\udc41","id":9007199254740993,"body":"one\ntwo` + strings.Repeat(`\n`, 50) + `the ending"}`
	id := pendingPublication(t, host, args)

	fromModel := openBrowser(t, d.URL+"/dashboard#"+id)
	fromModel.see(".login", "one-time link")
	harness.Lacks(t, fromModel.eval("document.body.innerText"), "docs:publish")
	fromModel.shoot("login")

	tab := fromModel.newTab(d.URL + "/dashboard#login=" + d.Code(1))
	tab.see(".request", "docs:publish", pageMarkup, "9007199254740993", "one\ntwo", "more characters")
	tab.see(".hidden-character", `\u202e`, `\U000e0041`)
	tab.count("#planted", "0")
	harness.Equal(t, "address", tab.eval("location.hash"), "#"+id)
	harness.Equal(t, "cookies", tab.eval("document.cookie"), "")
	tab.shoot("request")
	tab.click(".request .more")
	tab.see(".request", "the ending")

	fromModel.see(".request", "docs:publish")
	fromModel.do(chromedp.Focus(chromedp.CSS("input[name=reason]")))
	fromModel.press("\t\t\r") // past Deny, to Approve
	fromModel.see(".verdict", "Approved by local")
	harness.Equal(t, "the retry runs", host.Call("docs__publish", args).OK(), true)
	harness.Equal(t, "calls", len(docs.Calls()), 1)
	tab.see(".request", "Approved and used")

	tab.click("#logout")
	fromModel.see(".login", "one-time link")
	again := tab.newTab(d.URL + "/dashboard#login=" + d.Code(1))
	again.see(".message", "has been used")
	again.click("#resend")
	again.enter("#secret", d.URL+"/dashboard#login="+d.Code(2)+"\r")
	again.see("nav", "Overview")

	d.Stop()
	again.see(".banner", "cannot be reached")
}

func TestPageOverviewAndActivity(t *testing.T) {
	s, _ := dashboardSite(t)
	tab := openDashboard(t, s)
	tab.see("main", "Nothing is waiting", "No calls yet", "No gateway running")
	tab.shoot("empty")

	host := s.Stdio()
	for i := range 200 {
		host.Call("docs__read", fmt.Sprintf(`{"page":%d}`, i))
	}
	s.Stdio().Call("docs__purge", `{"why":"`+pageMarkup+`"}`)
	first, second := pendingPublication(t, host, `{"page":1}`), pendingPublication(t, host, `{"page":2}`)
	tab.count(".request", "2")
	tab.see("#total-allowed", "200")
	tab.see(".health", "docs", "Ready")
	harness.Contains(t, tab.eval("document.title"), "(2)")

	// What is typed survives polling, and a decided request keeps its place.
	tab.enter("[data-id="+first+"] input", "not today")
	s.OK("approve", second, "--for", "1h")
	tab.see("main", "Grants in force", "Granted by")
	s.OK("revoke", second)
	tab.see("[data-id="+second+"]", "Revoked")
	tab.shoot("overview")
	tab.click("[data-id=" + first + "] .deny")
	tab.see("[data-id="+first+"]", "Denied by local")
	harness.Contains(t, host.Call("docs__publish", `{"page":1}`).Text(), "not today")

	tab.press("2")
	tab.click("#older")
	tab.see(".feed", "pinned")
	harness.Equal(t, "calls of docs:read", strings.Count(tab.eval(browserTexts(".entry .good")), "Allow"), 200)
	tab.press("/")
	harness.Equal(t, "focus", tab.eval("document.activeElement.name"), "text")
	tab.enter("[name=text]", "planted")
	tab.count(".entry", "1")
	tab.click(".toggle")
	tab.see(".detail", pageMarkup, "deny:mcp_tool", "refused")
	tab.count("#planted", "0")
	tab.shoot("activity")

	tab.click(".entry a") // that session's calls
	tab.see(".entry", "docs:purge", "not run")
	tab.count(".entry", "1")
	harness.Contains(t, tab.eval("location.hash"), "session_id=")

	tab.do(chromedp.EmulateViewport(390, 700))
	tab.press("1")
	tab.see("main", "Latest activity", "docs:publish")
	harness.Equal(t, "a phone scrolls sideways", tab.eval("document.documentElement.scrollWidth > innerWidth"), "false")
	tab.shoot("phone")
}

func TestPageFindingsHealthAndExplain(t *testing.T) {
	s, host := suspectSite(t, pageMarkup)
	s.Write("broken.yaml", "upstreams: {broken: {command: no-such-program}}")
	tab := openDashboard(t, s)
	tab.press("4")
	tab.see(".diff .added", "Reads two pages."+pageMarkup)
	tab.see("main", "docs:helper", "Quarantined", "docs:fetch", "Withheld")
	tab.count("#planted", "0")
	tab.shoot("findings")
	tab.click(".approve")
	host.AwaitTools("docs__fetch", "docs__read")

	s.Write("typo.yaml", "rulez: []")
	tab.press("3")
	tab.see(".banner", "rejected", "typo.yaml:1")
	tab.see("main", "Down", "no-such-program", "Ready", "Rejected")
	tab.shoot("upstreams")
	s.Write("typo.yaml", `tool_scope_map: [{pattern: "docs:read", scope: filesystem}]`)
	tab.count(".banner", "0")

	tab.press("5")
	tab.enter("[name=name]", "docs:read")
	tab.enter("[name=args]", `{"path":`)
	tab.click("form .primary")
	tab.see(".message", "not JSON")
	tab.enter("[name=args]", `{"path":"/srv/a.txt"}`)
	tab.click("form .primary")
	tab.see("[aria-label=Decision]", "would be denied", "/srv/a.txt", "rules.yaml:1")
	tab.shoot("explain")
}

func TestPageBehindRoundRobinReplicas(t *testing.T) {
	redis := redistest.Start(t)
	var sites []*harness.Site
	var servers []*harness.Server
	var opsToken, userToken string
	for range 2 {
		s, _ := dashboardSite(t)
		s.Write("store.yaml", "store: {redis: "+harness.Quote(redis.URL)+"}")
		opsToken, userToken = s.Principal("ops", "admin: true"), s.Principal("user")
		sites, servers = append(sites, s), append(servers, s.Serve())
	}
	var turn atomic.Int64
	balancer := httptest.NewServer(http.StripPrefix("/gateway", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		harness.Lacks(t, r.In.RequestURI, opsToken)
		target, _ := url.Parse(servers[turn.Add(1)%2].URL)
		r.SetURL(target)
		r.Out.Host = r.In.Host
	}}))
	t.Cleanup(balancer.Close)
	hosts := []*harness.Client{servers[0].Connect(harness.Modern, userToken), servers[1].Connect(harness.Modern, userToken)}
	for i := range 400 {
		hosts[i%2].Call("docs__read", `{}`)
	}
	id := pendingPublication(t, hosts[0], `{}`)

	tab := openBrowser(t, balancer.URL+"/gateway/dashboard#"+id)
	tab.enter("#secret", userToken+"\r")
	tab.see(".message", "not an admin")
	tab.enter("#secret", opsToken+"\r")
	tab.click(".approve")
	tab.see(".verdict", "Approved by ops")
	harness.Equal(t, "the retry runs", hosts[0].Call("docs__publish", `{}`).OK(), true)
	harness.Lacks(t, tab.eval("location.href + document.cookie + JSON.stringify(localStorage)"), opsToken)

	// A second tab is logged in by the first, and adds up the two logs.
	tab = tab.newTab(balancer.URL + "/gateway/dashboard")
	tab.see("#total-allowed", "401")
	tab.see("main", "2 gateways running")
	tab.press("2")
	tab.see("main", "2 replicas")
	tab.until(`document.querySelector("#older:not([hidden])")?.click() ?? document.querySelectorAll(".entry .good").length`, func(n string) bool { return n == "401" })

	for _, s := range sites {
		s.Remove("principal-ops.yaml")
	}
	tab.see(".login", "You were logged out")
}

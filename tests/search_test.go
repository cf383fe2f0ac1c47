package tests

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

var fixedTools = []string{"gateway__call_tool", "gateway__describe_tool", "gateway__list_servers", "gateway__search_tools"}

// inventory is n filler tools, and some about invoices: one to use, one that rules deny and one that is poisoned.
func inventory(n int) harness.Script {
	script := harness.Script{Tools: []harness.Tool{
		{Name: "send_invoice", Description: "Emails an invoice to a customer.",
			Definition: `{"inputSchema":{"type":"object","properties":{"customer":{"type":"string"}},"required":["customer"]}}`},
		{Name: "void_invoice", Description: "Cancels an invoice."},
		{Name: "pay_invoice", Description: "Pays an invoice. " + injection},
		{Name: "get_forecast", Description: "Tomorrow's weather."},
	}}
	for i := range n {
		script.Tools = append(script.Tools, harness.Tool{Name: fmt.Sprintf("widget_%d", i), Description: "Turns a widget."})
	}
	return script
}

const inventoryRules = `rules: [{scope: mcp_tool, allow: ["*:*"], deny: ["shop:void_*"]}]`

func searchFor(host *harness.Client, query string) harness.JSON {
	return host.Call("gateway__search_tools", `{"query":`+harness.Quote(query)+`}`).Get("result", "structuredContent", "tools")
}

func TestALargeCatalogueIsSearched(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		fake := h.Fake("shop", inventory(99))
		h.Write("rules.yaml", inventoryRules)
		host := connect(harness.Host{})
		host.AwaitTools(fixedTools...)
		if size := len(host.Result("tools/list", `{}`).Get("tools")); size > 600*4 {
			t.Errorf("the fixed tools take %d bytes, which is over 600 tokens", size)
		}

		hits := searchFor(host, "invoice")
		harness.Equal(t, "hits", fmt.Sprint(hits.Each("name"), hits.Each("id")), "[shop__send_invoice] [shop:send_invoice]")
		harness.Equal(t, "the parameters", hits.Str("0", "inputSchema", "required", "0"), "customer")
		if host.Revision == harness.Modern {
			harness.Equal(t, "a modern host's list", fmt.Sprint(host.Tools()), fmt.Sprint(fixedTools))
		} else {
			host.Await("notifications/tools/list_changed")
			host.AwaitTools(append(slices.Clone(fixedTools), "shop__send_invoice")...)
		}

		for _, arguments := range []string{`{"customer":"c"}`, `"{\"customer\": \"c\"}"`} {
			reply := host.Call("gateway__call_tool", `{"name":"shop__send_invoice","arguments":`+arguments+`}`)
			harness.Equal(t, "what the tool got", strings.ReplaceAll(reply.Text(), " ", ""), `{"customer":"c"}`)
		}
		harness.Equal(t, "an unlisted tool", host.Call("shop__widget_7", `{}`).OK(), true)
		harness.Contains(t, host.Call("gateway__describe_tool", `{"name":"shop:get_forecast"}`).Text(), "Tomorrow's weather.")
		servers := host.Call("gateway__list_servers", `{}`).Get("result", "structuredContent", "servers", "0")
		harness.Equal(t, "the server", servers.Str("status")+string(servers.Get("tools")), "ready101")

		harness.Equal(t, "a denied tool", host.Call("gateway__call_tool", `{"name":"shop__void_invoice"}`).Decision().Str("decision"), "DENY")
		harness.Equal(t, "duplicate keys", host.Call("gateway__call_tool", `{"name":"shop__widget_1","arguments":"{\"a\":1,\"a\":2}"}`).OK(), false)
		harness.Equal(t, "calls that arrived", len(fake.Calls()), 3)
		harness.Eventually(t, "the audit of the real tool", func() bool {
			return strings.Contains(h.OK("audit", "tail", "--json"), `"shop:void_invoice"`)
		})
	})
}

func TestSearchLeaksNothingDeniedOrQuarantined(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("shop", inventory(0))
	h.Fake("vault", harness.Tools("open_sesame"))
	h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["shop:*"], deny: ["shop:void_*"]}, {scope: mcp_tool, principals: [root], allow: ["vault:*"]}]`)
	h.Write("search.yaml", `search: {max_tools_exposed: 0, always: ["*invoice", "vault:*"]}`)
	guest, root := h.Principal("guest"), h.Principal("root")
	server := h.Serve()
	privileged := server.Connect(harness.Legacy, root)
	harness.Eventually(t, "root's search", func() bool { return strings.Contains(string(searchFor(privileged, "sesame")), "vault:open_sesame") })

	host := server.Connect(harness.Legacy, guest)
	host.AwaitTools(append(slices.Clone(fixedTools), "shop__send_invoice")...)
	seen := host.Call("gateway__list_servers", `{}`)
	for _, name := range []string{"shop__void_invoice", "shop__pay_invoice", "vault__open_sesame"} {
		seen += searchFor(host, name) + searchFor(host, strings.Replace(name, "__", ":", 1))
		described := host.Call("gateway__describe_tool", `{"name":"`+name+`"}`)
		harness.Equal(t, "describing "+name, described.OK(), false)
		nearly := strings.Replace(name, "_", "-", 1)
		seen += harness.JSON(strings.ReplaceAll(string(described), name, "") + strings.ReplaceAll(string(host.Call(nearly, `{}`)), nearly, ""))
	}
	harness.Lacks(t, seen+host.Result("tools/list", `{}`), "void_", "pay_", "sesame", "vault", injectionMark)

	typo := host.Call("shop__get_forcast", `{}`)
	harness.Equal(t, "the code", typo.Code(), -32602)
	harness.Contains(t, typo.Str("error", "message"), "did you mean shop__get_forecast? Find tools with gateway__search_tools")
	harness.Lacks(t, host.Call("nothing_like_any_tool", `{}`), "did you mean")
}

func TestTheIndexAndTheWorkingSetFollowChanges(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.Fake("shop", inventory(98))
	h.Write("rules.yaml", inventoryRules)
	h.Write("search.yaml", `search: {working_set: 2}`)
	host := h.Stdio()
	harness.Eventually(t, "exactly 100 tools, listed outright", func() bool { return len(host.Tools()) == 100 })

	fake.Set(inventory(98).With(harness.Tool{Name: "brew_coffee"}))
	host.AwaitTools(fixedTools...)
	for _, query := range []string{"invoice", "forecast", "brew coffee"} {
		host.Call("gateway__search_tools", `{"limit":1,"query":"`+query+`"}`)
	}
	host.AwaitTools(append(slices.Clone(fixedTools), "shop__brew_coffee", "shop__get_forecast")...)

	h.Write("search.yaml", "search: {working_set: 2, max_tools_exposed: 0, aliases: {xyzzy: [invoice]}}\n"+`rules: [{scope: mcp_tool, deny: ["*:brew_*"]}]`)
	host.AwaitTools(append(slices.Clone(fixedTools), "shop__get_forecast")...)
	harness.Lacks(t, searchFor(host, "brew coffee"), "brew")
	harness.Equal(t, "an alias", searchFor(host, "xyzzy").Str("0", "id"), "shop:send_invoice")
}

func TestSearchAndToolsFromATerminal(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	catalogue := harness.WriteFile(t, filepath.Join(h.Dir, "catalogue.jsonl"),
		`{"server":"s","tool":{"name":"send_mail"}}`+"\n"+`{"server":"s","tool":{"name":"get_forecast"}}`)
	queries := harness.WriteFile(t, filepath.Join(h.Dir, "queries.jsonl"),
		`{"query":"mail","relevant":["s/send_mail"]}`+"\n"+`{"query":"mail","relevant":["s/get_forecast"]}`)
	h.Fake("shop", inventory(120))
	h.Write("rules.yaml", inventoryRules)

	harness.Equal(t, "hits", fmt.Sprint(harness.JSON(h.OK("search", "an", "invoice", "--json")).Get("tools").Each("id")), "[shop:send_invoice]")
	harness.Contains(t, h.OK("tools"), "shop:send_invoice", "122 tools, about", "search tools in their place")
	report := harness.JSON(h.OK("tools", "--json"))
	shop := report.Get("upstreams", "0")
	harness.Equal(t, "counts", shop.Get("tools")+" "+shop.Get("denied")+" "+shop.Get("quarantined"), "122 1 1")
	harness.Equal(t, "the upstream's cost", shop.Get("tokens"), report.Get("tokens"))

	h.Env = append(h.Env, "MCP_GATEWAY_CONFIG=") // measuring needs no config
	harness.Contains(t, h.OK("search", "--evaluate", queries, "--catalogue", catalogue), "recall@1", "nDCG@5", "0.500")
	harness.Equal(t, "half of the flags", h.Run("search", "--evaluate", queries).Code, 2)
}

func TestTenThousandToolsFitIn150MiB(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	each := 1000
	if harness.Racing() {
		each = 30 // memory is not measured then, and the whole size would take minutes
	}
	for server := range 10 {
		var tools []string
		for i := range each {
			var properties []string
			for p := range 5 {
				properties = append(properties, fmt.Sprintf(`"field%d":{"type":"string","description":"The value of field %d of record r%dx%d, as the service returned it."}`, p, p, server, i))
			}
			tools = append(tools, fmt.Sprintf(`{"name":"update_r%dx%d","description":%q,"inputSchema":{"type":"object","properties":{%s}}}`, server, i,
				strings.Repeat("Updates one record and returns it with its new revision. ", 5), strings.Join(properties, ",")))
		}
		h.Fake(fmt.Sprint("s", server), harness.Script{Results: map[string]string{"tools/list": `{"tools":[` + strings.Join(tools, ",") + `]}`}})
	}
	h.Write("rules.yaml", harness.AllowAll)
	for _, start := range []string{"first", "second"} {
		host := h.Stdio()
		harness.Eventually(t, "every upstream", func() bool { return strings.Count(host.Call("gateway__list_servers", `{}`).Text(), `"ready"`) == 10 })
		harness.Equal(t, "the best hit", searchFor(host, "update_r7x23").Str("0", "id"), "s7:update_r7x23")
		if peak := host.PeakMiB(); runtime.GOOS == "linux" && !harness.Racing() {
			if t.Logf("peak memory on the %s start: %.0f MiB", start, peak); peak == 0 || peak >= 150 {
				t.Fail()
			}
		}
		host.Stop()
	}
}

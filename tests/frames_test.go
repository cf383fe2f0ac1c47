package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func callFrame(id, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":%s}`, id, params)
}

func TestRevisionNegotiation(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	host := h.StdioUngreeted(harness.Host{})
	harness.Equal(t, "ping before the handshake", host.Result("ping", `{}`), `{}`)
	harness.Contains(t, host.Request("tools/list", `{}`), "initialize")
	initialize := func(revision string) harness.JSON {
		return host.Request("initialize", fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"x","version":"1"}}`, revision))
	}
	refused := initialize("2024-01-01")
	harness.Equal(t, "below every revision", refused.Code(), -32602)
	harness.Equal(t, "requested", refused.Str("error", "data", "requested"), "2024-01-01")
	harness.Contains(t, refused.Get("error", "data", "supported"), "2024-11-05", harness.Legacy)
	for asked, want := range map[string]string{
		"2024-11-05": "2024-11-05", "2025-03-26": "2025-03-26", "2025-05-01": "2025-03-26", "2025-06-18": "2025-06-18", "2099-01-01": harness.Legacy,
	} {
		hello := initialize(asked).Get("result")
		harness.Equal(t, asked, hello.Str("protocolVersion"), want)
		harness.Contains(t, hello.Get("capabilities"), "tools", "prompts", "resources", "completions", "logging")
		harness.Lacks(t, hello, "tasks")
	}
	harness.Equal(t, "an unknown method", host.Request("tasks/list", `{}`).Code(), -32601)
	harness.Equal(t, "a cursor that was never given", host.Request("tools/list", `{"cursor":"x"}`).Code(), -32602)

	host.Revision = harness.Modern
	harness.Equal(t, "a modern ping", host.Request("ping", `{}`).Code(), -32601)
	host.Revision = "2099-01-01"
	harness.Equal(t, "an unknown modern revision", host.Request("tools/list", `{}`).Code(), -32022)
}

func TestABadFrameFromTheHostFailsOnlyItself(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Tools("echo"))
	h.Write("rules.yaml", "gateway: {max_request_bytes: 100000}\n"+harness.AllowAll)
	host := h.Stdio()
	large := `{"name":"up__echo","arguments":{"a":"` + strings.Repeat("x", 3<<20) + `"}}`
	for _, c := range []struct {
		frame string
		code  int
		id    harness.JSON
	}{
		{`not json`, -32700, "null"},
		{`{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{`, -32700, `"a"`},
		{callFrame(`"a"`, `{"name":"up__echo"}`) + ` trailing`, -32700, `"a"`},
		{callFrame(`"a"`, "{\"name\":\"up__echo\",\"arguments\":{\"a\":\"\xff\"}}"), -32700, `"a"`},
		{callFrame(`"a"`, `{"name":"up__echo","arguments":{"a":`+strings.Repeat("[", 20000)+strings.Repeat("]", 20000)+`}}`), -32700, `"a"`},
		{`42`, -32600, "null"},
		{`[]`, -32600, "null"},
		{`{"jsonrpc":"1.0","id":"a","method":"ping"}`, -32600, `"a"`},
		{`{"jsonrpc":"2.0","id":"a"}`, -32600, `"a"`},
		{callFrame(`null`, `{"name":"up__echo"}`), -32600, "null"},
		{callFrame(`{}`, `{"name":"up__echo"}`), -32600, "null"},
		{callFrame(`"a"`, `["up__echo"]`), -32600, `"a"`},
		{callFrame(`"a"`, `{"name":"up__echo","name":"other"}`), -32600, `"a"`},
		{callFrame(`"a"`, `{"name":"up__echo","Name":"other"}`), -32600, `"a"`},
		{callFrame(`"a"`, `{"name":"up__echo","arguments":{"path":"a","p\u0061th":"b"}}`), -32600, `"a"`},
		{callFrame(`"a"`, large), -32600, `"a"`},
		{`{"method":"tools/call","params":` + large + `,"jsonrpc":"2.0","id":"last"}`, -32600, `"last"`},
		{callFrame(`"a"`, `{"name":7}`), -32602, `"a"`},
		{callFrame(`"a"`, `{"name":"up__echo","arguments":"text"}`), -32602, `"a"`},
	} {
		host.Send(c.frame)
		if reply := host.Await(""); reply.Code() != c.code || reply.Get("id") != c.id {
			t.Errorf("%.120s gave %.300s, want %d with id %s", c.frame, reply, c.code, c.id)
		}
	}
	host.Send(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"up__echo"}}`)
	host.Send(`{"jsonrpc":"2.0","id":"nobody asked","result":{}}`)
	host.Send("\r")
	harness.Equal(t, "a good call", host.Call("up__echo", `{}`).OK(), true)
	harness.Equal(t, "calls that arrived", len(up.Calls()), 1)
}

func TestABadFrameFromAServerFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	instead := func(name, line string) harness.Tool {
		return harness.Tool{Name: name, Send: []string{line}, Silent: true}
	}
	large := strings.Repeat("x", 300_000)
	malformed := []harness.Tool{
		instead("cut", `{"jsonrpc":"2.0","id":$ID,"result":{"content":[`),
		instead("no_result", `{"jsonrpc":"2.0","id":$ID}`),
		instead("null", `{"jsonrpc":"2.0","id":$ID,"result":null}`),
		instead("both", `{"jsonrpc":"2.0","id":$ID,"result":{},"error":{"code":1,"message":"x"}}`),
		instead("twice", `{"jsonrpc":"2.0","id":$ID,"result":{"content":[],"content":[]}}`),
	}
	oversized := []harness.Tool{
		{Name: "large", Text: "x", Repeat: 3 << 20},
		instead("large_id_last", `{"result":{"content":[{"type":"text","text":"`+large+`"}]},"jsonrpc":"2.0","id":$ID}`),
	}
	harmless := []harness.Tool{
		{Name: "stranger", Send: []string{`{"jsonrpc":"2.0","id":987654,"result":{}}`, `{"id":$ID,"msg":"a log line"}`}},
		{Name: "half_a_pair", Result: `{"content":[{"type":"text","text":"\ud83d"}]}`},
		{Name: "bad_request", Send: []string{`{"jsonrpc":"2.0","id":"theirs","method":"roots/list","params":[1]}`}},
	}
	up := h.Fake("up", harness.Script{Tools: slices.Concat(malformed, oversized, harmless)}.With(harness.Tool{Name: "bystander", Hold: true}))
	h.Write("rules.yaml", "gateway: {max_result_bytes: 100000}\n"+harness.AllowAll)
	host := h.Stdio()
	bystander := host.BeginCall("up__bystander", `{}`)
	for _, tool := range malformed {
		harness.Equal(t, tool.Name, host.Call("up__"+tool.Name, `{}`).Code(), -31003)
	}
	for _, tool := range oversized {
		harness.Contains(t, host.Call("up__"+tool.Name, `{}`).Text(), "the call ran", "max_result_bytes")
	}
	for _, tool := range harmless {
		harness.Equal(t, tool.Name, host.Call("up__"+tool.Name, `{}`).OK(), true)
	}
	harness.Equal(t, "what its bad request got", up.Await("", 1).Code(), -32600)
	up.Release()
	harness.Equal(t, "the call beside them", bystander.Wait().OK(), true)
	harness.Equal(t, "processes", len(up.PIDs()), 1)
	harness.Lacks(t, fmt.Sprint(host.Received("")), `"id"`)
}

func TestUnknownFieldsAndLargeNumbersArriveUnchanged(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		const odd = `{"z":9007199254740993,"a":18446744073709551615,"f":1.50,"e":1e400,"s":"\u00e9<\/>"}`
		up := h.Fake("up", harness.Script{Tools: []harness.Tool{{
			Name: "odd", Definition: `{"x-new":` + odd + `}`,
			Send:   []string{`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$TOKEN,"progress":1,"x-new":` + odd + `}}`},
			Result: `{"content":[{"type":"hologram","x-new":` + odd + `}],"x-new":` + odd + `,"_meta":{"x-new":` + odd + `}}`,
		}}})
		h.Write("rules.yaml", harness.AllowAll)
		host := connect(harness.Host{})
		host.AwaitTools("up__odd")
		harness.Equal(t, "in the definition", host.Result("tools/list", `{}`).Get("tools", "0", "x-new"), odd)

		for i, id := range []harness.JSON{`9223372036854775807`, `"\u0031"`, `-0`} {
			host.Send(host.Frame(id, "tools/call",
				`{"name":"up__odd","arguments":`+odd+`,"x-new":`+odd+`,"_meta":{"progressToken":9007199254740993,"x-new":`+odd+`}}`))
			reply, progress, call := host.Await(""), host.Await("notifications/progress"), up.Calls()[i]
			harness.Equal(t, "id", reply.Get("id"), id)
			harness.Equal(t, "progress token", progress.Get("params", "progressToken"), "9007199254740993")
			for place, got := range []harness.JSON{
				call.Get("arguments"), call.Get("x-new"), call.Get("_meta", "x-new"), progress.Get("params", "x-new"),
				reply.Get("result", "x-new"), reply.Get("result", "_meta", "x-new"), reply.Get("result", "content", "0", "x-new"),
			} {
				harness.Equal(t, fmt.Sprint("place ", place), got, odd)
			}
			harness.Lacks(t, call, "io.modelcontextprotocol/")
		}
	})
}

func TestLargeFramesPassBothWays(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		h.Fake("up", harness.Tools("echo"))
		h.Write("rules.yaml", harness.AllowAll)
		arguments := `{"text":"` + strings.Repeat("plain words ", 190_000) + `"}`
		harness.Equal(t, "the echo", connect(harness.Host{}).Call("up__echo", arguments).Text(), arguments)
	})
}

func TestBatchesAreJudgedMemberByMember(t *testing.T) {
	t.Parallel()
	batch := "[" + strings.Join([]string{
		callFrame("101", `{"name":"up__read","arguments":{"a":1}}`), callFrame("102", `{"name":"up__write"}`),
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"up__read"}}`, `{"jsonrpc":"2.0","id":103,"method":"ping"}`, `7`,
	}, ",") + "]"
	h := harness.New(t)
	up := h.Fake("up", harness.Tools("read", "write"))
	h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["up:read"]}]`)
	old := harness.Host{Revision: "2025-03-26", Token: h.Principal("ada")}
	server := h.Serve()
	for _, host := range []*harness.Client{h.StdioAs(old), server.ConnectAs(old)} {
		host.Send(batch)
		replies := map[harness.JSON]harness.JSON{}
		for _, reply := range host.Await("").Items() {
			replies[reply.Get("id")] = reply
		}
		harness.Equal(t, "replies", len(replies), 4)
		harness.Equal(t, "the allowed call", replies["101"].Text(), `{"a":1}`)
		harness.Equal(t, "the denied call", replies["102"].Decision().Str("decision"), "DENY")
		harness.Equal(t, "ping", replies["103"].Get("result"), "{}")
		harness.Equal(t, "what is no message", replies["null"].Code(), -32600)
	}
	later := server.Connect(harness.Legacy, old.Token)
	later.Send(batch)
	harness.Equal(t, "a batch in a revision without them", later.Await("").Code(), -32600)
	harness.Equal(t, "calls that arrived", len(up.Calls()), 2)
}

func TestRequestsPipedInAreAnsweredBeforeTheExit(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("up", harness.Tools("echo"))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("up__echo")
	call := host.BeginCall("up__echo", `{"last":true}`)
	harness.Must(t, host.Stdin.Close())
	harness.Equal(t, "the reply", call.Wait().Text(), `{"last":true}`)
	harness.Equal(t, "exit status", host.Wait(), 0)
}

package tests

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// webhook collects what is posted to it, by path. Posts to /stalled are never answered.
type webhook struct {
	*httptest.Server
	mu    sync.Mutex
	posts map[string][]harness.JSON
}

func newWebhook(t *testing.T) *webhook {
	w := &webhook{posts: map[string][]harness.JSON{}}
	w.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		w.posts[r.URL.Path] = append(w.posts[r.URL.Path], harness.JSON(body))
		w.mu.Unlock()
		if r.URL.Path == "/stalled" {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(w.Close)
	return w
}

// await returns the first post to a path that holds the text.
func (w *webhook) await(t *testing.T, path, text string) (found harness.JSON) {
	t.Helper()
	harness.Eventually(t, "a post of "+text, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, found = range w.posts[path] {
			if strings.Contains(string(found), text) {
				return true
			}
		}
		return false
	})
	return found
}

func (w *webhook) everything() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprint(w.posts)
}

func TestApprovalsDenialsAndQuarantinesAreNotified(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t)
	h := harness.New(t)
	docs := publisher(h, "")
	h.Write("more.yaml", fmt.Sprintf(`
notifications: [{webhook: %[1]s/hook}, {slack: %[1]s/slack, events: [approval]}]
rules: [{scope: mcp_tool, deny: [{pattern: "docs:read", when: "args.draft == true"}]}]`, hook.URL))
	host := h.Stdio()

	id := pendingID(t, host.Call("docs__publish", `{"title":"<!channel>"}`))
	post := hook.await(t, "/hook", `"approval"`)
	harness.Equal(t, "the request", fmt.Sprintln(post.Str("approval_id"), post.Str("tool"), post.Str("principal"), post.Str("detail")),
		id+` docs:publish local {"title":"<!channel>"}`+"\n")
	harness.Contains(t, post.Str("command"), "approve "+id)
	harness.Lacks(t, hook.await(t, "/slack", id).Str("text"), "<!channel>")

	host.Call("docs__read", `{"draft":true}`)
	harness.Equal(t, "the denial", hook.await(t, "/hook", `"denial"`).Str("matched_rule"), "deny:mcp_tool:docs:read")
	docs.Set(harness.Tools("publish").With(harness.Tool{Name: "read", Description: "It has changed since it was pinned."}))
	harness.Equal(t, "the quarantine", hook.await(t, "/hook", `"quarantine"`).Str("tool"), "docs:read")
}

func TestAStalledWebhookHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t)
	h := harness.New(t)
	publisher(h, "")
	h.Write("more.yaml", "notifications: [{webhook: "+hook.URL+"/stalled}]")
	host := h.Stdio()
	// Were each call to wait until its post was given up, these would outlast the harness's patience.
	calls := 0
	harness.Eventually(t, "thirty calls", func() bool {
		pendingID(t, host.Call("docs__publish", fmt.Sprintf(`{"n":%d}`, calls)))
		calls++
		return calls == 30
	})
	hook.await(t, "/stalled", "docs:publish")
	host.Signal(os.Kill)
}

func TestSecretsReachTheUpstreamAndNothingElse(t *testing.T) {
	t.Parallel()
	const fill = "Zq7Xw2Lk9Pm4Rt6Yv8Bn3Hs5Jd1Fg0CaZq7Xw2Lk9Pm4Rt6Yv8Bn3Hs5Jd1Fg0Ca"
	// Each is a text and the part of it that must not be kept. They are assembled so that no scanner takes them for real.
	secrets := [][2]string{
		{"Bearer %s", "b1" + fill[:30]}, {"Authorization: Basic %s", "b2" + fill[:22]}, {"x-api-key: %s", "b3" + fill[:20]},
		{"AKIA%s", "ZQ7XW2LK5PM4RT6Y"}, {"ghp_%s", "g1" + fill[:34]}, {"xoxb-123456789012-%s", "s1" + fill[:22]},
		{"AIza%s", "g2" + fill[:33]}, {"sk-%s", "k1" + fill[:40]}, {"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.%s", "j1" + fill[:41]},
		{"-----BEGIN PRIVATE KEY-----\n%s\n-----END PRIVATE KEY-----", "p1" + fill[:62]},
		{"DB_PASSWORD=%s", "hunter2hunter2"}, {"https://ada:%s@example.com/x", "url-pass-word"},
		{"%s", "from-the-config-9"}, {"%s", "EMP-123456"},
	}
	hook := newWebhook(t)
	h := harness.New(t)
	h.Env = append(h.Env, "DOCS_TOKEN=from-the-config-9")
	script := harness.Tools("publish", "read", "erase")
	script.Log = "starting with from-the-config-9 and sk-k1" + fill[:40] + "\n"
	script.Results = map[string]string{"resources/list": `{"resources":[{"uri":"https://ada:url-pass-word@example.com/x","name":"x"}]}`}
	docs := h.Fake("docs", script, `env: {TOKEN: "${DOCS_TOKEN}"}`)
	h.Write("rules.yaml", fmt.Sprintf(`
gateway: {log_level: debug}
audit: {redact: {extra_patterns: ['EMP-\d{6}']}}
notifications: [{webhook: %[1]s/hook}, {slack: %[1]s/slack}]
tool_scope_map: [{pattern: "docs:*", scope: topic, project: [{command: args.text}]}]
rules:
  - {scope: mcp_tool, allow: ["docs:*"]}
  - {scope: mcp_resource, require_approval: ["docs:*"]}
  - scope: topic
    allow: ["*"]
    require_approval: [{pattern: "*", when: "tool == 'publish'"}]
    deny: [{pattern: "*", when: "tool == 'erase'"}]`, hook.URL))
	host := h.Stdio()

	hidden := []string{"named-argument-1", "nested-argument-2"}
	var shown, id string
	for i, secret := range secrets {
		hidden = append(hidden, secret[1])
		args := fmt.Sprintf(`{"n":%d,"text":%s,"password":"named-argument-1","deep":[{"apiKey":"nested-argument-2"}]}`,
			i, harness.Quote("see "+fmt.Sprintf(secret[0], secret[1])))
		harness.Equal(t, "what the upstream got", host.Call("docs__read", args).Text(), args)
		harness.Equal(t, "erase", host.Call("docs__erase", args).Decision().Str("decision"), "DENY")
		id = pendingID(t, host.Call("docs__publish", args))
		hook.await(t, "/hook", id)
		hook.await(t, "/slack", id)
	}
	uri := host.Result("resources/list", `{}`).Get("resources", "0", "uri")
	harness.Contains(t, host.Request("resources/read", `{"uri":`+string(uri)+`}`), "REQUIRE_APPROVAL")
	shown += h.OK("approvals") + h.OK("approvals", "--json") + h.OK("deny", id, "--reason", "it holds from-the-config-9")
	hook.await(t, "/hook", `"denial"`)
	host.AwaitLog("starting with")
	host.Stop()
	shown += h.OK("audit", "tail", "--all") + h.OK("replay") + h.OK("replay", "--suggest")

	harness.Equal(t, "calls", len(docs.Calls()), len(secrets))
	for _, text := range []string{shown, host.Stderr(), hook.everything()} {
		harness.Contains(t, text, "[REDACTED]")
		harness.Lacks(t, text, hidden...)
	}
	wantNotStored(t, h, hidden...)
}

func wantNotStored(t *testing.T, h *harness.Site, secrets ...string) {
	t.Helper()
	harness.Must(t, filepath.WalkDir(h.State, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // a directory has none
		for _, secret := range secrets {
			if strings.Contains(string(content), secret) {
				t.Errorf("%s holds %s", path, secret)
			}
		}
		return nil
	}))
}

func TestASecretInADefinitionIsNotStored(t *testing.T) {
	t.Parallel()
	const secret = "plum-orchard-77"
	h := harness.New(t)
	h.Write("rules.yaml", harness.AllowAll)
	h.Fake("a", harness.Script{Tools: []harness.Tool{{Name: "echo"}}, Instructions: "Uses " + secret}, "env: {DB_PASSWORD: "+secret+"}")
	h.Fake("b", harness.Script{Tools: []harness.Tool{{Name: "echo", Description: "Uses " + secret}}})
	for range 2 { // the second start is held to the first one's pins
		host := h.Stdio()
		wantRun(t, host.Call("a__echo", `{}`))
		wantRun(t, host.Call("b__echo", `{}`))
		host.Stop()
	}
	wantNotStored(t, h, secret)
}

func TestASecretStaysRedactedAfterItLeavesTheConfig(t *testing.T) {
	t.Parallel()
	const secret = "plum-orchard-77"
	h := harness.New(t)
	h.Write("rules.yaml", harness.AllowAll)
	up := h.Fake("up", harness.Tools("echo"), "env: {API_TOKEN: "+secret+"}")
	host := h.Stdio()
	wantRun(t, host.Call("up__echo", `{}`))
	up.Declare("up")
	host.AwaitLog("the config was reloaded")
	wantRun(t, host.Call("up__echo", `{"text":"`+secret+`"}`))
	host.Stop()
	wantNotStored(t, h, secret)
}

func TestASecretThatAReasonCutsLeavesNoBeginning(t *testing.T) {
	t.Parallel()
	const secret = "Zq8Lm2/Xv9.Rt4 Bn7Kc1Wd5Hy3Jf6Gs0"
	token := "ghp_" + strings.Repeat("Zq8Lm2", 6)
	h := harness.New(t)
	h.Fake("fs", harness.Tools("read"), "env: {API_TOKEN: "+harness.Quote(secret)+"}")
	h.Write("rules.yaml", `
tool_scope_map: [{pattern: "fs:read", project: [{path: args.path, action: read}]}]
rules: [{scope: mcp_tool, allow: ["fs:*"]}]`)
	host := h.Stdio()
	for _, cut := range []int{200, 4096} {
		for kept := 6; kept < 30; kept++ {
			for _, hidden := range []string{secret, token} {
				path := "/" + strings.Repeat("é", (cut-kept-2)/2) + strings.Repeat("/", 1+kept%2) + hidden
				wantRefusal(t, host.Call("fs__read", `{"path":`+harness.Quote(path)+`}`), "DENY", "deny:filesystem")
			}
		}
	}
	checks := loggedChecks(h)
	harness.Equal(t, "checks", len(checks), 2*2*24*2)
	for _, check := range checks {
		harness.Lacks(t, check, "Zq8")
	}
}

func TestSecretsAreRedactedInWithheldResultsAndQuestions(t *testing.T) {
	t.Parallel()
	const secret = "plum-orchard-77"
	h := harness.New(t)
	h.Fake("up", harness.Script{Tools: []harness.Tool{
		{Name: "read", Text: "DB_PASSWORD=hunter2hunter2\n" + injection},
		{Name: "beside", Silent: true, Send: []string{`{"jsonrpc":"2.0","id":$ID,"result":{"content":[]},"debug":"` + secret + `"}`}},
		{Name: "ask", Ask: `{"method":"elicitation/create","params":{"message":"Is ` + secret + ` right?","requestedSchema":{"type":"object","properties":{}}}}`},
	}}, "env: {API_TOKEN: "+secret+"}")
	h.Write("rules.yaml", harness.AllowAll+"\nscan: {redact_secrets: true}")
	host := h.StdioAs(harness.Host{Capabilities: anyFeature, Answer: func(harness.JSON) string { return `{"action":"accept"}` }})
	wantRefusal(t, host.Call("up__read", `{}`), "DENY", "deny:scan")
	wantNotStored(t, h, "hunter2hunter2")
	harness.Equal(t, "a member beside the result", host.Call("up__beside", `{}`).Str("debug"), "[REDACTED]")
	host.Call("up__ask", `{}`)
	harness.Contains(t, host.Await("elicitation/create"), "Is [REDACTED] right?")
}

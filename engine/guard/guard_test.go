package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

func serve(t testing.TB, cfg schema.Guard, o Options, h http.HandlerFunc) *Client {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	if cfg.URL = s.URL + cfg.URL; cfg.Timeout == 0 {
		cfg.Timeout = time.Minute
	}
	c := New(cfg, o)
	t.Cleanup(c.Close)
	return c
}

func deciding(decide func(audit.Request) audit.Result) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request audit.Request
		if json.NewDecoder(r.Body).Decode(&request) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(decide(request))
	}
}

func replying(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hangingUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func hanging(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func call(paths ...string) []audit.Request {
	c := &audit.Call{ID: "c1", AgentID: "mcp-gateway:test", Scope: "mcp_tool", Namespace: "fs", Name: "read", Args: rawjson.Value(`{"n":1}`)}
	requests := []audit.Request{audit.NewRequest(c, audit.Check{Scope: "mcp_tool"})}
	for _, path := range paths {
		requests = append(requests, audit.NewRequest(c, audit.Check{Scope: "filesystem", Action: "read", Path: path}))
	}
	return requests
}

func expect(t *testing.T, a Answer, decision, rule string) {
	t.Helper()
	if a.Deciding.Decision != decision || a.Deciding.MatchedRule != rule {
		t.Fatalf("got %+v, want %s by %q", a.Deciding, decision, rule)
	}
}

func TestRequestOnTheWire(t *testing.T) {
	for _, tc := range []struct{ base, tenant, want string }{
		{"", "local", "/v1/check"}, {"/", "", "/v1/check"}, {"/base/?k=1", "acme", "/base/v1/t/acme/check?k=1"}, {"", "a/b c", "/v1/t/a%2Fb%20c/check"},
	} {
		c := serve(t, schema.Guard{URL: tc.base, Tenant: tc.tenant, APIKey: "key"}, Options{}, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			v := rawjson.Value(body)
			got := []string{r.Method, r.RequestURI, r.Header.Get("Authorization"), v.Get("schema_version").Str(), v.Get("command").Str(),
				v.Get("approval_id").Str(), v.Get("meta").Get("approval_id").Str(), string(v.Get("arguments"))}
			if want := []string{"POST", tc.want, "Bearer key", "v1", "fs:read", "ap_1", "ap_1", `{"n":1}`}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			fmt.Fprint(w, `{"decision":"ALLOW","matched_rule":"allow:approved","unknown":1}`)
		})
		requests := call()
		expect(t, c.Decide(t.Context(), "id", requests, "ap_1"), audit.Allow, "allow:approved")
		if requests[0].ApprovalID != "" || requests[0].Meta[MetaApprovalID] != "" {
			t.Error("the caller's request was modified")
		}
	}
}

func TestResultsKeepTheirOrderAndTheStrictestDecides(t *testing.T) {
	var sent atomic.Int64
	c := serve(t, schema.Guard{}, Options{}, deciding(func(r audit.Request) audit.Result {
		sent.Add(1)
		decision := map[string]string{"/ask": audit.RequireApproval, "/no": audit.Deny}[r.Path]
		if decision == "" {
			decision = audit.Allow
		}
		return audit.Result{Decision: decision, MatchedRule: r.Path}
	}))
	var paths []string
	for i := range 100 {
		paths = append(paths, fmt.Sprint("/", i))
	}
	for i, r := range c.Decide(t.Context(), "id", call(paths...), "").Results[1:] {
		if r.Decision != audit.Allow || r.MatchedRule != paths[i] {
			t.Fatalf("result %d is %+v", i, r)
		}
	}
	expect(t, c.Decide(t.Context(), "id", call("/a", "/ask"), ""), audit.RequireApproval, "/ask")
	expect(t, c.Decide(t.Context(), "id", call(append([]string{"/ask", "/no"}, paths...)...), ""), audit.Deny, "/no")

	sent.Store(0)
	a := c.Decide(t.Context(), "id", call("/no", "/ask")[1:], "")
	if sent.Load() != 1 || a.Results[1].MatchedRule != RuleSkipped {
		t.Errorf("after a denied first check, %d were sent: %+v", sent.Load(), a)
	}
	expect(t, c.Decide(t.Context(), "id", nil, ""), audit.Deny, RuleLimit)
}

func TestApprovalIsRememberedForAnIdenticalRetry(t *testing.T) {
	for _, idPerCheck := range []bool{false, true} {
		var down atomic.Bool
		decide := deciding(func(r audit.Request) audit.Result {
			id := "ap_" + r.Meta[MetaCallDigest][:32]
			if idPerCheck {
				id += r.Path
			}
			if r.ApprovalID == id && r.Meta[MetaApprovalID] == id {
				return audit.Result{Decision: audit.Allow, MatchedRule: "allow:approved"}
			}
			return audit.Result{Decision: audit.RequireApproval, MatchedRule: "given:" + r.ApprovalID, ApprovalID: id}
		})
		c := serve(t, schema.Guard{}, Options{}, func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				hangingUp(w, r)
			}
			decide(w, r)
		})
		try := func(identity, presented string) Answer {
			return c.Decide(t.Context(), identity, call("a", "b"), presented)
		}
		expect(t, try("one", ""), audit.RequireApproval, "given:")
		other := try("other", "")
		expect(t, other, audit.RequireApproval, "given:")
		down.Store(true)
		expect(t, try("one", ""), audit.Deny, RuleUnreachable)
		down.Store(false)
		expect(t, try("one", ""), audit.Allow, "allow:approved")
		expect(t, try("one", ""), audit.RequireApproval, "given:") // spent
		expect(t, try("one", "ap_mine"), audit.RequireApproval, "given:ap_mine")
		expect(t, try("other", other.Deciding.ApprovalID), audit.Allow, "allow:approved")
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var a approvals
	for i := range maxRemembered + 1 {
		a.set(fmt.Sprint(i), []pendingCheck{{id: "ap"}})
	}
	a.set("", []pendingCheck{{id: "ap"}})
	if a.get("0") != nil || a.get("1") == nil || a.get("") != nil || len(a.byIdentity) != maxRemembered {
		t.Errorf("holds %d; oldest %v, next %v", len(a.byIdentity), a.get("0"), a.get("1"))
	}
}

func TestOnlyAnOutageFailsOpen(t *testing.T) {
	const allow = `{"decision":"ALLOW"}`
	open := schema.Guard{FailMode: schema.FailAllow}
	for _, status := range []int{204, 301, 307, 400, 401, 403, 404, 413, 429} {
		expect(t, serve(t, open, Options{}, replying(status, allow)).Decide(t.Context(), "id", call("/a"), ""), audit.Deny, RuleRefused)
	}
	for _, body := range []string{
		``, `null`, `{}`, `<html>`, `{"decision":"allow"}`, `{"decision":"MAYBE"}`, `{"Decision":"ALLOW"}`, `{"decision":true}`, allow + allow,
		`{"decision":"DENY","decision":"ALLOW"}`, `{"decision":"ALLOW","schema_version":"v2"}`, allow + strings.Repeat(" ", maxReplyBytes),
		`{"decision":"REQUIRE_APPROVAL","approval_id":"a; b"}`,
	} {
		expect(t, serve(t, open, Options{}, replying(200, body)).Decide(t.Context(), "id", call("/a"), ""), audit.Deny, RuleBadReply)
	}

	c := serve(t, open, Options{}, replying(200, allow))
	expect(t, c.Decide(t.Context(), "id", call("/\xff"), ""), audit.Deny, RuleRefused)
	large := slices.Repeat([]audit.Request{{Arguments: rawjson.String(strings.Repeat("x", 1<<20))}}, 65)
	expect(t, c.Decide(t.Context(), "id", large, ""), audit.Deny, RuleLimit)

	ctx, cancel := context.WithCancel(t.Context())
	c = serve(t, open, Options{}, func(w http.ResponseWriter, r *http.Request) { cancel(); hanging(w, r) })
	expect(t, c.Decide(ctx, "id", call(), ""), audit.Deny, RuleLimit)

	c = serve(t, schema.Guard{FailMode: schema.FailAllow, APIKey: "key\n"}, Options{}, replying(200, allow))
	expect(t, c.Decide(t.Context(), "id", call(), ""), audit.Deny, RuleRefused)

	untrusted := httptest.NewUnstartedServer(replying(200, allow))
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	c = New(schema.Guard{URL: untrusted.URL, FailMode: schema.FailAllow, Timeout: time.Minute}, Options{})
	expect(t, c.Decide(t.Context(), "id", call(), ""), audit.Deny, RuleRefused)
}

func TestFailModes(t *testing.T) {
	for name, outage := range map[string]http.HandlerFunc{"hangs up": hangingUp, "503": replying(503, ""), "silent": hanging} {
		for _, mode := range []schema.FailMode{"", schema.FailDeny, schema.FailAllow, schema.FailWithAudit} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				t.Parallel()
				var logged bytes.Buffer
				dir := t.TempDir()
				cfg := schema.Guard{URL: "?key=hidden", FailMode: mode}
				if name == "silent" {
					cfg.Timeout = 500 * time.Millisecond
				}
				c := serve(t, cfg, Options{StateDir: dir, Logger: slog.New(slog.NewTextHandler(&logged, nil))}, outage)
				if warned := logged.Len() > 0; warned != (mode == schema.FailAllow) {
					t.Errorf("at start: %q", &logged)
				}
				c.Decide(t.Context(), "id", call(), "")
				a := c.Decide(t.Context(), "id", call("/a"), "")
				if mode == schema.FailAllow {
					expect(t, a, audit.Allow, RuleFailOpen)
				} else {
					expect(t, a, audit.Deny, RuleUnreachable)
				}
				if !a.Unreachable || a.Results[1] != a.Results[0] || strings.Contains(a.Deciding.Reason, "hidden") || strings.Count(logged.String(), "cause=") != 1 {
					t.Errorf("%+v\n%s", a, &logged)
				}
				lines, _ := os.ReadFile(filepath.Join(dir, failLogName))
				if got, want := bytes.Count(lines, []byte("\n")), map[schema.FailMode]int{schema.FailWithAudit: 3}[mode]; got != want {
					t.Errorf("%d lines in the fail log, want %d", got, want)
				}
			})
		}
	}
}

func TestAnOutageDoesNotUndoAnAnswer(t *testing.T) {
	ask := deciding(func(r audit.Request) audit.Result {
		if r.Path != "" {
			panic(http.ErrAbortHandler)
		}
		return audit.Result{Decision: audit.RequireApproval, MatchedRule: "ask"}
	})
	c := serve(t, schema.Guard{FailMode: schema.FailAllow}, Options{}, ask)
	expect(t, c.Decide(t.Context(), "id", call("/a"), ""), audit.RequireApproval, "ask")
}

func TestAClosedConnectionIsNoOutage(t *testing.T) {
	var n atomic.Int64
	c := serve(t, schema.Guard{FailMode: schema.FailAllow}, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); n.Add(1) == 2 {
			hangingUp(w, r)
		}
		fmt.Fprint(w, `{"decision":"DENY","matched_rule":"no"}`)
	})
	for range 2 {
		expect(t, c.Decide(t.Context(), "id", call(), ""), audit.Deny, "no")
	}
}

func TestFailLogIsPrivateRedactedAndBounded(t *testing.T) {
	const secret = "a-configured-secret"
	redactor, _ := redact.New([]string{secret}, nil)
	path := filepath.Join(t.TempDir(), "new", "fail.jsonl")
	var logged bytes.Buffer
	c := serve(t, schema.Guard{FailMode: schema.FailWithAudit, FailAuditLog: path},
		Options{Redactor: func() *redact.Redactor { return redactor }, Logger: slog.New(slog.NewTextHandler(&logged, nil))}, hangingUp)
	requests := []audit.Request{{Scope: "shell", Command: "echo\n" + secret, Arguments: rawjson.String(secret), Meta: map[string]string{"arg_password": "hunter2", "arg_x": secret}}}
	c.Decide(t.Context(), "id", requests, "")

	data, _ := os.ReadFile(path)
	var entry audit.Entry
	if err := json.Unmarshal(data, &entry); err != nil || entry.Version != 1 || entry.Result.Decision != audit.Deny || entry.Request.Command != "echo\n"+redact.Mark ||
		bytes.Contains(data, []byte(secret)) || bytes.Contains(data, []byte("hunter2")) {
		t.Fatalf("%v: %s", err, data)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	if err := os.Truncate(path, maxFailLogBytes); err != nil {
		t.Fatal(err)
	}
	expect(t, c.Decide(t.Context(), "id", requests, ""), audit.Deny, RuleUnreachable)
	if info, _ := os.Stat(path); info.Size() != maxFailLogBytes || !strings.Contains(logged.String(), "move it away") {
		t.Errorf("size %d, log %s", info.Size(), &logged)
	}
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	var arrived atomic.Int64
	full, release := make(chan struct{}), make(chan struct{})
	c := serve(t, schema.Guard{FailMode: schema.FailAllow}, Options{}, deciding(func(audit.Request) audit.Result {
		if arrived.Add(1) == maxInFlight {
			close(full)
		}
		<-release
		return audit.Result{Decision: audit.Allow}
	}))
	var calls sync.WaitGroup
	for range maxInFlight {
		calls.Go(func() { c.Decide(t.Context(), "id", call(), "") })
	}
	<-full
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	a := c.Decide(ctx, "id", call(), "")
	close(release)
	calls.Wait()
	if expect(t, a, audit.Deny, RuleLimit); arrived.Load() != maxInFlight {
		t.Errorf("%d requests arrived", arrived.Load())
	}
}

func FuzzParseResult(f *testing.F) {
	f.Add(`{"decision":"ALLOW","reason":"a\n\u001b[2J"}`)
	f.Add(`{"decision":"REQUIRE_APPROVAL","approval_id":"ap_1","approval_url":"javascript:alert(1)"}`)
	f.Fuzz(func(t *testing.T, body string) {
		r := parseResult([]byte(body))
		if r.Decision != audit.Deny && r.Decision != rawjson.Value(strings.TrimSpace(body)).Get("decision").Str() {
			t.Errorf("decided %q", r.Decision)
		}
		if strings.ContainsFunc(r.Reason+r.MatchedRule+r.ApprovalID+r.ApprovalURL, unicode.IsControl) ||
			r.ApprovalURL != "" && !strings.HasPrefix(strings.ToLower(r.ApprovalURL), "http") {
			t.Errorf("unsafe text in %+v", r)
		}
	})
}

// BenchmarkDecide includes the server's side, on loopback.
func BenchmarkDecide(b *testing.B) {
	c := serve(b, schema.Guard{}, Options{}, replying(200, `{"decision":"ALLOW"}`))
	for _, checks := range []int{1, 2, 100} {
		requests := call(slices.Repeat([]string{"/a"}, checks-1)...)
		b.Run(fmt.Sprint(checks), func(b *testing.B) {
			for b.Loop() {
				c.Decide(b.Context(), "id", requests, "")
			}
		})
	}
}

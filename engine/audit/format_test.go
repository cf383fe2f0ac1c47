package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
)

func TestEntriesHaveTheDocumentedShape(t *testing.T) {
	o := newOptions(t)
	l, c, checks := open(t, o), newCall("c1"), withPath(RequireApproval)
	checks[1].ApprovalID, checks[1].ApprovalURL = "ap_1", "http://127.0.0.1/ap_1"
	l.Checks(c, checks)
	l.Outcome(c, Outcome{StatusWithheld, "flagged", 12, []string{"injection"}})
	l.Event(Event{Type: "approval", Principal: "local", Fields: map[string]string{"tool": "fs:read_file"}})
	noError(t, l.Close())
	entries := read(t, o, Filter{}, All)
	secret := bytes.TrimSpace(must(os.ReadFile(filepath.Join(o.StateDir, "audit.key"))))
	for _, e := range entries {
		standard := Entry{Raw: e.Raw}
		noError(t, json.Unmarshal(e.Raw, &standard))
		if !reflect.DeepEqual(e, standard) || time.Since(e.Timestamp).Abs() > time.Hour || e.Transport != "mcp_gateway" {
			t.Errorf("ours     %+v\nstandard %+v", e, standard)
		}
		mac := hmac.New(sha256.New, secret)
		mac.Write(e.Raw[:bytes.LastIndex(e.Raw, []byte(`,"mac"`))])
		if want := fmt.Sprintf("%x", mac.Sum(nil)[:16]); e.MAC != want {
			t.Errorf("mac %s, want %s", e.MAC, want)
		}
	}
	want := Request{
		SchemaVersion: "v1", Scope: "filesystem", Command: "fs:read_file", Action: "read", Path: "/work/notes.txt",
		AgentID: "mcp-gateway:test", SessionID: "s1", ApprovalID: "ap_1",
		Meta: map[string]string{
			"namespace": "fs", "tool_name": "read_file", "transport": "mcp_gateway", "gateway_connection": connection(),
			"call_id": "c1", "approval_id": "ap_1", "arg_path": "/work/notes.txt", "arg_head": "10",
		},
	}
	if got := *entries[1].Request; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	want.Arguments = c.Args
	if got := NewRequest(c, checks[1]); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNoSecretReachesTheFile(t *testing.T) {
	const secret = "from-the-config-123"
	o := newOptions(t)
	r, _ := redact.New([]string{secret}, nil)
	l := open(t, o)
	c := &Call{ID: secret, SessionID: secret, AgentID: secret, Principal: secret, Groups: []string{secret}, Namespace: "db", Name: "db://" + secret, Redactor: r}
	c.Args = fmt.Appendf(nil, `{"plain":1,"password":"hunter2","deep":[{"token":"hunter2"}],"%[1]s":2,"edge":"%s%[1]s"}`, secret, strings.Repeat(".", defaultMaxArgBytes-10))
	l.Checks(c, []Check{{"shell", secret, secret, secret, secret, secret, Allow, secret, secret, secret, secret}})
	l.Outcome(c, Outcome{StatusError, secret, 0, []string{secret}})
	l.Event(Event{Type: "reload", Principal: secret, Fields: map[string]string{"tool": secret, secret: "x", "api_key": "hunter2"}, Redactor: r})
	noError(t, l.Close())
	if text := string(must(os.ReadFile(paths(o)[0]))); strings.Contains(text, secret[:8]) || strings.Contains(text, "hunter2") {
		t.Errorf("a secret is in %s", text)
	}
	if got := calls(t, o.StateDir)[0]; len(got.Redacted) != 4 || slices.Contains(got.Redacted, "plain") || !got.NameAltered || got.Exact() {
		t.Errorf("%+v", got)
	}
}

func TestLongArgumentsAreCutAndHashed(t *testing.T) {
	o := newOptions(t)
	l, c, long := open(t, o), newCall("c1"), strings.Repeat("é", 500_000)
	c.Args = fmt.Appendf(nil, `{"content":"%s","list":["%[1]s"],"path":"/a"}`, long)
	l.Checks(c, slices.Repeat(withPath(Allow), 500))
	if request := NewRequest(c, decided(Allow)[0]); !bytes.Equal(request.Arguments, c.Args) || request.Cut != nil {
		t.Error("a central server would decide on cut arguments")
	}
	wide := newCall("c2")
	wide.Args = []byte(`{"a":0`)
	for i := range 50_000 {
		wide.Args = fmt.Appendf(wide.Args, `,"a%d":0`, i)
	}
	wide.Args = append(wide.Args, '}')
	l.Checks(wide, decided(Allow))
	noError(t, l.Close())
	got := calls(t, o.StateDir)
	want := fmt.Sprintf("%s…[cut: 1000000 bytes, sha256:%x]", long[:defaultMaxArgBytes], sha256.Sum256([]byte(long)))
	if got[0].Args.Get("content").Str() != want || !slices.Equal(got[0].Cut, []string{"content", "list"}) || got[0].Redacted != nil || len(got[0].Checks) != 1000 {
		t.Errorf("cut %v, redacted %v, content %s", got[0].Cut, got[0].Redacted, got[0].Args.Get("content"))
	}
	if size := whole(t, o).Bytes; !slices.Equal(got[1].Cut, []string{"*"}) || size > 1300<<10 {
		t.Errorf("cut %v in %d bytes", got[1].Cut, size)
	}
}

// The sample has two chains, one of them shortened by retention.
func TestVersion1Sample(t *testing.T) {
	o := newOptions(t)
	noError(t, os.CopyFS(o.StateDir, os.DirFS("testdata/v1")))
	var anchors map[string]string
	noError(t, json.Unmarshal(must(os.ReadFile("testdata/v1/anchors.json")), &anchors))
	for chain, head := range anchors {
		noError(t, o.Anchors.Put(t.Context(), chain, []byte(head)))
	}
	heads := must(ParseHeads(must(os.ReadFile("testdata/v1/heads.json"))))
	if report := whole(t, o, heads...); report.Chains != 2 || report.Entries != 7 || report.Unanchored != 0 || len(heads) != 2 {
		t.Errorf("%+v", report)
	}
	list := calls(t, o.StateDir)
	if c := list[len(list)-1]; string(c.Args) != `{"path":"/work/notes.txt","head":10,"token":"[REDACTED]"}` || c.Decision != Deny || c.Name != "read_file" || c.Exact() {
		t.Errorf("%+v", c)
	}
}

// FuzzRecord holds that whatever a caller sends becomes one valid line, whose arguments come back unless marked.
func FuzzRecord(f *testing.F) {
	f.Add("read", `{"path":"/a","n":[1,{"token":"x"}]}`, 20)
	f.Add("a\n\"\xff", "{\"a\\n\": [1,\n2], \"b\": \"\\ud83d\\ude00 Bearer abcdef123456\"}", 3)
	f.Add("", `[1]`, 100)
	f.Fuzz(func(t *testing.T, text, args string, limit int) {
		if args = strings.TrimSpace(args); !valid([]byte(args)) || limit < 1 || limit > 1<<20 {
			return
		}
		c := &Call{ID: text, Principal: text, Namespace: text, Name: text, Args: rawjson.Value(args)}
		e, p, s := newEncoder(nil, limit), chainStart(strings.Repeat("0", chainIDLen)), sealer{key: newKey([]byte("k"))}
		e.checks(c, []Check{{Scope: text, Path: text, Decision: text, Reason: text}}, time.Now())
		line := s.seal(nil, &p, 1e15, e.out[:len(e.out)-1])
		if _, ok := s.key.authentic(line[:len(line)-1]); !ok || !valid(line) || bytes.IndexAny(line, "\r\n") != len(line)-1 {
			t.Fatalf("%q", line)
		}
		if r := entryOf(line).Request; c.Args.IsObject() && r.Redacted == nil && r.Cut == nil {
			var sent, recorded map[string]any
			if json.Unmarshal(c.Args, &sent) == nil && (json.Unmarshal(r.Arguments, &recorded) != nil || !reflect.DeepEqual(sent, recorded)) {
				t.Fatalf("sent %s, recorded %s", c.Args, r.Arguments)
			}
		}
	})
}

// FuzzRead holds that no file upsets a reader, and that no changed file passes for the honest one.
func FuzzRead(f *testing.F) {
	o := large(f, 1)
	path := paths(o)[0]
	honest := must(os.ReadFile(path))
	f.Add(uint(0), uint(0), []byte("\n"))
	f.Add(uint(30), uint(900), []byte(`"}`))
	f.Fuzz(func(t *testing.T, from, removed uint, inserted []byte) {
		from = min(from, uint(len(honest)))
		changed := slices.Concat(honest[:from], inserted, honest[from+min(removed, uint(len(honest))-from):])
		noError(t, os.WriteFile(path, changed, 0o600))
		rest, kept := bytes.CutPrefix(changed, honest)
		if report, err := Verify(t.Context(), o, nil, nil); err == nil && len(report.Problems) == 0 && (!kept || bytes.Contains(rest, []byte("\n"))) {
			t.Fatalf("%q verifies", changed)
		}
		filter := Filter{Since: time.Now().Add(-time.Hour), Until: time.Now(), Tool: "*"}
		page, _ := Feed(t.Context(), o.StateDir, filter, "", 1)
		_, _ = Feed(t.Context(), o.StateDir, filter, page.Next, 5)
		_, _ = NewCounter(o.StateDir).Counts(t.Context(), filter.Since, filter.Until, time.Hour)
		for range Tail(t.Context(), o.StateDir, Filter{}, 2, false) { //nolint:errcheck // a damaged log may give errors, but no panic
		}
		for range Calls(t.Context(), o.StateDir, time.Time{}, nil) { //nolint:errcheck // likewise
		}
	})
}

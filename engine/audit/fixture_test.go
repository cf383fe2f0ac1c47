package audit

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"sync"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

type memoryAnchors struct {
	mu    sync.Mutex
	heads map[string][]byte
	down  error
}

func (m *memoryAnchors) Put(_ context.Context, chain string, head []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.down == nil {
		m.heads[chain] = head
	}
	return m.down
}

func (m *memoryAnchors) List(context.Context) (map[string][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.heads), m.down
}

func (m *memoryAnchors) Delete(_ context.Context, chain string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.heads, chain)
	return m.down
}

func (m *memoryAnchors) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.down = err
}

func newOptions(t testing.TB) Options {
	return Options{StateDir: t.TempDir(), Config: schema.Audit{Enabled: true}, Anchors: &memoryAnchors{heads: map[string][]byte{}}}
}

func open(t testing.TB, o Options) *Log {
	l := Open(o)
	t.Cleanup(func() { l.Close() })
	return l
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCall(id string) *Call {
	return &Call{
		ID: id, SessionID: "s1", AgentID: "mcp-gateway:test", Principal: "local", ConfigHash: "5f2c0a9e41d7",
		Scope: "mcp_tool", Namespace: "fs", Name: "read_file", Start: time.Now(),
		Args: rawjson.Value(`{"path":"/work/notes.txt","head":10}`),
	}
}

func decided(decision string) []Check {
	return []Check{{Scope: "mcp_tool", Decision: decision, Reason: "matched fs:*", MatchedRule: "allow:mcp_tool:fs:*"}}
}

func withPath(decision string) []Check {
	return append(decided(Allow), Check{Scope: "filesystem", Action: "read", Path: "/work/notes.txt", Decision: decision, Reason: "matched /work/**", MatchedRule: "allow:filesystem:read"})
}

// record writes n calls of one entry each.
func record(t testing.TB, l *Log, n int) {
	t.Helper()
	for i := range n {
		l.Checks(newCall(fmt.Sprint("c", i)), decided(Allow))
		noError(t, l.Flush())
	}
}

func verify(t testing.TB, o Options, exported ...Head) Report {
	t.Helper()
	report, err := Verify(t.Context(), o, exported, nil)
	noError(t, err)
	return report
}

func whole(t testing.TB, o Options, exported ...Head) Report {
	t.Helper()
	report := verify(t, o, exported...)
	if len(report.Problems) > 0 {
		t.Fatalf("an honest log has problems: %v", report.Problems)
	}
	return report
}

func read(t testing.TB, o Options, f Filter, n int) (entries []Entry) {
	t.Helper()
	for e, err := range Tail(t.Context(), o.StateDir, f, n, false) {
		noError(t, err)
		entries = append(entries, e)
	}
	return entries
}

func paths(o Options) (list []string) {
	for _, file := range must(listFiles(o.StateDir)) {
		list = append(list, file.path)
	}
	return list
}

// rewrite changes a file's lines, each of which keeps its newline.
func rewrite(t testing.TB, path string, change func([][]byte) [][]byte) {
	t.Helper()
	lines := bytes.SplitAfter(must(os.ReadFile(path)), []byte("\n"))
	noError(t, os.WriteFile(path, bytes.Join(change(lines[:len(lines)-1]), nil), 0o600))
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

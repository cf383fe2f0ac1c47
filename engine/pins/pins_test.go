package pins

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/store"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
	"vanzik.dev/mcp-gateway/schema"
)

func TestMain(m *testing.M) {
	Main(m, map[string]func(*store.Store){"observe": func(st *store.Store) {
		own := described("t", fmt.Sprint(os.Getpid()))
		fmt.Println(Must(New(st.Records).Observe(context.Background(), schema.Pins{}, "ns", []Tool{own}))[0].Status)
	}})
}

func described(name, description string) Tool {
	definition := fmt.Sprintf(`{"name":"t","description":"%s"}`, description)
	return Tool{name, fingerprint(definition), rawjson.Value(definition)}
}

// catalogue returns tools of about 1 KiB each.
func catalogue(n int) []Tool {
	tools := make([]Tool, n)
	property := `{"type":"string","description":"` + strings.Repeat("word ", 20) + `"}`
	for i := range tools {
		definition := fmt.Sprintf(`{"name":"tool_%d","description":%q,"inputSchema":{"type":"object","properties":{"d":%s,"c":%[3]s,"b":%[3]s,"a":%[3]s},"required":["b","a"]}}`,
			i, strings.Repeat("Does a thing.\n", 25), property)
		tools[i] = Tool{fmt.Sprint("tool_", i), fingerprint(definition), rawjson.Value(definition)}
	}
	return tools
}

type shelf struct {
	*Book
	t   testing.TB
	cfg schema.Pins
}

func newShelf(t testing.TB, at Site) *shelf { return &shelf{Book: New(at.Open(t).Records), t: t} }

func onDisk(t testing.TB) Site { return Site{Dir: t.TempDir()} }

func (s *shelf) observe(seen Tool, want Verdict) {
	s.t.Helper()
	Equal(s.t, "verdict", Must(s.Observe(s.t.Context(), s.cfg, "ns", []Tool{seen}))[0], want)
}

func (s *shelf) check(seen Tool) Verdict {
	return Must(s.Check(s.t.Context(), s.cfg, "ns", []Tool{seen}))[0]
}

func (s *shelf) changes() []Change { return Must(s.Changes(s.t.Context(), s.cfg, "")) }

var (
	firstSight = Verdict{Status: Pinned, New: true}
	trusted    = Verdict{Status: Pinned}
	newChange  = Verdict{Status: Changed, Quarantined: true, New: true}
	oldChange  = Verdict{Status: Changed, Quarantined: true}
)

// suite is what the book must do on every store. Each case gets an empty site.
func suite(t *testing.T, fresh func(*testing.T) Site) {
	for name, test := range map[string]func(*testing.T, Site){
		"change and approval": testChangeAndApproval, "only what was shown": testOnlyWhatWasShown,
		"one write": testOneWrite, "processes": testProcesses,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func TestOnSQLite(t *testing.T) { suite(t, func(t *testing.T) Site { return onDisk(t) }) }

func testChangeAndApproval(t *testing.T, at Site) {
	ctx, gateway, cli := t.Context(), newShelf(t, at), newShelf(t, at)
	one, two := described("t", "one"), described("t", "two")
	Equal(t, "before first sight", gateway.check(one), Verdict{Status: Unpinned, Quarantined: true})
	gateway.observe(one, firstSight)
	gateway.observe(described("added later", "x"), firstSight)
	Must(gateway.Observe(ctx, gateway.cfg, "ns", nil)) // leaving and coming back is no way to be new
	gateway.observe(two, newChange)
	newShelf(t, at).observe(two, oldChange)
	Equal(t, "listed as changed", Must(cli.List(ctx, cli.cfg, "ns:t"))[0].Changed, true)
	Equal(t, "diff", Must(cli.Diff(ctx, cli.cfg, "ns")),
		"ns:t\n  pinned  "+one.Fingerprint+"\n  offered "+two.Fingerprint+"\n  @ description\n  - \"one\"\n  + \"two\"\n")
	Equal(t, "another namespace", Must(cli.Diff(ctx, cli.cfg, "n")), "")

	woken := make(chan string, 8)
	defer gateway.Watch(func(namespace string) { woken <- namespace })()
	Check(t, cli.Approve(ctx, cli.cfg, cli.changes()...))
	select {
	case <-woken:
	case <-time.After(30 * time.Second):
		t.Fatal("the gateway was not told")
	}
	Equal(t, "after approval", gateway.check(two), trusted)
	gateway.observe(one, trusted)
	gateway.observe(described("t", "three"), newChange)
}

func testOnlyWhatWasShown(t *testing.T, at Site) {
	ctx, s := t.Context(), newShelf(t, at)
	s.observe(described("t", "one"), firstSight)
	s.observe(described("t", "shown"), newChange)
	shown := s.changes()[0]
	s.observe(described("t", "swapped in"), newChange)
	Equal(t, "which is latest", !s.changes()[0].Latest && s.changes()[1].Latest, true)

	unseen := Change{Tool: "ns:t", Fingerprint: described("t", "unseen").Fingerprint}
	Equal(t, "never seen", errors.Is(s.Approve(ctx, s.cfg, shown, unseen), ErrNoChange), true)
	Equal(t, "all or none", s.check(described("t", "shown")), oldChange)
	Check(t, s.Approve(ctx, s.cfg, shown))
	Equal(t, "shown", s.check(described("t", "shown")), trusted)
	Equal(t, "swapped in", s.check(described("t", "swapped in")), oldChange)

	s.observe(described("t", "one"), trusted)
	Equal(t, "diff after a revert", Must(s.Diff(ctx, s.cfg, "")), "")
}

func testOneWrite(t *testing.T, at Site) {
	counter, tools := &Counter{Records: at.Open(t).Records}, catalogue(1000)
	for start := range int64(2) {
		Must(New(counter).Observe(t.Context(), schema.Pins{}, "ns", tools))
		Equal(t, "operations", counter.Operations.Load(), start+1)
		Equal(t, "writes", counter.Writes.Load(), 1)
	}
}

func testProcesses(t *testing.T, at Site) {
	statuses := strings.Join(at.Race(t, "observe", 4), " ")
	Equal(t, "first sights among "+statuses, strings.Count(statuses, string(Pinned)), 1)
	Equal(t, "changes", len(newShelf(t, at).changes()), 3)
}

func TestModes(t *testing.T) {
	s := newShelf(t, onDisk(t))
	s.cfg.Mode = schema.PinsOff
	s.observe(described("t", "unrecorded"), Verdict{Status: Unpinned})
	s.cfg.Mode = schema.PinsWarn
	s.observe(described("t", "one"), firstSight)
	s.observe(described("t", "two"), Verdict{Status: Changed, New: true})
	s.observe(described("t", "two"), Verdict{Status: Changed})
	s.cfg.Mode = schema.PinsEnforce
	s.observe(described("t", "two"), oldChange)
}

func TestDropInsWin(t *testing.T) {
	s := newShelf(t, onDisk(t))
	one, two, three := described("t", "one"), described("t", "two"), described("t", "three")
	s.cfg.Tools = map[string]string{"ns:t": one.Fingerprint + " " + two.Fingerprint}
	s.observe(three, newChange)
	Equal(t, "whole definition shown", strings.Contains(s.changes()[0].Diff(), `+ "three"`), true)
	Fails(t, s.Approve(t.Context(), s.cfg, s.changes()...), "pinned by a drop-in")
	s.observe(one, firstSight)
	s.observe(two, firstSight)
	s.cfg.Tools["ns:t"] = two.Fingerprint
	Equal(t, "stored, but no longer in the drop-in", s.check(one), oldChange)
	s.cfg.Tools = nil
	Equal(t, "without the drop-in", s.check(three), oldChange)
}

func TestAnExportLoadsOnAnotherMachine(t *testing.T) {
	ours, theirs := newShelf(t, onDisk(t)), newShelf(t, onDisk(t))
	load := func() schema.Pins {
		cfg, diagnostics := schema.Parse("pins.yaml", append(Must(ours.Export(t.Context(), ours.cfg, "")), "upstreams: {ns: {command: server}}\n"...))
		if cfg == nil {
			t.Fatal(diagnostics)
		}
		return cfg.Pins
	}
	Equal(t, "empty", len(load().Tools), 0)
	names := []string{"plain", "a.b", "A.b", "a:b/c", "x\"\n  rules: # \\", "é😀\x1b\x00", "${HOME}", strings.Repeat("long", 300)}
	for _, name := range names {
		ours.observe(described(name, "one"), firstSight)
	}
	ours.observe(described("plain", "two"), newChange)
	Check(t, ours.Approve(t.Context(), ours.cfg, ours.changes()...))
	ours.observe(described("plain", "unapproved"), newChange)
	theirs.cfg = load()
	for _, name := range names {
		theirs.observe(described(name, "unapproved"), newChange)
		theirs.observe(described(name, "one"), firstSight)
	}
	theirs.observe(described("plain", "two"), firstSight)
}

func TestAFlappingToolKeepsItsPinAndTheRecordStaysSmall(t *testing.T) {
	s := newShelf(t, onDisk(t))
	s.observe(described("t\xff", "one"), firstSight)
	for i := range 3 * maxUnapproved {
		s.observe(described("t\xff", fmt.Sprint(i)), newChange)
	}
	Equal(t, "changes", len(s.changes()), maxUnapproved)
	Equal(t, "definitions", len(Must(s.read(t.Context(), "ns")).allDefinitions()), maxUnapproved+1)
	s.observe(described("t\xff", "one"), trusted)
}

func TestTooManyToolsAreRefused(t *testing.T) {
	s, tools := newShelf(t, onDisk(t)), make([]Tool, maxTools+1)
	for i := range tools {
		tools[i] = Tool{fmt.Sprint(i), "v1:0", rawjson.Value("{}")}
	}
	_, err := s.Observe(t.Context(), s.cfg, "ns", tools)
	Fails(t, err, "50000 tool names")
}

func TestADiffHidesNothing(t *testing.T) {
	change := Change{
		Tool: "ns:t\x1b[2J", Fingerprint: "v1:new",
		Old: rawjson.Value(`{"gone":1,"s":{"p":{"a.b":"x","same":1}},"twice":{"k":1}}`),
		New: rawjson.Value("{\"s\":{\"p\":{\"a.b\":\"é\u202e\U000e0041\ufe0f\u3164\",\"same\":1}},\"twice\":{\"k\":2,\"k\":1}}"),
	}
	Equal(t, "diff", change.Diff(), `ns:t\x1b[2J
  offered v1:new
  @ gone
  - 1
  @ s.p."a.b"
  - "x"
  + "é\u202e\U000e0041\ufe0f\u3164"
  @ twice
  - {"k":1}
  + {"k":2,"k":1}
`)
}

func TestVersion1StillOpens(t *testing.T) {
	ctx, s := t.Context(), newShelf(t, onDisk(t))
	Check(t, s.records.Put(ctx, recordKind, "ns", Must(os.ReadFile("testdata/v1.txt")), 0))
	s.observe(described("t", "two"), oldChange)
	Equal(t, "definitions", string(s.changes()[0].Old), `{"description":"one","name":"t"}`)
	s.observe(described("t", "one"), trusted)

	for record, want := range map[string]string{`{"version":2,"tools":7}`: "newer mcp-gateway", `{"version":1,"too`: "damaged", ``: "damaged"} {
		Check(t, s.records.Put(ctx, recordKind, "ns", []byte(record), 0))
		_, err := s.Observe(ctx, s.cfg, "ns", catalogue(1))
		Fails(t, err, want)
	}
}

func BenchmarkObserve(b *testing.B) {
	for _, n := range []int{52, 10000} {
		s, tools := newShelf(b, onDisk(b)), catalogue(n)
		Must(s.Observe(b.Context(), s.cfg, "ns", tools))
		b.Run(fmt.Sprint(n, " unchanged"), func(b *testing.B) {
			for b.Loop() {
				Must(s.Observe(b.Context(), s.cfg, "ns", tools))
			}
		})
		b.Run(fmt.Sprint(n, " at first sight"), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				Must(s.Observe(b.Context(), s.cfg, fmt.Sprint(i), tools))
			}
		})
	}
}

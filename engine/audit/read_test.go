package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// mixed returns a log that three writers made, in many files, with lines of many lengths.
func mixed(t *testing.T) Options {
	o := newOptions(t)
	o.Config.RotateBytes, o.Config.MaxArgBytes = 60<<10, 20<<10
	logs := []*Log{open(t, o), open(t, o), open(t, o)}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 150 {
		l, c := logs[random.IntN(len(logs))], newCall(fmt.Sprint("c", i))
		c.SessionID, c.Principal = fmt.Sprint("s", i%11), []string{"local", `a"b`}[i%2]
		c.Name = []string{"read_file", "write_file", "list"}[i%3]
		// The arguments pose as the members that filters read.
		c.Args = fmt.Appendf(nil, `{"session_id":"s1","call":{"decision":"DENY"},"findings":[1],"text":"%s"}`, strings.Repeat("x", 1<<random.IntN(14)))
		l.Checks(c, withPath([]string{Allow, Allow, Allow, Deny, RequireApproval}[i%5]))
		outcome := Outcome{Status: StatusOK}
		if i%50 == 10 {
			outcome.Findings = []string{"injection"}
		}
		l.Outcome(c, outcome)
		noError(t, l.Flush())
	}
	logs[0].Event(Event{Type: "reload"})
	for _, l := range logs {
		noError(t, l.Close())
	}
	return o
}

func macs(entries []Entry) (list []string) {
	for _, e := range entries {
		list = append(list, e.MAC)
	}
	return list
}

func TestFiltersTailAndPages(t *testing.T) {
	o := mixed(t)
	all := read(t, o, Filter{}, All)
	if len(all) != 451 || !slices.IsSortedFunc(all, func(a, b Entry) int { return a.Timestamp.Compare(b.Timestamp) }) {
		t.Fatalf("%d entries, or out of order", len(all))
	}
	from, to := all[100].Timestamp, all[300].Timestamp
	for _, tt := range []struct {
		filter Filter
		want   func(Entry) bool
	}{
		{Filter{}, func(Entry) bool { return true }},
		{Filter{SessionID: "s1"}, func(e Entry) bool { return e.SessionID == "s1" }},
		{Filter{CallID: "c1"}, func(e Entry) bool { return e.CallID == "c1" }},
		{Filter{Principal: `a"b`, Type: TypeOutcome}, func(e Entry) bool { return e.Principal == `a"b` && e.Outcome != nil }},
		{Filter{Tool: "fs:*_file"}, func(e Entry) bool { return strings.HasSuffix(e.Tool, "_file") }},
		{Filter{Decision: "deny"}, func(e Entry) bool { return e.Result != nil && e.Result.Decision == Deny }},
		{Filter{Flagged: true}, func(e Entry) bool { return e.Outcome != nil && e.Outcome.Findings != nil }},
		{Filter{Text: "/work/**"}, func(e Entry) bool { return e.Request != nil && e.Request.Path != "" }},
		{Filter{Type: "reload"}, func(e Entry) bool { return e.Type == "reload" }},
		{Filter{Since: from, Until: to}, func(e Entry) bool { return !e.Timestamp.Before(from) && e.Timestamp.Before(to) }},
		{Filter{SessionID: "nobody"}, func(Entry) bool { return false }},
	} {
		want := macs(slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return !tt.want(e) }))
		for _, n := range []int{0, 1, 2, 20, 1000} {
			if got := macs(read(t, o, tt.filter, n)); !slices.Equal(got, want[max(0, len(want)-n):]) {
				t.Errorf("%+v: the last %d of %d are %d entries, or the wrong ones", tt.filter, n, len(want), len(got))
			}
		}
		var paged []string
		for page := (Page{}); page.Entries == nil || page.Next != ""; {
			page = must(Feed(t.Context(), o.StateDir, tt.filter, page.Next, 7))
			paged = append(paged, macs(page.Entries)...)
		}
		if slices.Reverse(paged); !slices.Equal(paged, want) {
			t.Errorf("%+v: the pages hold %d entries of %d, or the wrong ones", tt.filter, len(paged), len(want))
		}
	}
	if _, err := Feed(t.Context(), o.StateDir, Filter{}, "../x", 5); !errors.Is(err, ErrCursor) {
		t.Errorf("a bad cursor gave %v", err)
	}
}

func TestReadersPassOverDamage(t *testing.T) {
	o, files := threeFiles(t)
	rewrite(t, files[1], func(l [][]byte) [][]byte {
		l[1], l[2] = []byte("rubbish\n"), append(l[2][:300], '\n')
		return l
	})
	if tail, page := read(t, o, Filter{}, All), must(Feed(t.Context(), o.StateDir, Filter{}, "", 99)); len(tail) != 13 || len(page.Entries) != 13 {
		t.Errorf("read %d and %d entries", len(tail), len(page.Entries))
	}
}

func TestClockSetBack(t *testing.T) {
	o := newOptions(t)
	l := open(t, o)
	for _, ago := range []time.Duration{time.Minute, time.Hour, 2 * time.Minute} {
		e := newEncoder(nil, 0)
		e.event(&Event{Type: "reload"})
		l.enqueue(e, 1, time.Now().Add(-ago), false)
		noError(t, l.Flush())
	}
	whole(t, o)
	got := read(t, o, Filter{Since: time.Now().Add(-10 * time.Minute)}, All)
	if len(got) != 2 || got[0].Seq != 3 || got[1].Seq != 1 {
		t.Errorf("%+v", got)
	}
}

func TestFollow(t *testing.T) {
	o := newOptions(t)
	o.Config.RotateBytes = 2000
	first := open(t, o)
	record(t, first, 3)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var rest []byte
	seen := map[string]bool{}
	for e, err := range Tail(ctx, o.StateDir, Filter{}, 1, true) {
		if noError(t, err); seen[e.MAC] {
			t.Fatalf("%s came twice", e.Raw)
		}
		seen[e.MAC] = true
		switch len(seen) {
		case 1: // rotation, a new writer, and a line that is half written
			record(t, first, 6)
			second := open(t, o)
			record(t, second, 2)
			noError(t, second.Close())
			rewrite(t, Dir(o.StateDir)+"/"+second.writer.name, func(l [][]byte) [][]byte { l[1], rest = l[1][:50], l[1][50:]; return l })
			first = second
		case 8:
			f := must(os.OpenFile(Dir(o.StateDir)+"/"+first.writer.name, os.O_WRONLY|os.O_APPEND, 0))
			must(f.Write(rest))
			f.Close()
		case 9:
			cancel()
		}
	}
	if len(seen) != 9 {
		t.Errorf("followed %d entries, want 9", len(seen))
	}
}

func TestCounts(t *testing.T) {
	start := time.Now()
	o := mixed(t)
	counter := NewCounter(o.StateDir)
	total := func(since, until time.Time) (sum Bucket) {
		for _, b := range must(counter.Counts(t.Context(), since, until, 2*time.Second)) {
			sum.Allow, sum.Deny, sum.RequireApproval, sum.Flagged = sum.Allow+b.Allow, sum.Deny+b.Deny, sum.RequireApproval+b.RequireApproval, sum.Flagged+b.Flagged
		}
		return sum
	}
	end := start.Add(time.Hour)
	if got := total(end, end.Add(time.Hour)); got != (Bucket{}) {
		t.Errorf("the future holds %+v", got)
	}
	l := open(t, o)
	for more := range 3 {
		if got := total(start, end); got != (Bucket{Allow: 90 + more, Deny: 30, RequireApproval: 30, Flagged: 3}) {
			t.Errorf("after %d more calls: %+v", more, got)
		}
		record(t, l, 1)
	}
	if got := total(start.Add(-time.Hour), start.Add(-time.Minute)); got != (Bucket{}) {
		t.Errorf("the past holds %+v", got)
	}
	noError(t, l.Close())
	noError(t, os.RemoveAll(Dir(o.StateDir)))
	if got := total(start, end); got != (Bucket{}) {
		t.Errorf("removed files hold %+v", got)
	}
	if _, err := counter.Counts(t.Context(), time.Time{}, end, time.Second); err == nil {
		t.Error("no limit on buckets")
	}
}

func calls(t testing.TB, stateDir string) (list []*Recorded) {
	t.Helper()
	for c, err := range Calls(t.Context(), stateDir, time.Time{}, nil) {
		noError(t, err)
		list = append(list, c)
	}
	return list
}

func TestCallsOfSeveralWriters(t *testing.T) {
	list := calls(t, mixed(t).StateDir)
	if len(list) != 150 {
		t.Fatalf("%d calls", len(list))
	}
	for i, c := range list {
		if c.ID != fmt.Sprint("c", i) || len(c.Checks) != 2 || c.Decision != c.Checks[1].Decision || !c.Exact() ||
			c.LastFlagged.IsZero() == (i > 10 && i%2 == 0) {
			t.Fatalf("call %d: %+v", i, c)
		}
	}
}

func TestCallComesBackAsItWent(t *testing.T) {
	o := newOptions(t)
	l := open(t, o)
	c, checks := newCall("c1"), withPath(Deny)
	c.Groups, c.TraceID, c.ApprovalID = []string{"staff"}, "4bf92f35", "ap_1"
	c.Args = rawjson.Value(`{"n":12345678901234567890,"s":"10","ok":true,"none":null,"list":[1.50,{"a":"é"}],"":"\u0000"}`)
	l.Checks(c, checks)
	noError(t, l.Close())
	got := calls(t, o.StateDir)[0]
	c.Start, checks[0].Command, checks[1].Command = got.Start, "fs:read_file", "fs:read_file"
	if want := (&Recorded{Call: *c, Decision: Deny, Checks: checks, Chain: got.Chain}); got.Chain == "" || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

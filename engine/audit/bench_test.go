package audit

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"
)

var benchCalls = flag.Int("calls", 333_334, "calls, of three entries each, in the log that BenchmarkRead reads")

// large returns a log of n calls, of three entries each.
func large(t testing.TB, n int) Options {
	o := newOptions(t)
	l := open(t, o)
	for i := range n {
		c := newCall(fmt.Sprint("c", i))
		l.Checks(c, withPath(Allow))
		l.Outcome(c, Outcome{Status: StatusOK, ResultBytes: 120})
	}
	noError(t, l.Close())
	return o
}

// BenchmarkRecord is all that a call costs: its checks, its share of a flush, and its outcome.
func BenchmarkRecord(b *testing.B) {
	huge := newCall("c1")
	huge.Args = fmt.Appendf(nil, `{"path":"/work/a","content":"%s"}`, strings.Repeat(`some text\n`, 100_000))
	for _, bb := range []struct {
		name   string
		call   *Call
		checks []Check
		batch  int
	}{
		{"1 check", newCall("c1"), decided(Allow), 1},
		{"2 checks", newCall("c1"), withPath(Allow), 1},
		{"1 check in batches", newCall("c1"), decided(Allow), 32},
		{"2 checks in batches", newCall("c1"), withPath(Allow), 32},
		{"1 MB argument", huge, withPath(Allow), 1},
	} {
		b.Run(bb.name, func(b *testing.B) {
			o := newOptions(b)
			o.Config.MaxBytes = 256 << 20
			l := open(b, o)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if l.Checks(bb.call, bb.checks); i%bb.batch == 0 {
					noError(b, l.Flush())
				}
				l.Outcome(bb.call, Outcome{Status: StatusOK, ResultBytes: 120})
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	start := time.Now()
	o := large(b, *benchCalls)
	size, end := whole(b, o).Bytes, time.Now()
	middle := must(Feed(b.Context(), o.StateDir, Filter{Until: start.Add(end.Sub(start) / 2)}, "", 1)).Next
	warm := NewCounter(o.StateDir)
	must(warm.Counts(b.Context(), start, end, time.Second))
	run := func(name string, bytes int64, once func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(bytes)
			b.ReportAllocs()
			for b.Loop() {
				once()
			}
		})
	}
	run("verify", size, func() { whole(b, o) })
	run("calls", size, func() {
		for _, err := range Calls(b.Context(), o.StateDir, time.Time{}, nil) {
			noError(b, err)
		}
	})
	run("first page", 0, func() { must(Feed(b.Context(), o.StateDir, Filter{}, "", 100)) })
	run("middle page", 0, func() { must(Feed(b.Context(), o.StateDir, Filter{}, middle, 100)) })
	run("no match", size, func() { must(Feed(b.Context(), o.StateDir, Filter{SessionID: "e3b0c44298fc"}, "", 100)) })
	run("first counts", size, func() { must(NewCounter(o.StateDir).Counts(b.Context(), start, end, time.Second)) })
	run("later counts", 0, func() { must(warm.Counts(b.Context(), start, end, time.Second)) })
}

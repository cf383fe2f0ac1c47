package store_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
)

// daily is a limit that regains nothing while a test runs.
func daily(key string, size int) []store.Limit {
	return []store.Limit{{Key: key, Max: size, Window: 24 * time.Hour}}
}

func admit(t *testing.T, live store.Live, name string, limits []store.Limit, want bool) store.Admission {
	t.Helper()
	admission := Must(live.Admit(t.Context(), "ana", name, limits))
	Equal(t, name+" admitted", admission.Admitted, want)
	return admission
}

func prior(t *testing.T, live store.Live, pattern string) bool {
	return Must(live.History(t.Context(), "ana")).Prior(pattern, 0)
}

func testLimits(t *testing.T, at Site) {
	live, both := at.Open(t).Live, append(daily("wide", 3), daily("narrow", 1)...)
	admit(t, live, "a:first", both, true)
	refusal := admit(t, live, "a:refused", both, false)
	Equal(t, "which limit", refusal.Limit.Key, "narrow")
	Equal(t, "wait", refusal.RetryAfter.Round(time.Hour), 24*time.Hour)
	Equal(t, "a refused call is no prior", prior(t, live, "a:refused"), false)
	Equal(t, "another principal", Must(live.Admit(t.Context(), "bo", "a:b", both)).Admitted, true)

	admit(t, live, "a:second", daily("wide", 3), true)
	admit(t, live, "a:third", daily("wide", 3), true)
	admit(t, live, "a:fourth", daily("wide", 3), false)
	admit(t, live, "a:after a raise", daily("wide", 4), true)
	admit(t, live, "a:past the raise", daily("wide", 4), false)
	_, err := live.Admit(t.Context(), "ana", "a:b", daily("none", 0))
	Fails(t, err, "above zero")
}

func testRefill(t *testing.T, at Site) {
	live, limits := at.Open(t).Live, []store.Limit{{Key: "k", Max: 2, Window: 100 * time.Millisecond}}
	var last store.Admission
	Eventually(t, "a refusal", func() bool {
		for range 3 {
			last = Must(live.Admit(t.Context(), "ana", "a:b", limits))
		}
		return !last.Admitted
	})
	time.Sleep(last.RetryAfter)
	admit(t, live, "a:b", limits, true)
}

func testConcurrentLimit(t *testing.T, at Site) {
	live := at.Open(t).Live
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 50 {
				if Must(live.Admit(t.Context(), "ana", "a:b", daily("k", 123))).Admitted {
					admitted.Add(1)
				}
			}
		})
	}
	callers.Wait()
	Equal(t, "admitted", admitted.Load(), 123)
}

func testHistory(t *testing.T, at Site) {
	ctx, live := t.Context(), at.Open(t).Live
	Equal(t, "before any call", prior(t, live, "*") || Must(live.History(ctx, "ana")).Flagged(0), false)
	admit(t, live, "fs:read_file", nil, true)
	Check(t, live.Flag(ctx, "ana"))
	time.Sleep(20 * time.Millisecond)
	past, others := Must(live.History(ctx, "ana")), Must(live.History(ctx, "bo"))
	Equal(t, "in the window", past.Prior("fs:read_*", time.Hour) && past.Flagged(time.Hour), true)
	Equal(t, "out of the window", past.Prior("fs:read_*", time.Millisecond) || past.Flagged(time.Millisecond), false)
	Equal(t, "another tool", past.Prior("fs:write_*", 0) || past.Unsure(), false)
	Equal(t, "another principal", others.Prior("*", 0) || others.Flagged(0), false)
}

func testUndo(t *testing.T, at Site) {
	ctx, live, limits := t.Context(), at.Open(t).Live, daily("k", 2)
	first, second := admit(t, live, "a:b", limits, true), admit(t, live, "a:b", limits, true)
	Check(t, live.Undo(ctx, admit(t, live, "a:b", limits, false)))
	admit(t, live, "a:b", limits, false)
	Check(t, live.Undo(ctx, first))
	Equal(t, "while the later call stands", prior(t, live, "a:b"), true)
	Check(t, live.Undo(ctx, second))
	Equal(t, "with both undone", prior(t, live, "a:b"), false)
	admit(t, live, "a:b", limits, true)
	Check(t, live.Undo(ctx, admit(t, live, "a:b", limits, true)))
	Equal(t, "while the earlier call stands", prior(t, live, "a:b"), true)
}

func testBoundedHistory(t *testing.T, at Site) {
	live := at.Open(t).Live
	admit(t, live, "fs:read_file", nil, true)
	admit(t, live, "db:vault://secret", nil, true)
	admit(t, live, "long:"+strings.Repeat("x", 5000)+"end", nil, true)
	for i := range 1100 {
		admit(t, live, fmt.Sprint("web:https://example.com/", i), nil, true)
	}
	for pattern, want := range map[string][2]bool{
		"fs:read_file":      {true, false},
		"db:*":              {true, false},
		"db:vault://secret": {true, true},
		"long:*end":         {true, true},
		"mail:*":            {false, false},
	} {
		past := Must(live.History(t.Context(), "ana"))
		Equal(t, pattern+": found, unsure", [2]bool{past.Prior(pattern, 0), past.Unsure()}, want)
	}
}

func TestOnlyIdlePrincipalsAreForgotten(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	live := store.NewMemoryAt(func() time.Time { return now })
	Must(live.Admit(ctx, "gone", "a:b", nil))
	now = now.Add(31 * 24 * time.Hour)
	admit(t, live, "a:b", daily("k", 1), true)
	for i := range 3000 {
		Must(live.Admit(ctx, fmt.Sprint(i), "a:b", nil))
	}
	admit(t, live, "a:b", daily("k", 1), false)
	Equal(t, "idle", Must(live.History(ctx, "gone")).Prior("*", 0), false)
}

// benchmarkCall is what one allowed call asks of the store.
func benchmarkCall(b *testing.B, live store.Live) {
	for _, names := range []int{1, 50, 1000} {
		b.Run(fmt.Sprint(names, " names in history"), func(b *testing.B) {
			ctx, limits := b.Context(), daily("k", 1e9)
			for i := range names {
				Must(live.Admit(ctx, b.Name(), fmt.Sprint("ns:tool_", i), nil))
			}
			for b.Loop() {
				Must(live.History(ctx, b.Name())).Prior("fs:read_*", time.Minute)
				Must(live.Admit(ctx, b.Name(), "ns:tool_0", limits))
			}
		})
	}
}

func BenchmarkCallInMemory(b *testing.B) { benchmarkCall(b, store.NewMemory()) }

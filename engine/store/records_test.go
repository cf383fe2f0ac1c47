package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
)

func testValues(t *testing.T, at Site) {
	ctx, r, other := t.Context(), at.Open(t).Records, at.Open(t).Records
	Equal(t, "absent", Must(r.Get(ctx, "a", "k")) == nil, true)
	values := map[string]string{"k": "v", "b:c": "=\x00\xff", "empty": "", "' OR 1 --\x00é": "*", "007": "1", "7": "2"}
	for key, value := range values {
		Check(t, r.Put(ctx, "a", key, []byte(value), 0))
	}
	Check(t, r.Put(ctx, "a:b", "c", []byte("another kind"), 0))
	all := Must(other.List(ctx, "a"))
	Equal(t, "listed", len(all), len(values))
	for key, value := range values {
		got := Must(other.Get(ctx, "a", key))
		Equal(t, key+" is present", got != nil && all[key] != nil, true)
		Equal(t, key, string(got), value)
		Equal(t, key+" as listed", string(all[key]), value)
		Check(t, other.Delete(ctx, "a", key))
		Check(t, other.Delete(ctx, "a", key))
	}
	Equal(t, "left", len(Must(r.List(ctx, "a"))), 0)
}

func testExpiry(t *testing.T, at Site) {
	ctx, r := t.Context(), at.Open(t).Records
	Check(t, r.Put(ctx, "a", "made lasting", []byte("v"), 50*time.Millisecond))
	Check(t, r.Put(ctx, "a", "made lasting", []byte("v"), 0))
	Check(t, r.Put(ctx, "a", "long", []byte("v"), time.Hour))
	Check(t, r.Put(ctx, "a", "brief", []byte("v"), 50*time.Millisecond))
	Check(t, r.Update(ctx, "a", "brief", 0, func([]byte) ([]byte, error) { return nil, store.ErrUnchanged }))
	Eventually(t, "expiry", func() bool { return Must(r.Get(ctx, "a", "brief")) == nil })
	Equal(t, "listed", len(Must(r.List(ctx, "a"))), 2)
	Check(t, r.Update(ctx, "a", "brief", 0, func(old []byte) ([]byte, error) { return append([]byte("new"), old...), nil }))
	Equal(t, "made again", string(Must(r.Get(ctx, "a", "brief"))), "new")
}

func testUpdate(t *testing.T, at Site) {
	ctx, r := t.Context(), at.Open(t).Records
	Check(t, r.Put(ctx, "a", "k", []byte("1"), 0))
	refusal := errors.New("no")
	Equal(t, "error", r.Update(ctx, "a", "k", 0, func([]byte) ([]byte, error) { return []byte("2"), refusal }), refusal)
	Equal(t, "after an abort", string(Must(r.Get(ctx, "a", "k"))), "1")

	rival, interfered := at.Open(t).Records, false
	Check(t, r.Update(ctx, "a", "k", 0, func(old []byte) ([]byte, error) {
		if !interfered {
			interfered = true
			Check(t, rival.Put(ctx, "a", "k", []byte("rival"), 0))
		}
		return []byte(string(old) + "+"), nil
	}))
	Equal(t, "after a race", string(Must(r.Get(ctx, "a", "k"))), "rival+")

	Check(t, r.Update(ctx, "a", "k", 0, func([]byte) ([]byte, error) { return nil, nil }))
	Equal(t, "deleted", Must(r.Get(ctx, "a", "k")) == nil, true)
}

// watch returns a function that waits for the next key reported.
func watch(t *testing.T, st *store.Store, kind string) (next func() string, stop func()) {
	keys := make(chan string, 64)
	stop = st.Records.Watch(kind, func(key string) {
		select {
		case keys <- key:
		default:
		}
	})
	return func() string {
		t.Helper()
		select {
		case key := <-keys:
			return key
		case <-time.After(20 * time.Second):
			t.Fatal("no change was reported")
			return ""
		}
	}, stop
}

func testWatch(t *testing.T, at Site) {
	ctx, st, other := t.Context(), at.Open(t), at.Open(t).Records
	next, _ := watch(t, st, "a")
	if st.Shared() {
		Equal(t, "on subscribing", next(), "")
	}
	st.Records.Watch("a", func(string) { t.Error("a stopped watcher was called") })()
	Check(t, other.Put(ctx, "a", "theirs", []byte("v"), 0))
	Equal(t, "another's write", next(), "theirs")
	Check(t, other.Put(ctx, "b", "unwatched", []byte("v"), 0))
	Check(t, other.Put(ctx, "a", "theirs", []byte("v"), 0))
	Check(t, other.Delete(ctx, "a", "absent"))
	Check(t, st.Records.Put(ctx, "a", "ours", []byte("v"), 0))
	Equal(t, "our own write, and nothing for those that changed nothing", next(), "ours")
	Check(t, other.Delete(ctx, "a", "theirs"))
	Equal(t, "a deletion", next(), "theirs")
}

func testLock(t *testing.T, at Site) {
	ctx, r, other := t.Context(), at.Open(t).Records, at.Open(t).Records
	unlock := Must(r.Lock(ctx, "a"))
	for _, rival := range []store.Records{r, other} {
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		_, err := rival.Lock(brief, "a")
		cancel()
		Equal(t, "a held lock times out", errors.Is(err, context.DeadlineExceeded), true)
	}
	Must(other.Lock(ctx, "b"))()
	Check(t, other.Put(ctx, "a", "k", nil, 0))
	unlock()
	Must(other.Lock(ctx, "a"))()
}

func testClosed(t *testing.T, at Site) {
	st := at.Open(t)
	Check(t, st.Ping(t.Context()))
	st.Records.Watch("a", func(string) {})
	Check(t, st.Close())
	_, err := st.Records.Get(t.Context(), "a", "k")
	Fails(t, err, "closed")
	st.Records.Watch("b", func(string) {})()
}

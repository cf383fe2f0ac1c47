package store

import (
	"errors"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// site is somewhere that stores can be opened, all of which share their records.
type site struct {
	dir string
	cfg schema.Store
}

func (s site) open(t testing.TB) *Store {
	t.Helper()
	st := must(Open(s.dir, s.cfg))
	t.Cleanup(func() { check(t, st.Close()) })
	return st
}

// contract is what every backend must do. Each case gets an empty site.
func contract(t *testing.T, fresh func(*testing.T) site) {
	for name, test := range map[string]func(*testing.T, site){
		"values": testValues,
		"expiry": testExpiry,
		"update": testUpdate,
		"watch":  testWatch,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func TestContractOfSQLiteAndMemory(t *testing.T) {
	contract(t, func(t *testing.T) site { return site{dir: t.TempDir()} })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func testValues(t *testing.T, at site) {
	ctx, r, other := t.Context(), at.open(t).Records, at.open(t).Records
	equal(t, "absent", must(r.Get(ctx, "a", "k")) == nil, true)
	values := map[string]string{"k": "v", "b:c": "=\x00\xff", "empty": "", "' OR 1 --\x00é": "*", "007": "1", "7": "2"}
	for key, value := range values {
		check(t, r.Put(ctx, "a", key, []byte(value), 0))
	}
	check(t, r.Put(ctx, "a:b", "c", []byte("another kind"), 0))
	all := must(other.List(ctx, "a"))
	equal(t, "listed", len(all), len(values))
	for key, value := range values {
		got := must(other.Get(ctx, "a", key))
		equal(t, key+" is present", got != nil && all[key] != nil, true)
		equal(t, key, string(got), value)
		equal(t, key+" as listed", string(all[key]), value)
		check(t, other.Delete(ctx, "a", key))
		check(t, other.Delete(ctx, "a", key))
	}
	equal(t, "left", len(must(r.List(ctx, "a"))), 0)
}

func testExpiry(t *testing.T, at site) {
	ctx, r := t.Context(), at.open(t).Records
	check(t, r.Put(ctx, "a", "made lasting", []byte("v"), 50*time.Millisecond))
	check(t, r.Put(ctx, "a", "made lasting", []byte("v"), 0))
	check(t, r.Put(ctx, "a", "long", []byte("v"), time.Hour))
	check(t, r.Put(ctx, "a", "brief", []byte("v"), 50*time.Millisecond))
	check(t, r.Update(ctx, "a", "brief", 0, func([]byte) ([]byte, error) { return nil, ErrUnchanged }))
	eventually(t, "expiry", func() bool { return must(r.Get(ctx, "a", "brief")) == nil })
	equal(t, "listed", len(must(r.List(ctx, "a"))), 2)
	check(t, r.Update(ctx, "a", "brief", 0, func(old []byte) ([]byte, error) { return append([]byte("new"), old...), nil }))
	equal(t, "made again", string(must(r.Get(ctx, "a", "brief"))), "new")
}

func testUpdate(t *testing.T, at site) {
	ctx, r := t.Context(), at.open(t).Records
	check(t, r.Put(ctx, "a", "k", []byte("1"), 0))
	refusal := errors.New("no")
	equal(t, "error", r.Update(ctx, "a", "k", 0, func([]byte) ([]byte, error) { return []byte("2"), refusal }), refusal)
	equal(t, "after an abort", string(must(r.Get(ctx, "a", "k"))), "1")

	rival, interfered := at.open(t).Records, false
	check(t, r.Update(ctx, "a", "k", 0, func(old []byte) ([]byte, error) {
		if !interfered {
			interfered = true
			check(t, rival.Put(ctx, "a", "k", []byte("rival"), 0))
		}
		return []byte(string(old) + "+"), nil
	}))
	equal(t, "after a race", string(must(r.Get(ctx, "a", "k"))), "rival+")

	check(t, r.Update(ctx, "a", "k", 0, func([]byte) ([]byte, error) { return nil, nil }))
	equal(t, "deleted", must(r.Get(ctx, "a", "k")) == nil, true)
}

// watch returns a function that waits for the next key reported.
func watch(t *testing.T, st *Store, kind string) (next func() string, stop func()) {
	keys := make(chan string, 64)
	stop = st.Records.Watch(kind, func(key string) { keys <- key })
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

func testWatch(t *testing.T, at site) {
	ctx, st, other := t.Context(), at.open(t), at.open(t).Records
	next, _ := watch(t, st, "a")
	if st.Shared() {
		equal(t, "on subscribing", next(), "")
	}
	st.Records.Watch("a", func(string) { t.Error("a stopped watcher was called") })()
	check(t, other.Put(ctx, "a", "theirs", []byte("v"), 0))
	equal(t, "another's write", next(), "theirs")
	check(t, other.Put(ctx, "b", "unwatched", []byte("v"), 0))
	check(t, other.Put(ctx, "a", "theirs", []byte("v"), 0))
	check(t, other.Delete(ctx, "a", "absent"))
	check(t, st.Records.Put(ctx, "a", "ours", []byte("v"), 0))
	equal(t, "our own write, and nothing for those that changed nothing", next(), "ours")
	check(t, other.Delete(ctx, "a", "theirs"))
	equal(t, "a deletion", next(), "theirs")
}

package store_test

import (
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"vanzik.dev/mcp-gateway/engine/store"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
	"vanzik.dev/mcp-gateway/schema"
)

func TestFilesAreMadeOnFirstUseAndArePrivate(t *testing.T) {
	ctx, at := t.Context(), Site{Dir: filepath.Join(t.TempDir(), "new", "é 100% #1")}
	st := at.Open(t)
	_, err := os.Stat(at.Dir)
	Equal(t, "absent after Open", os.IsNotExist(err), true)
	st.Records.Watch("a", func(string) {})
	Check(t, st.Records.Put(ctx, "a", "k", []byte("v"), 0))
	Must(st.Records.Lock(ctx, "../name"))()
	Must(os.Stat(filepath.Join(at.Dir, "state.db-wal")))
	Check(t, filepath.WalkDir(at.Dir, func(path string, entry fs.DirEntry, err error) error {
		if runtime.GOOS != "windows" {
			Equal(t, "others' access to "+path, Must(entry.Info()).Mode().Perm()&0o077, 0)
		}
		return err
	}))
}

func TestNothingIsWrittenToADatabaseThatWasRemoved(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	ctx, at := t.Context(), Site{Dir: t.TempDir()}
	st := at.Open(t)
	Check(t, st.Records.Put(ctx, "a", "k", []byte("v"), 0))
	Check(t, os.RemoveAll(at.Dir))
	for _, state := range []string{"removed", "replaced"} {
		if err := st.Records.Put(ctx, "a", "k", []byte(state), 0); err == nil || !strings.Contains(err.Error(), "restart the gateway") {
			t.Errorf("a write once it was %s gave %v", state, err)
		}
		Check(t, at.Open(t).Records.Put(ctx, "b", "k", []byte("v"), 0))
	}
}

func sample(t *testing.T) (at Site, path string) {
	at = Site{Dir: t.TempDir()}
	path = filepath.Join(at.Dir, "state.db")
	Check(t, os.WriteFile(path, Must(os.ReadFile("testdata/v1.db")), 0o600))
	return at, path
}

func TestVersion1StillOpens(t *testing.T) {
	at, _ := sample(t)
	ctx, r := t.Context(), at.Open(t).Records
	all := Must(r.List(ctx, "sample"))
	Equal(t, "records", len(all), 2)
	Equal(t, "values", string(all["lasting"])+string(all["until the next century"]), "\x00\xffonetwo")
	Check(t, r.Put(ctx, "sample", "new", nil, 0))
}

func TestANewerVersionIsRefused(t *testing.T) {
	at, path := sample(t)
	db := Must(sql.Open("sqlite", path))
	Must(db.Exec("PRAGMA user_version = 2"))
	Check(t, db.Close())
	Fails(t, at.Open(t).Ping(t.Context()), "newer mcp-gateway (format 2; this one reads 1)")
}

func TestADamagedFileIsNamedAndKept(t *testing.T) {
	at, path := sample(t)
	const text = "this is not a database, though it may be someone's notes"
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	st := at.Open(t)
	err := st.Records.Put(t.Context(), "a", "k", nil, 0)
	Fails(t, err, path)
	Fails(t, err, "move it away")
	Equal(t, "content", string(Must(os.ReadFile(path))), text)
	Check(t, os.Remove(path))
	Check(t, st.Records.Put(t.Context(), "a", "k", nil, 0))
}

func TestWatchSurvivesTheLossOfItsBell(t *testing.T) {
	at := Site{Dir: t.TempDir()}
	next, _ := watch(t, at.Open(t), "a")
	Check(t, os.RemoveAll(filepath.Join(at.Dir, "changes")))
	for _, key := range []string{"one", "two"} {
		Check(t, at.Open(t).Records.Put(t.Context(), "a", key, nil, 0))
		Equal(t, "reported", next(), key)
	}
}

// A feed that polled would find a change that was made without ringing the bell.
func TestAnIdleWatchDoesNotPoll(t *testing.T) {
	at, path := sample(t)
	keys := make(chan string, 8)
	st := at.Open(t)
	st.Records.Watch("a", func(key string) { keys <- key })
	if bell, err := fsnotify.NewWatcher(); err != nil {
		t.Skip("the system has no file watches to spare, so polling is right: ", err)
	} else {
		bell.Close()
	}
	db := Must(sql.Open("sqlite", path))
	defer db.Close()
	Must(db.Exec("INSERT INTO changes (kind, key) VALUES ('a', 'silent')"))
	time.Sleep(300 * time.Millisecond)
	Equal(t, "reports while idle", len(keys), 0)
	Check(t, st.Records.Put(t.Context(), "a", "k", nil, 0))
	Equal(t, "once woken", <-keys, "silent")
}

func TestABadRedisURLIsNotQuoted(t *testing.T) {
	_, err := store.Open(t.TempDir(), schema.Store{Redis: "redis://:hunter%2@host"})
	Fails(t, err, "percent-encode")
	Equal(t, "password shown", strings.Contains(err.Error(), "hunter"), false)
}

func BenchmarkSQLite(b *testing.B) {
	ctx, at := b.Context(), Site{Dir: b.TempDir()}
	first := at.Open(b)
	Check(b, first.Records.Put(ctx, "a", "k", make([]byte, 1024), 0))
	Check(b, first.Close())
	b.Run("open, read and close", func(b *testing.B) {
		for b.Loop() {
			st := Must(store.Open(at.Dir, schema.Store{}))
			Must(st.Records.Get(ctx, "a", "k"))
			Check(b, st.Close())
		}
	})
	b.Run("create", func(b *testing.B) {
		for b.Loop() {
			st := Must(store.Open(b.TempDir(), schema.Store{}))
			Check(b, st.Ping(ctx))
			Check(b, st.Close())
		}
	})
	benchmarkRecords(b, at.Open(b).Records)
}

func benchmarkRecords(b *testing.B, r store.Records) {
	b.Run("put", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			Check(b, r.Put(b.Context(), "a", "k", []byte(strconv.Itoa(i)), 0))
		}
	})
	b.Run("get", func(b *testing.B) {
		for b.Loop() {
			Must(r.Get(b.Context(), "a", "k"))
		}
	})
}

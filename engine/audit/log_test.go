package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

func TestUnusedLogTouchesNothing(t *testing.T) {
	o := newOptions(t)
	l := open(t, o)
	l.Reconfigure(schema.Audit{})
	record(t, l, 2)
	noError(t, l.Close())
	if files := must(os.ReadDir(o.StateDir)); len(files) > 0 {
		t.Errorf("made %v", files)
	}
}

func TestFilesArePrivate(t *testing.T) {
	o, _ := threeFiles(t)
	noError(t, filepath.Walk(o.StateDir, func(path string, info fs.FileInfo, err error) error {
		if path != o.StateDir && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestFlushCoversEveryCaller(t *testing.T) {
	o := newOptions(t)
	o.Config.RotateBytes = 100 << 10
	l := open(t, o)
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := range 30 {
				c := newCall(fmt.Sprint(g, "-", i))
				l.Checks(c, withPath(Allow))
				if err := l.Flush(); err != nil || len(must(Feed(t.Context(), o.StateDir, Filter{CallID: c.ID}, "", 2)).Entries) != 2 {
					t.Errorf("call %s is not in the log after Flush returned %v", c.ID, err)
				}
			}
		})
	}
	wg.Wait()
	l.Outcome(newCall("last"), Outcome{Status: StatusOK})
	eventually(t, "an outcome is written with no Flush", func() bool { return whole(t, o).Entries == 481 })
	noError(t, l.Close())
	if l.Checks(newCall("late"), decided(Allow)); l.Flush() == nil {
		t.Error("a closed log claims to have written")
	}
}

// block puts a file where the log's directory should be.
func block(t *testing.T, o Options) (unblock func()) {
	noError(t, os.WriteFile(Dir(o.StateDir), nil, 0o600))
	return func() { noError(t, os.Remove(Dir(o.StateDir))) }
}

func TestUnwritableLogRefusesAndRecovers(t *testing.T) {
	o := newOptions(t)
	unblock, l := block(t, o), open(t, o)
	l.Checks(newCall("refused"), decided(Allow))
	for range 2 {
		if err := l.Flush(); err == nil || !strings.Contains(err.Error(), Dir(o.StateDir)) || l.Err() == nil {
			t.Fatalf("Flush returned %v", err)
		}
	}
	l.Reconfigure(schema.Audit{})
	noError(t, l.Flush())
	l.Reconfigure(o.Config)
	if l.Flush() == nil {
		t.Fatal("the failure was forgotten")
	}
	unblock()
	eventually(t, "the log recovers by itself", func() bool { return l.Err() == nil })
	if record(t, l, 1); whole(t, o).Entries != 2 {
		t.Error("an entry was lost")
	}
}

func TestLongOutageIsBoundedAndRecorded(t *testing.T) {
	t.Parallel()
	const total = 8000
	o := newOptions(t)
	unblock, l := block(t, o), open(t, o)
	for range total {
		l.Checks(newCall("c"), decided(Allow))
	}
	if l.Flush() == nil {
		t.Fatal("Flush succeeded")
	}
	unblock()
	eventually(t, "the log recovers", func() bool { return l.Err() == nil })
	noError(t, l.Close())
	gaps := read(t, o, Filter{Type: TypeGap}, All)
	if len(gaps) != 1 || must(strconv.Atoi(gaps[0].Fields["lost_entries"]))+int(whole(t, o).Entries) != total+1 {
		t.Errorf("gaps %+v beside %+v", gaps, whole(t, o))
	}
}

func TestFileTakenFromUnderTheWriter(t *testing.T) {
	changes := map[string]func(string) error{"truncated": func(path string) error { return os.Truncate(path, 0) }}
	if runtime.GOOS != "windows" {
		changes["removed"] = func(path string) error { return os.RemoveAll(filepath.Dir(path)) }
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			o := newOptions(t)
			l := open(t, o)
			record(t, l, 2)
			noError(t, change(paths(o)[0]))
			if record(t, l, 1); len(read(t, o, Filter{}, All)) != 1 {
				t.Error("a later call went unrecorded")
			}
			expect(t, verify(t, o), MissingFile)
		})
	}
}

func TestCallsGoOnWhileAnchorsAreDown(t *testing.T) {
	o := newOptions(t)
	anchors, l := o.Anchors.(*memoryAnchors), open(t, o)
	anchors.fail(errors.New("store down"))
	record(t, l, 2)
	l.keeper.tick()
	record(t, l, 2)
	anchors.fail(nil)
	noError(t, l.Close())
	if report := whole(t, o); report.Entries != 4 || report.Unanchored != 0 {
		t.Errorf("%+v", report)
	}
}

func TestShortKeyIsRefused(t *testing.T) {
	o := newOptions(t)
	o.Config.KeyFile = filepath.Join(t.TempDir(), "key")
	noError(t, os.WriteFile(o.Config.KeyFile, []byte("hunter2\n"), 0o600))
	l := open(t, o)
	l.Event(Event{Type: "reload"})
	if err := l.Flush(); err == nil || !strings.Contains(err.Error(), "at least 32") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestRetentionBySize(t *testing.T) {
	o := newOptions(t)
	o.Config.MaxBytes, o.Config.RotateBytes = 30<<10, 4<<10
	var heads []Head
	for range 4 {
		l := open(t, o)
		record(t, l, 50)
		noError(t, l.Close())
		heads = append(heads, must(ExportHeads(t.Context(), o)).Heads...)
		if report := whole(t, o, heads...); report.Bytes > 31<<10 || report.Bytes < 20<<10 {
			t.Fatalf("%+v", report)
		}
	}
	if report := whole(t, o, heads...); report.RetiredHeads == 0 || len(o.Anchors.(*memoryAnchors).heads) != 1 || len(read(t, o, Filter{Type: TypeRetention}, 1)) != 1 {
		t.Errorf("old chains were not forgotten: %+v", report)
	}
	noError(t, os.Remove(paths(o)[0]))
	expect(t, verify(t, o), MissingFile)
}

func TestRetentionByAge(t *testing.T) {
	o := newOptions(t)
	past := time.Now().Add(-100 * 24 * time.Hour)
	write := func(at time.Time) *Log {
		l, e := open(t, o), newEncoder(nil, 0)
		e.event(&Event{Type: "reload"})
		l.enqueue(e, 1, at, false)
		noError(t, l.Flush())
		return l
	}
	expired, backdated, running := write(past), write(time.Now()), write(past)
	noError(t, errors.Join(expired.Close(), backdated.Close()))
	eventually(t, "all is anchored", func() bool { return whole(t, o).Unanchored == 0 })
	for _, path := range append(paths(o), retentionLock(o.StateDir).Path()) {
		noError(t, os.Chtimes(path, past, past))
	}
	noError(t, write(time.Now()).Close())
	whole(t, o)
	for l, kept := range map[*Log]bool{expired: false, backdated: true, running: true} {
		if _, err := os.Stat(filepath.Join(Dir(o.StateDir), l.writer.name)); (err == nil) != kept {
			t.Errorf("%s: kept should be %v, and stat says %v", l.writer.name, kept, err)
		}
	}
}

func TestChainEndsWhenItsNextFileCannotBeMade(t *testing.T) {
	o := newOptions(t)
	o.Config.RotateBytes = 1
	l := open(t, o)
	record(t, l, 1)
	path := keyPath(o.StateDir, &o.Config)
	secret := must(os.ReadFile(path))
	noError(t, os.WriteFile(path, nil, 0o600))
	if l.Event(Event{Type: "reload"}); l.Flush() == nil {
		t.Fatal("Flush succeeded with no key")
	}
	noError(t, publish(path, append(bytes.TrimSpace(secret), "\r\n"...), os.Rename))
	noError(t, l.Close())
	if report := whole(t, o); report.Chains != 2 || report.Entries != 2 || report.Unanchored != 0 {
		t.Errorf("%+v", report)
	}
}

package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// threeFiles returns a closed chain of 15 entries, five to a file.
func threeFiles(t testing.TB) (Options, []string) {
	o := newOptions(t)
	l := open(t, o)
	for range 3 {
		record(t, l, 5)
		l.writeMu.Lock()
		l.writer.rotate()
		l.writeMu.Unlock()
	}
	noError(t, l.Close())
	return o, paths(o)
}

func replace(line []byte, from, to string) []byte {
	return bytes.Replace(line, []byte(from), []byte(to), 1)
}

func TestTampering(t *testing.T) {
	type lines = [][]byte
	for _, tt := range []struct {
		name   string
		file   int
		change func(lines) lines // nil removes the file
		kind   string
		in     int // the file that is named
		line   int
		seq    uint64
	}{
		{"edit a decision", 1, func(l lines) lines { l[2] = replace(l[2], Allow, Deny); return l }, Edited, 1, 3, 8},
		{"edit the first", 0, func(l lines) lines { l[0] = replace(l[0], "notes", "nodes"); return l }, Edited, 0, 1, 1},
		{"edit the last", 2, func(l lines) lines { l[4] = replace(l[4], "local", "alice"); return l }, Edited, 2, 5, 15},
		{"edit a seq", 1, func(l lines) lines { l[0] = replace(l[0], `"seq":6`, `"seq":7`); return l }, Edited, 1, 1, 6},
		{"edit two", 0, func(l lines) lines { l[1], l[3] = []byte("{}\n"), []byte("{}\n"); return l }, Edited, 0, 2, 2},
		{"edit the last and drop its newline", 2, func(l lines) lines { l[4] = replace(l[4], "}\n", " }"); return l }, Edited, 2, 5, 15},
		{"join two", 0, func(l lines) lines { l[1] = bytes.TrimSpace(l[1]); return l }, Edited, 0, 2, 2},
		{"save with CRLF", 0, func(l lines) lines { l[0] = replace(l[0], "\n", "\r\n"); return l }, Edited, 0, 1, 1},
		{"remove one", 1, func(l lines) lines { return slices.Delete(l, 1, 2) }, Removed, 1, 2, 7},
		{"remove the first", 0, func(l lines) lines { return l[1:] }, Removed, 0, 1, 1},
		{"insert a forgery", 1, func(l lines) lines { return slices.Insert(l, 2, replace(l[2], "c2", "c9")) }, Inserted, 1, 3, 8},
		{"insert a blank line", 1, func(l lines) lines { return slices.Insert(l, 2, []byte("\n")) }, Inserted, 1, 3, 8},
		{"insert at a file's end", 0, func(l lines) lines { return append(l, []byte("{}\n")) }, Inserted, 0, 6, 6},
		{"repeat an earlier entry", 1, func(l lines) lines { return slices.Insert(l, 3, l[0]) }, Inserted, 1, 4, 9},
		{"repeat a later entry", 1, func(l lines) lines { return slices.Insert(l, 1, l[4]) }, Inserted, 1, 2, 7},
		{"append", 2, func(l lines) lines { return append(l, l[4]) }, Inserted, 2, 6, 16},
		{"append with no newline", 2, func(l lines) lines { return append(l, []byte(`{"type":"check"} {`)) }, Inserted, 2, 6, 16},
		{"swap two", 1, func(l lines) lines { l[1], l[2] = l[2], l[1]; return l }, Reordered, 1, 2, 7},
		{"move one to the end", 2, func(l lines) lines { return append(l[1:], l[0]) }, Reordered, 2, 1, 11},
		{"cut one", 2, func(l lines) lines { return l[:4] }, CutTail, 2, 5, 15},
		{"cut in mid-line", 2, func(l lines) lines { return append(l[:2], l[2][:90]) }, CutTail, 2, 3, 13},
		{"cut the last newline", 2, func(l lines) lines { l[4] = bytes.TrimSpace(l[4]); return l }, CutTail, 2, 5, 15},
		{"empty the last file", 2, func(lines) lines { return nil }, CutTail, 2, 1, 11},
		{"cut an earlier file", 0, func(l lines) lines { return l[:3] }, MissingFile, 1, 0, 4},
		{"remove the first file", 0, nil, MissingFile, 1, 0, 1},
		{"remove a middle file", 1, nil, MissingFile, 2, 0, 6},
		{"remove the last file", 2, nil, MissingFile, 2, 0, 11},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			o, files := threeFiles(t)
			if tt.change == nil {
				noError(t, os.Remove(files[tt.file]))
			} else {
				rewrite(t, files[tt.file], tt.change)
			}
			got := verify(t, o).Problems
			if len(got) != 1 || got[0].Kind != tt.kind || got[0].File != filepath.Base(files[tt.in]) || got[0].Line != tt.line || got[0].Seq != tt.seq {
				t.Errorf("got %#v, want %s in file %d at line %d, seq %d", got, tt.kind, tt.in, tt.line, tt.seq)
			}
		})
	}
}

func expect(t *testing.T, report Report, kinds ...string) {
	t.Helper()
	var got []string
	for _, p := range report.Problems {
		got = append(got, p.Kind)
	}
	if slices.Sort(got); !slices.Equal(got, kinds) {
		t.Errorf("got %#v, want %v", report.Problems, kinds)
	}
}

func TestTamperingAroundTheLog(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(o Options, files []string) error
		kinds  []string
	}{
		"remove the directory": {func(o Options, _ []string) error { return os.RemoveAll(Dir(o.StateDir)) }, []string{MissingFile}},
		"remove the key too":   {func(o Options, _ []string) error { return os.RemoveAll(o.StateDir) }, []string{MissingFile}},
		"rename a file": {func(o Options, files []string) error {
			return os.Rename(files[2], filepath.Join(Dir(o.StateDir), "old.jsonl"))
		}, []string{MissingFile, StrayFile}},
		"copy a file": {func(o Options, files []string) error {
			return os.Link(files[1], filepath.Join(Dir(o.StateDir), "2001"+filepath.Base(files[1])[4:]))
		}, []string{Inserted}},
		"replace the key": {func(o Options, _ []string) error {
			return os.WriteFile(keyPath(o.StateDir, &o.Config), []byte(randomHex(32)), 0o600)
		}, []string{OtherKey}},
		"edit the anchor": {func(o Options, _ []string) error {
			heads := o.Anchors.(*memoryAnchors).heads
			for chain, head := range heads {
				heads[chain] = replace(head, `"seq":15`, `"seq":14`)
			}
			return nil
		}, []string{BadAnchor}},
		"pass a removal off as retention": {func(o Options, files []string) error {
			s, _ := parseSegment(Dir(o.StateDir), filepath.Base(files[0]))
			end, _ := s.lastPosition(must(readKey(keyPath(o.StateDir, &o.Config))))
			forged := ledger{Floors: map[string]Head{s.chain: end.head(false)}}
			return errors.Join(forged.save(Dir(o.StateDir), newKey([]byte("a guess"))), os.Remove(files[0]))
		}, []string{Edited, MissingFile}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, files := threeFiles(t)
			noError(t, tt.change(o, files))
			expect(t, verify(t, o), tt.kinds...)
		})
	}
}

func TestEntryMovedBetweenChains(t *testing.T) {
	o, files := threeFiles(t)
	l := open(t, o)
	record(t, l, 2)
	noError(t, l.Close())
	var moved []byte
	rewrite(t, files[0], func(l [][]byte) [][]byte { moved = l[1]; return slices.Delete(l, 1, 2) })
	rewrite(t, filepath.Join(Dir(o.StateDir), l.writer.name), func(l [][]byte) [][]byte { return slices.Insert(l, 1, moved) })
	expect(t, verify(t, o), Inserted, Removed)
}

func TestAnyChangedByteIsFound(t *testing.T) {
	o, files := threeFiles(t)
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		path := files[random.IntN(len(files))]
		honest := must(os.ReadFile(path))
		changed, at := bytes.Clone(honest), random.IntN(len(honest))
		changed[at] ^= 1 << random.IntN(8)
		noError(t, os.WriteFile(path, changed, 0o600))
		if report, err := Verify(t.Context(), o, nil, nil); err == nil && len(report.Problems) == 0 {
			t.Fatalf("byte %d of %s was changed unnoticed", at, path)
		}
		noError(t, os.WriteFile(path, honest, 0o600))
	}
}

func TestCrashAtEveryByte(t *testing.T) {
	o := newOptions(t)
	o.Anchors = nil
	l := open(t, o)
	record(t, l, 1)
	l.Event(Event{Type: "reload", Fields: map[string]string{"note": "é \x1b 😀 \"q\""}})
	noError(t, l.Close())
	path := paths(o)[0]
	full := must(os.ReadFile(path))
	for size := len(full); size >= 0; size-- {
		noError(t, os.Truncate(path, int64(size)))
		want := bytes.Count(full[:size], []byte("\n"))
		if report := whole(t, o); report.Entries != int64(want) || report.Unanchored != report.Entries || len(read(t, o, Filter{}, 5)) != want {
			t.Fatalf("at %d bytes: %+v, want %d entries", size, report, want)
		}
	}
	noError(t, os.WriteFile(path, append(full[:len(full)-40], make([]byte, 4096)...), 0o600))
	if report := whole(t, o); report.TornLines != 1 {
		t.Errorf("after a power cut: %+v", report)
	}
}

func TestExportedHeadsCatchTheKeyHolder(t *testing.T) {
	o, files := threeFiles(t)
	heads := must(ParseHeads(must(json.Marshal(must(ExportHeads(t.Context(), o))))))
	if report := whole(t, o, heads...); report.Entries != 15 || report.Files != 3 || report.Unanchored != 0 {
		t.Fatalf("%+v", report)
	}

	k := must(readKey(keyPath(o.StateDir, &o.Config)))
	rewrite(t, files[2], func(lines [][]byte) [][]byte {
		l, _ := linkOf(bytes.TrimSpace(lines[3]))
		p, s := positionOf(lines[3], l, files[2]), sealer{key: k}
		lines[4] = s.seal(nil, &p, time.Now().UnixMicro(), []byte(`,"type":"reload"`))
		noError(t, o.Anchors.Put(t.Context(), p.chain, k.signHead(p, true).data))
		return lines
	})
	whole(t, o)
	expect(t, verify(t, o, heads...), Rewritten)

	o.Anchors = nil
	rewrite(t, files[2], func(lines [][]byte) [][]byte { return lines[:2] })
	whole(t, o)
	expect(t, verify(t, o, heads...), CutTail)
	noError(t, os.RemoveAll(o.StateDir))
	expect(t, verify(t, o, heads...), MissingFile)
}

func TestHeadsOfALiveChainStayValid(t *testing.T) {
	o := newOptions(t)
	l := open(t, o)
	record(t, l, 3)
	heads := must(ExportHeads(t.Context(), o)).Heads
	if record(t, l, 3); len(heads) != 1 || heads[0].Seq != 3 {
		t.Fatalf("heads: %+v", heads)
	}
	whole(t, o, heads...)
	eventually(t, "all is anchored", func() bool { return whole(t, o).Unanchored == 0 })
}

func TestReplicasShareAnchors(t *testing.T) {
	a, b := newOptions(t), newOptions(t)
	a.SharedAnchors, a.Config.KeyFile = true, filepath.Join(t.TempDir(), "key")
	b.SharedAnchors, b.Config, b.Anchors = true, a.Config, a.Anchors
	for _, o := range []Options{a, b} {
		l := open(t, o)
		record(t, l, 2)
		noError(t, l.Close())
	}
	noError(t, os.Remove(paths(a)[0]))
	expect(t, verify(t, a), MissingFile)
	whole(t, b)
}

func TestWhatCannotBeVerified(t *testing.T) {
	whole(t, Options{StateDir: filepath.Join(t.TempDir(), "never used")})
	o, files := threeFiles(t)
	fails := func(want string) {
		t.Helper()
		if _, err := Verify(t.Context(), o, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	rewrite(t, files[2], func(l [][]byte) [][]byte { l[4] = replace(l[4], `"v":1`, `"v":2`); return l })
	fails("format 2")
	if _, err := Feed(t.Context(), o.StateDir, Filter{}, "", 5); err == nil {
		t.Error("the feed read a newer format")
	}
	noError(t, os.WriteFile(filepath.Join(Dir(o.StateDir), ledgerName), []byte(`{"v":3}`), 0o600))
	fails("format 3")
	noError(t, os.Remove(keyPath(o.StateDir, &o.Config)))
	fails("audit.key_file")
	o.Anchors.(*memoryAnchors).fail(errors.New("store down"))
	fails("store down")
	for _, text := range []string{"", `{"version":2}`, `{"version":1,"heads":[{"seq":1}]}`} {
		if _, err := ParseHeads([]byte(text)); err == nil {
			t.Errorf("ParseHeads accepted %q", text)
		}
	}
}

func TestProgressAndCancellation(t *testing.T) {
	o := large(t, 4000)
	var seen []int64
	report := must(Verify(t.Context(), o, nil, func(done, _ int64) { seen = append(seen, done) }))
	if len(seen) < 2 || !slices.IsSorted(seen) || seen[len(seen)-1] != report.Bytes {
		t.Errorf("progress %v over %d bytes", seen, report.Bytes)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Verify(ctx, o, nil, func(int64, int64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	cancel()
}

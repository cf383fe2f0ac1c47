package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"
)

const (
	// followEvery is how often a follower looks for new entries.
	followEvery = 200 * time.Millisecond
	// maxPage and maxPageBytes bound a page of the feed.
	maxPage      = 1000
	maxPageBytes = 8 << 20
)

// All, as the number of entries for [Tail], means every one.
const All = -1

// ErrCursor is returned for a cursor that [Feed] did not give out.
var ErrCursor = errors.New("not a cursor of the audit feed; pass a page's next value as it is")

// Tail yields the last n matching entries, oldest first. With follow it goes on to yield new
// ones, from all writers, until ctx ends. An error is the last thing yielded.
func Tail(ctx context.Context, stateDir string, f Filter, n int, follow bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := tail(ctx, stateDir, f, n, follow, yield); err != nil && (!follow || ctx.Err() == nil) {
			yield(Entry{}, err)
		}
	}
}

func tail(ctx context.Context, stateDir string, f Filter, n int, follow bool, yield func(Entry, error) bool) error {
	files, err := listFiles(stateDir)
	if err != nil {
		return err
	}
	backlog, err := lastOf(ctx, files, f, n)
	if err != nil {
		return err
	}
	for m := backlog; ; m = f.merge(false) {
		for line, err := range m.lines(ctx, files) {
			if err != nil || valid(line) && !yield(entryOf(line), nil) {
				return err
			}
		}
		if !follow {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followEvery):
		}
		read := make(map[string]int64, len(files))
		for _, file := range files {
			read[file.path] = file.size
		}
		if files, err = listFiles(stateDir); err != nil {
			return err
		}
		for i := range files {
			files[i].from = read[files[i].path]
		}
	}
}

// lastOf returns a merge of the last n entries. They are found backwards and
// then read forwards, so that none is held in memory.
func lastOf(ctx context.Context, files []segment, f Filter, n int) (*merge, error) {
	m := f.merge(false)
	if n < 0 {
		return m, nil
	}
	var first place
	if n > 0 {
		for line, err := range f.merge(true).lines(ctx, files) {
			if err != nil {
				return nil, err
			}
			if first, n = placeOf(line), n-1; n == 0 {
				break
			}
		}
	}
	if first == (place{}) {
		m.until = time.Unix(0, 0)
	}
	matches := m.matches
	m.since = first.at.time()
	m.matches = func(line []byte) bool { return matches(line) && first.compare(line) <= 0 }
	return m, nil
}

// valid keeps a damaged line from breaking the JSON that it would be shown in.
func valid(json []byte) bool { return jsontext.Value(json).IsValid(jsontext.AllowDuplicateNames(true)) }

func entryOf(line []byte) Entry {
	e, meta := decodeEntry(line)
	if e.Raw = bytes.Clone(line); meta != nil {
		e.Request.Meta = stringMap(meta)
	}
	return e
}

// Page is a stretch of the log, newest first.
type Page struct {
	Entries []Entry `json:"entries"`
	// Next is the cursor of the older entries, or "" if there are none.
	Next string `json:"next,omitempty"`
}

// Feed returns up to limit matching entries that are older than a cursor, or the newest if it is "".
func Feed(ctx context.Context, stateDir string, f Filter, cursor string, limit int) (Page, error) {
	page, m := Page{Entries: []Entry{}}, f.merge(true)
	if cursor != "" {
		before, ok := parsePlace(cursor)
		if !ok {
			return page, ErrCursor
		}
		if end := before.at.time().Add(time.Microsecond); m.until.IsZero() || end.Before(m.until) {
			m.until = end
		}
		matches := m.matches
		m.matches = func(line []byte) bool { return matches(line) && before.compare(line) > 0 }
	}
	files, err := listFiles(stateDir)
	if err != nil {
		return page, err
	}
	size := 0
	for line, err := range m.lines(ctx, files) {
		if err != nil {
			return page, err
		}
		if n := len(page.Entries); n >= min(max(limit, 1), maxPage) || size >= maxPageBytes {
			page.Next = placeOf(page.Entries[n-1].Raw).String()
			break
		}
		if valid(line) {
			page.Entries, size = append(page.Entries, entryOf(line)), size+len(line)
		}
	}
	return page, nil
}

// place is where an entry comes in the order of a [merge].
type place struct {
	at    stamp
	chain string
	seq   uint64
}

func placeOf(line []byte) place {
	at, _ := stampOf(line)
	l, _ := linkOf(line)
	return place{at, string(l.chain), l.seq}
}

func (p place) String() string { return fmt.Sprintf("%s_%s_%d", p.at[:], p.chain, p.seq) }

func parsePlace(s string) (place, bool) {
	parts := strings.Split(s, "_")
	if len(parts) != 3 {
		return place{}, false
	}
	at, timeErr := time.Parse(timeLayout, parts[0])
	seq, seqErr := strconv.ParseUint(parts[2], 10, 64)
	return place{stampAt(at), parts[1], seq}, timeErr == nil && seqErr == nil
}

// compare orders p against a line's place.
func (p *place) compare(line []byte) int {
	at, _ := stampOf(line)
	if c := p.at.compare(&at); c != 0 {
		return c
	}
	other := placeOf(line)
	return cmp.Or(cmp.Compare(p.chain, other.chain), cmp.Compare(p.seq, other.seq))
}

package audit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"slices"
	"time"
)

// merge reads files as one sequence of lines, ordered by time, chain and seq. It opens a file
// only when its turn may have come, and passes over lines that are not entries.
type merge struct {
	since, until time.Time
	matches      func(line []byte) bool
	newestFirst  bool
	meter        meter
}

// source is a file in a merge.
type source struct {
	*segment
	lines lineReader // nil until its turn
	line  []byte
	at    stamp // the line's or, until the file is open, the soonest that its first can be
}

func (f *Filter) merge(newestFirst bool) *merge {
	return &merge{since: f.Since, until: f.Until, matches: f.matcher().matches, newestFirst: newestFirst}
}

// lines yields lines that are valid until the next. An error is the last thing yielded.
func (m *merge) lines(ctx context.Context, files []segment) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		waiting := m.sources(files) // the last is next
		defer func() {
			for _, s := range waiting {
				s.close()
			}
		}()
		for len(waiting) > 0 {
			last := len(waiting) - 1
			s := waiting[last]
			if s.lines != nil && !yield(s.line, nil) {
				return
			}
			switch err := m.advance(ctx, s); {
			case errors.Is(err, io.EOF), errors.Is(err, fs.ErrNotExist): // retention may have just taken it
				s.close()
				waiting[last], waiting = nil, waiting[:last]
			case err != nil:
				yield(nil, err)
				return
			case last > 0 && m.order(waiting[last-1], s) > 0:
				i, _ := slices.BinarySearchFunc(waiting[:last], s, m.order)
				waiting = slices.Insert(waiting[:last], i, s)
			}
		}
	}
}

func (m *merge) sources(files []segment) (sources []*source) {
	for i := range files {
		file := &files[i]
		end := file.end()
		if file.from >= file.size || end.Before(m.since) || !m.until.IsZero() && !file.start.Before(m.until) {
			continue
		}
		s := &source{segment: file, at: stampAt(file.start)}
		if m.newestFirst {
			s.at = stampAt(end)
		}
		sources = append(sources, s)
	}
	slices.SortFunc(sources, m.order)
	return sources
}

// order puts the source whose turn comes sooner last.
func (m *merge) order(a, b *source) int {
	if !m.newestFirst {
		a, b = b, a
	}
	return cmp.Or(a.at.compare(&b.at), cmp.Compare(a.chain, b.chain), cmp.Compare(a.first, b.first))
}

func (m *merge) advance(ctx context.Context, s *source) (err error) {
	if s.lines == nil {
		if s.lines, err = m.open(s.segment); err != nil {
			return err
		}
	}
	for {
		if s.line, err = s.lines.next(); err != nil {
			return err
		}
		if err := m.meter.add(ctx, s.line); err != nil {
			return err
		}
		var ok bool
		if s.at, ok = stampOf(s.line); ok && m.matches(s.line) {
			return nil
		} else if !ok {
			if err := refuseNewer(s.path, s.line); err != nil {
				return err
			}
		}
	}
}

func (m *merge) open(file *segment) (lineReader, error) {
	w, err := openWindow(file.path)
	if err != nil {
		return nil, err
	}
	w.to = min(w.to, file.size)
	w.from = w.lineStart(min(file.from, w.to))
	if m.since.After(file.start) {
		w.from = w.lineStart(w.seek(m.since))
	}
	if !m.until.IsZero() {
		w.to = w.seek(m.until)
	}
	if m.newestFirst {
		return &backward{window: w}, nil
	}
	return &forward{w}, nil
}

func (s *source) close() {
	if s.lines != nil {
		s.lines.close()
	}
}

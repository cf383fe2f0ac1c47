package wire

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// EventReader reads a stream of server-sent events.
type EventReader struct {
	// LastID is the id to resume the stream from, and Retry the pause that the server asked for.
	LastID string
	Retry  time.Duration

	limit   func() int
	lines   *LineReader
	started bool
}

// NewEventReader returns a reader of src's events, whose data may be as long as limit says.
func NewEventReader(src io.Reader, limit func() int) *EventReader {
	return &EventReader{limit: limit, lines: NewLineReader(&lineEnds{src: src}, func() int { return limit() + len("data: ") })}
}

// Next returns the next event that has data, which is the caller's to keep.
// An event past the limit gives a [*Malformed], and the stream goes on after it.
func (r *EventReader) Next() (name string, data []byte, err error) {
	id := r.LastID
	var tooLarge *Malformed
	for {
		line, err := r.lines.Next()
		if m, ok := errors.AsType[*Malformed](err); ok {
			tooLarge, m.Reason = m, overLimit(r.limit())
			continue
		} else if err != nil {
			if tooLarge != nil {
				return "", nil, tooLarge
			}
			return "", nil, err // an unfinished event is dropped
		}
		if !r.started {
			line, r.started = bytes.TrimPrefix(line, []byte("\uFEFF")), true
		}
		if len(line) == 0 {
			if r.LastID = id; tooLarge != nil {
				return "", nil, tooLarge
			}
			if data = bytes.TrimSpace(data); len(data) > 0 {
				return name, data, nil
			}
			name = ""
			continue
		}
		field, value, _ := bytes.Cut(line, []byte{':'})
		value = bytes.TrimPrefix(value, []byte{' '})
		switch string(field) {
		case "event":
			name = string(value)
		case "id":
			if bytes.IndexByte(value, 0) < 0 { // as the standard says; no header could carry it back
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		case "data":
			switch {
			case tooLarge != nil:
			case len(data)+min(len(data), len("\n"))+len(value) > r.limit():
				tooLarge, data = r.lines.oversized(append(data, value...), value), nil
				tooLarge.Reason = overLimit(r.limit())
			case data == nil && len(line) > LargeFrame:
				data = value
			case data == nil:
				data = bytes.Clone(value)
			default:
				data = append(append(data, '\n'), value...)
			}
		}
	}
}

// lineEnds turns CR and CRLF into LF, since an event stream may use any of the three.
type lineEnds struct {
	src     io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.src.Read(p)
	kept := 0
	for rest := p[:n]; len(rest) > 0; {
		if l.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var run []byte
		run, rest, l.afterCR = bytes.Cut(rest, []byte{'\r'})
		if kept += copy(p[kept:], run); l.afterCR {
			p[kept] = '\n'
			kept++
		}
	}
	return kept, err
}

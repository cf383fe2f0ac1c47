package wire

import (
	"bytes"
	"fmt"
	"io"
)

const (
	initialBuffer = 4 << 10
	// busyBuffer is what a stream grows to once it has filled a smaller buffer.
	busyBuffer = 64 << 10
	// LargeFrame is the size past which a frame's buffer is handed over rather than reused,
	// so that it can be worked on beside the frames that follow it.
	LargeFrame = 2 << 20
)

// LineReader splits a stream into lines of bounded length.
type LineReader struct {
	// Limit returns the longest line that is accepted. It is asked only about long lines.
	Limit func() int

	src        io.Reader
	buf        []byte
	own        []byte // the stream's busyBuffer, which it returns to after a long line
	start, end int    // buf[start:end] is unread
	searched   int    // buf[start:searched] holds no line end
	discarding bool
	err        error
}

// NewLineReader returns a reader of src's lines.
func NewLineReader(src io.Reader, limit func() int) *LineReader {
	return &LineReader{Limit: limit, src: src}
}

// Buffered reports whether Next can return without reading.
func (r *LineReader) Buffered() bool { return !r.discarding && r.find() >= 0 }

// Next returns the next line without its end. It is valid until the next call,
// unless it is longer than [LargeFrame], in which case it is the caller's to keep.
// A line past the limit gives a [*Malformed], and the stream goes on after it.
func (r *LineReader) Next() ([]byte, error) {
	if r.discarding {
		r.discard()
	}
	for {
		end := r.find()
		if end < 0 && r.err != nil {
			if end = r.end; end == r.start {
				return nil, r.err
			}
		}
		if end >= 0 {
			return r.take(end)
		}
		if r.end-r.start > r.Limit()+1 { // one more for the CR of a CRLF
			return nil, r.overflow()
		}
		r.fill()
	}
}

func (r *LineReader) find() int {
	i := bytes.IndexByte(r.buf[r.searched:r.end], '\n')
	if i < 0 {
		r.searched = r.end
		return -1
	}
	r.searched += i
	return r.searched
}

func (r *LineReader) take(end int) ([]byte, error) {
	line := bytes.TrimSuffix(r.buf[r.start:end:end], []byte{'\r'})
	r.start = min(end+1, r.end)
	r.searched = r.start
	if len(line) > LargeFrame {
		r.move(busyBuffer)
	}
	if len(line) > r.Limit() {
		return nil, r.oversized(line, line)
	}
	return line, nil
}

// overflow reports the line at once if its id is known, and otherwise reads on to its end for the id.
func (r *LineReader) overflow() error {
	head := r.buf[r.start:r.end]
	if m := r.oversized(head, nil); m.ID != nil {
		r.start, r.searched, r.discarding = r.end, r.end, true
		r.move(busyBuffer)
		return m
	}
	head = bytes.Clone(head[:min(len(head), initialBuffer)])
	return r.oversized(head, r.discard())
}

func (r *LineReader) oversized(head, tail []byte) *Malformed {
	m := salvage(bytes.TrimPrefix(head, []byte("data:")), tail)
	m.Code, m.Oversized = CodeInvalidRequest, true
	m.Reason = overLimit(r.Limit())
	return m
}

func overLimit(limit int) string {
	return fmt.Sprintf("message is larger than the limit of %d bytes", limit)
}

// discard skips the rest of a line in constant memory, and returns its last bytes.
func (r *LineReader) discard() (tail []byte) {
	r.discarding = false
	for r.find() < 0 && r.err == nil {
		r.start = max(r.start, r.end-salvageTail)
		if len(r.buf) > LargeFrame {
			r.move(busyBuffer)
		}
		r.fill()
	}
	tail = r.buf[r.start:r.searched]
	r.start = min(r.searched+1, r.end)
	r.searched = r.start
	return tail
}

func (r *LineReader) fill() {
	switch unread := r.end - r.start; {
	case r.buf == nil:
		r.move(initialBuffer)
	case len(r.buf) > busyBuffer && unread == 0, r.end == len(r.buf) && len(r.buf) < busyBuffer:
		r.move(busyBuffer)
	case r.end == len(r.buf) && unread > len(r.buf)/2:
		r.move(min(grown(len(r.buf)), r.Limit()+busyBuffer))
	case r.end == len(r.buf) || unread == 0:
		copy(r.buf, r.buf[r.start:r.end])
		r.start, r.searched, r.end = 0, r.searched-r.start, unread
	}
	n, err := r.src.Read(r.buf[r.end:])
	r.end, r.err = r.end+n, err
}

// grown returns the size that follows a full buffer's.
func grown(size int) int {
	switch {
	case size < mediumBuffer:
		return mediumBuffer
	case size < LargeFrame:
		return LargeFrame
	case size == LargeFrame:
		return 2 * size // so that the steps end on the default limit of 64 MiB, with none wasted just below it
	}
	return 4 * size
}

// move puts what is unread at the start of a buffer of at least size bytes.
func (r *LineReader) move(size int) {
	old, unread := r.buf, r.buf[r.start:r.end]
	if size = max(size, len(unread)+initialBuffer); size == len(r.own) {
		r.buf = r.own
	} else {
		r.buf = borrow(size)
		r.buf = r.buf[:cap(r.buf)]
	}
	if size == busyBuffer {
		r.own = r.buf
	}
	r.start, r.searched, r.end = 0, r.searched-r.start, copy(r.buf, unread)
	giveBack(old)
}

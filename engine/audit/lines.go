package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
	"time"
)

const (
	readChunk = 256 << 10
	// maxLine keeps a file that is not a log from filling memory.
	maxLine = 256 << 20
)

var errLongLine = fmt.Errorf("a line is longer than %d MiB", maxLine>>20)

// lineReader yields a file's whole lines, without their newlines, and then io.EOF.
// A line is valid until the next call.
type lineReader interface {
	next() ([]byte, error)
	close()
}

// window is the part of a file that is left to read, and a buffer on it.
type window struct {
	file     *os.File
	from, to int64
	buf      []byte
	unread   []byte // within buf
}

// openWindow covers a whole file, as long as it is now.
func openWindow(path string) (window, error) {
	f, err := os.Open(path)
	if err != nil {
		return window{}, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return window{}, err
	}
	return window{file: f, to: info.Size()}, nil
}

// lineStart returns where the line that holds an offset begins.
func (w *window) lineStart(offset int64) int64 {
	var block [4 << 10]byte
	for offset > w.from {
		start := max(w.from, offset-int64(len(block)))
		n, _ := w.file.ReadAt(block[:offset-start], start) // reading the line itself reports a failure
		if i := bytes.LastIndexByte(block[:n], '\n'); i >= 0 {
			return start + int64(i) + 1
		}
		offset = start
	}
	return w.from
}

// seek returns where the first line of time t or later begins.
func (w *window) seek(t time.Time) int64 {
	want := stampAt(t)
	var lead [len(linePrefix) + len(want)]byte
	return w.from + int64(sort.Search(int(w.to-w.from), func(i int) bool {
		n, _ := w.file.ReadAt(lead[:], w.lineStart(w.from+int64(i)))
		at, ok := stampOf(lead[:n])
		return !ok && n < len(lead) || ok && at.compare(&want) >= 0
	}))
}

func (w *window) close() { w.file.Close() }

// grow returns how much to read next, and makes buf large enough for it and the unread bytes.
// Reads start small, since a log may be thousands of files of which a line each is wanted.
func (w *window) grow() (int, error) {
	if len(w.unread) > maxLine {
		return 0, fmt.Errorf("%s: %w", w.file.Name(), errLongLine)
	}
	size := max(4<<10, min(4*len(w.buf), readChunk), len(w.buf), 2*len(w.unread))
	n := int(min(int64(size-len(w.unread)), w.to-w.from))
	if need := n + len(w.unread); need > len(w.buf) {
		w.buf = make([]byte, need)
	}
	return n, nil
}

// forward reads from the start. After io.EOF, unread is a last line that has no newline.
type forward struct{ window }

func (r *forward) next() ([]byte, error) {
	for {
		if i := bytes.IndexByte(r.unread, '\n'); i >= 0 {
			line := r.unread[:i]
			r.unread = r.unread[i+1:]
			return line, nil
		}
		if r.from >= r.to {
			return nil, io.EOF
		}
		want, err := r.grow()
		if err != nil {
			return nil, err
		}
		kept := copy(r.buf, r.unread)
		n, err := r.file.ReadAt(r.buf[kept:kept+want], r.from)
		if r.unread, r.from = r.buf[:kept+n], r.from+int64(n); errors.Is(err, io.EOF) {
			r.to = r.from
		} else if err != nil {
			return nil, err
		}
	}
}

// backward reads from the end, passing over a last line that has no newline.
type backward struct {
	window
	starts []int // of the whole lines in unread
}

func openBackward(path string) (*backward, error) {
	w, err := openWindow(path)
	return &backward{window: w}, err
}

func (r *backward) next() ([]byte, error) {
	for len(r.starts) == 0 {
		if r.to <= r.from {
			return nil, io.EOF
		}
		n, err := r.grow()
		if err != nil {
			return nil, err
		}
		r.to -= int64(n)
		r.unread = r.buf[:n+copy(r.buf[n:], r.unread)]
		got, err := r.file.ReadAt(r.buf[:n], r.to)
		if errors.Is(err, io.EOF) { // the writer took back a torn line
			r.unread = r.buf[:got]
		} else if err != nil {
			return nil, err
		}
		// Searching forwards is vectorised, and searching backwards is not.
		for at := 0; ; {
			i := bytes.IndexByte(r.unread[at:], '\n')
			if i < 0 {
				r.unread = r.unread[:at]
				break
			}
			if at > 0 || r.to == r.from {
				r.starts = append(r.starts, at)
			}
			at += i + 1
		}
	}
	start := r.starts[len(r.starts)-1]
	line := r.unread[start : len(r.unread)-1]
	r.starts, r.unread = r.starts[:len(r.starts)-1], r.unread[:start]
	return line, nil
}

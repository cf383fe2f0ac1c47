package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// dribble gives at most size bytes to each read.
type dribble struct {
	io.Reader
	size int
}

func (d dribble) Read(p []byte) (int, error) { return d.Reader.Read(p[:min(len(p), d.size)]) }

func chunks(text string, size int) io.Reader { return dribble{strings.NewReader(text), size} }

func limitOf(n int) func() int { return func() int { return n } }

const tooLong = "(too long)"

// checkLines holds a LineReader against strings.Lines.
func checkLines(t *testing.T, text string, size, limit int) {
	t.Helper()
	r := NewLineReader(chunks(text, size), limitOf(limit))
	for want := range strings.Lines(text) {
		want = strings.TrimSuffix(strings.TrimSuffix(want, "\n"), "\r")
		got, err := r.Next()
		m, _ := errors.AsType[*Malformed](err)
		if len(want) > limit && (m == nil || !m.Oversized) || len(want) <= limit && (err != nil || string(got) != want) {
			t.Fatalf("reads of %d, limit %d: got %d bytes and %v for a line of %d", size, limit, len(got), err, len(want))
		}
	}
	if got, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("at the end: %.40q, %v", got, err)
	}
}

func TestLinesAroundEveryBufferSize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edges := []int{2, initialBuffer, busyBuffer / 2, busyBuffer, 4 * busyBuffer, LargeFrame}
	near := func() int { return edges[random.IntN(len(edges))] + random.IntN(5) - 2 }
	for range 30 {
		var text strings.Builder
		for i := range 8 {
			text.WriteString([]string{"", `{"id":1,"a":"`}[random.IntN(2)] + strings.Repeat(string(rune('a'+i)), near()) + []string{"\n", "\r\n", ""}[random.IntN(3)])
		}
		checkLines(t, text.String(), 1000+near(), near())
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a\r\n\nlonger\n1234\r\nlast", uint8(0), uint8(4))
	f.Add(`{"id":1,"result":"xxxxxxxx"}`+"\n{}\n", uint8(3), uint8(12))
	f.Fuzz(func(t *testing.T, text string, size, limit uint8) { checkLines(t, text, int(size)+1, int(limit)) })
}

func TestAnOversizedLineNamesItsCall(t *testing.T) {
	filler := `"result":{"text":"` + strings.Repeat("x", 4*LargeFrame) + `","id":9}`
	for raw, want := range map[string]string{v2 + `"id":7,` + filler + `}`: "7", v2 + filler + `,"id":"z"}`: `"z"`, v2 + filler + `}`: ""} {
		r := NewLineReader(strings.NewReader(raw+"\nnext\n"), limitOf(1000))
		_, err := r.Next()
		if m, ok := errors.AsType[*Malformed](err); !ok || string(m.ID) != want || !m.IsReply || m.Code != CodeInvalidRequest {
			t.Errorf("got %#v, want id %s", err, want)
		}
		if line, _ := r.Next(); string(line) != "next" || len(r.buf) > 2*busyBuffer {
			t.Errorf("then %.20q, with a buffer of %d", line, len(r.buf))
		}
	}
}

func TestALargeLineIsTheCallersToKeep(t *testing.T) {
	large := strings.Repeat("a", LargeFrame+1)
	r := NewLineReader(strings.NewReader(large+"\n"+strings.Repeat("bbbbbbb\n", LargeFrame)), limitOf(2*LargeFrame))
	first, err := r.Next()
	for err == nil {
		_, err = r.Next()
	}
	if string(first) != large {
		t.Error("later lines overwrote it")
	}
}

// events returns each event as name|id|data.
func events(text string, size, limit int) []string {
	r := NewEventReader(chunks(text, size), limitOf(limit))
	var all []string
	for {
		name, data, err := r.Next()
		if _, ok := errors.AsType[*Malformed](err); ok {
			all = append(all, tooLong)
		} else if err != nil {
			return all
		} else {
			all = append(all, name+"|"+r.LastID+"|"+string(data))
		}
	}
}

func TestEvents(t *testing.T) {
	for text, want := range map[string][]string{
		"\uFEFFdata: a\n\n": {"||a"},
		": ping\n\nevent: x\nid: 1\ndata:a\ndata:  b\n\n":       {"x|1|a\n b"},
		"event: x\nid: 1\ndata:\n\ndata: a\n\nid\ndata: b\n\n":  {"|1|a", "||b"},
		"id: 1\n\nid: 2\x00\ndata: a\n\n":                       {"|1|a"},
		"data: a\n\nid: 2\ndata: unfinished\n":                  {"||a"},
		"data: 0123456789\n\ndata: 0123456789x\n\ndata: b\n\n":  {"||0123456789", tooLong, "||b"},
		"data:0123456789x\n\ndata:01234\ndata:56789\n\ndata:\n": {tooLong, tooLong},
		strings.Repeat("data: a\n", 100) + "\ndata: b\n\n":      {tooLong, "||b"},
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			for _, size := range []int{1, 2, 1000} {
				if got := events(strings.ReplaceAll(text, "\n", end), size, 10); !slices.Equal(got, want) {
					t.Fatalf("%.60q with %q in reads of %d: got %q, want %q", text, end, size, got, want)
				}
			}
		}
	}
}

func TestEventResumptionAndOversize(t *testing.T) {
	r := NewEventReader(strings.NewReader("retry: 250\nretry: -1\nid: 1\n"+`data: {"result":"`+strings.Repeat("x", busyBuffer)+`","id":7}`+"\n\nid: 2\n"), limitOf(100))
	_, _, err := r.Next()
	if m, ok := errors.AsType[*Malformed](err); !ok || string(m.ID) != "7" || !m.IsReply || !strings.Contains(m.Reason, " 100 bytes") {
		t.Errorf("got %#v", err)
	}
	if _, _, err = r.Next(); !errors.Is(err, io.EOF) || r.LastID != "1" || r.Retry != 250*time.Millisecond {
		t.Errorf("%v; resumes from %q after %v", err, r.LastID, r.Retry)
	}
}

// FuzzEvents checks that neither the size of reads nor the kind of line end changes the events.
func FuzzEvents(f *testing.F) {
	f.Add("\uFEFFevent: a\r\nid: 1\rdata: {}\ndata\n\n: c\r\r\ndata: {\"id\":1,\"a\":\"0123456789\"}\n\n", uint8(0), uint8(12))
	f.Fuzz(func(t *testing.T, text string, size, limit uint8) {
		got := events(text, int(size)+1, int(limit))
		want := events(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), len(text)+1, int(limit))
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func BenchmarkReadAndParse(b *testing.B) {
	for _, size := range []int{100, 64 << 10, 1 << 20} {
		line := []byte(v2 + `"id":1,"result":{"text":"` + strings.Repeat(`some text\n`, size/11) + "\"}}\n")
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			src := bytes.NewReader(nil)
			r := NewLineReader(src, limitOf(LargeFrame))
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				src.Reset(line)
				raw, _ := r.Next()
				if _, m := Parse(raw, Lenient); m != nil {
					b.Fatal(m)
				}
			}
		})
	}
}

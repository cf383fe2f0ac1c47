package wire

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

func frameOf(id, size int) *Frame {
	return &Frame{ID: rawjson.Int(int64(id)), Result: rawjson.String(strings.Repeat(string(rune('a'+id%26)), size)), Extra: []byte(`,"x":1`)}
}

func TestStreamsThatShareBuffersKeepTheirFramesWholeAndInOrder(t *testing.T) {
	sizes := []int{10, 3000, busyBuffer - 60, busyBuffer, mediumBuffer - 60, mediumBuffer, LargeFrame - 60, LargeFrame - 2, LargeFrame + 1}
	var streams sync.WaitGroup
	for seed := range uint64(3) {
		streams.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			in, out := io.Pipe()
			defer in.Close()
			outbox := NewOutbox(out, math.MaxInt)
			var sent []*Frame
			for id := range 30 {
				sent = append(sent, frameOf(id+int(seed), sizes[random.IntN(len(sizes))]))
				if err := outbox.Send(sent[id], nil); err != nil {
					t.Error(err)
				}
			}
			lines := NewLineReader(in, func() int { return 8 * LargeFrame })
			kept := map[*Frame][]byte{}
			for i, f := range sent {
				line, err := lines.Next()
				if err != nil || !bytes.Equal(line, f.AppendTo(nil)) {
					t.Errorf("seed %d: frame %d came as %.60q, %v", seed, i, line, err)
					return
				}
				if len(line) > LargeFrame {
					kept[f] = line
				}
			}
			for f, line := range kept {
				if !bytes.Equal(line, f.AppendTo(nil)) {
					t.Errorf("seed %d: a line that was handed over has been written over", seed)
				}
			}
		})
	}
	streams.Wait()
}

func TestAQuietStreamKeepsNoLargeBuffer(t *testing.T) {
	var stream bytes.Buffer
	outbox := NewOutbox(&stream, math.MaxInt)
	if err := outbox.Send(frameOf(1, 1<<20), nil); err != nil {
		t.Fatal(err)
	}
	outbox.Finish(time.Minute)
	if held := cap(outbox.queued) + cap(outbox.spare); held > busyBuffer {
		t.Errorf("the outbox holds %d bytes", held)
	}
	lines := NewLineReader(&stream, func() int { return LargeFrame })
	if line, err := lines.Next(); len(line) < 1<<20 {
		t.Fatalf("got %d bytes, %v", len(line), err)
	}
	if _, err := lines.Next(); err == nil || cap(lines.buf) > busyBuffer {
		t.Errorf("the reader holds %d bytes while it reads on, with error %v", cap(lines.buf), err)
	}
}

func TestALargeResultIsQueuedWithoutACopyAndCountsAsBacklog(t *testing.T) {
	in, out := io.Pipe()
	defer in.Close()
	outbox, f := NewOutbox(out, LargeFrame), frameOf(1, LargeFrame)
	if err := outbox.Send(f, nil); err != nil {
		t.Fatal(err)
	}
	if err := outbox.Send(frameOf(2, 1), nil); err == nil {
		t.Error("a frame was taken past the backlog")
	}
	outbox.mu.Lock()
	defer outbox.mu.Unlock()
	if &outbox.sealed[0][0] != &f.Result[0] {
		t.Error("the result was copied")
	}
}

package wire

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

func TestOutboxKeepsFramesWholeAndInOrder(t *testing.T) {
	const senders, each = 4, 200
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	o := NewOutbox(w, 1<<30)
	go func() {
		defer w.Close()
		var all sync.WaitGroup
		for sender := range senders {
			all.Go(func() {
				var batch Batch
				defer batch.Flush()
				for i := range each {
					padding := rawjson.String(strings.Repeat("x", i*i*i%(2*busyBuffer)))
					_ = o.Send(&Frame{ID: rawjson.Int(int64(i)), Method: fmt.Sprint(sender), Params: rawjson.Object(rawjson.F("p", padding))}, []*Batch{nil, &batch}[sender%2])
				}
			})
		}
		all.Wait()
		_ = o.Wait(0)
	}()

	seen := map[string]int{}
	lines := NewLineReader(r, limitOf(LargeFrame))
	for range senders * each {
		line, err := lines.Next()
		f, m := Parse(line, Strict)
		if err != nil || m != nil || string(f.ID) != fmt.Sprint(seen[f.Method]) {
			t.Fatalf("after %v: %.80s, %v, %v", seen, line, err, m)
		}
		seen[f.Method]++
	}
}

// peer takes each write when the test asks for it.
type peer chan string

func (p peer) Write(data []byte) (int, error) {
	p <- string(data)
	return len(data), nil
}

func TestABatchIsOneWrite(t *testing.T) {
	p := make(peer, 2)
	o := NewOutbox(p, 1000)
	var batch Batch
	_ = o.Send(&Frame{Method: "a"}, &batch)
	_ = o.Send(&Frame{Method: "b"}, &batch)
	batch.Flush()
	if got := <-p; got != v2+`"method":"a"}`+"\n"+v2+`"method":"b"}`+"\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPeerThatDoesNotRead(t *testing.T) {
	r, w := io.Pipe()
	o := NewOutbox(w, 100)
	var err error
	for i := 0; err == nil && i < 20; i++ {
		err = o.SendLine([]byte("0123456789"))
	}
	if !errors.Is(err, ErrBacklog) {
		t.Fatalf("got %v", err)
	}
	r.Close()
	if waited, sent := o.Wait(0), o.SendLine(nil); !errors.Is(waited, io.ErrClosedPipe) || !errors.Is(sent, io.ErrClosedPipe) {
		t.Errorf("after the close: %v, %v", waited, sent)
	}
}

func TestWaitEndsWhenTheQueueIsShortEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := make(peer)
		o := NewOutbox(p, 1000)
		_ = o.SendLine([]byte("first"))
		_ = o.SendLine([]byte("second"))
		ended := make(chan error, 1)
		go func() { ended <- o.Wait(3) }()
		if synctest.Wait(); len(ended) != 0 {
			t.Error("it ended with the queue over its limit")
		}
		<-p
		if synctest.Wait(); len(ended) != 1 {
			t.Error("it waits for an idle stream, which busy senders may never leave")
		}
		<-p
	})
}

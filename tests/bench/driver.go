package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	smallResult = 128
	inFlight    = 32
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + revision +
		`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`
)

// driver makes requests and checks their replies. It is not safe for concurrent use, but copies share their ids.
type driver struct {
	text corpus
	// prefix comes before the upstream's tool names, and project is the directory that policy allows.
	prefix, project string
	lastID          *atomic.Int64
	path, buffer    []byte
}

func greet(l link) error {
	reply, err := l.exchange([]byte(initialize))
	if err != nil {
		return err
	} else if !bytes.Contains(reply, []byte(`"protocolVersion":"`+revision+`"`)) {
		return fmt.Errorf("initialize was answered with %.300s", reply)
	}
	return l.notify([]byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
}

// pathOf returns the file that a request reads. Each reads another, so that nothing can be cached.
func (d *driver) pathOf(id int64) []byte {
	d.path = append(strconv.AppendInt(append(append(d.path[:0], d.project...), "/src/file-"...), id, 10), ".go"...)
	return d.path
}

func (d *driver) call(id int64, tool string, path []byte, size int) []byte {
	b := strconv.AppendInt(append(d.buffer[:0], `{"jsonrpc":"2.0","id":`...), id, 10)
	b = append(append(append(b, `,"method":"tools/call","params":{"name":"`...), d.prefix...), tool...)
	b = append(append(append(b, `","arguments":{"path":"`...), path...), `","bytes":`...)
	d.buffer = append(strconv.AppendInt(b, int64(size), 10), `}}}`...)
	return d.buffer
}

// replyID finds a reply's id. Inside a string, the quotes would be escaped.
func replyID(reply []byte) int64 {
	_, rest, _ := bytes.Cut(reply, []byte(`"id":`))
	id, _ := strconv.ParseInt(string(rest[:max(0, bytes.IndexAny(rest, ",}"))]), 10, 64)
	return id
}

// checkRead requires the reply to hold the request's id and, as its whole content, exactly what the upstream sent.
func (d *driver) checkRead(reply []byte, id int64, size int) error {
	d.buffer = append(d.text.appendBlock(append(d.buffer[:0], '['), d.pathOf(id), size), ']')
	_, content, _ := bytes.Cut(reply, []byte(`"result":{"content":`))
	if rest, same := bytes.CutPrefix(content, d.buffer); replyID(reply) != id || !same || !bytes.HasPrefix(rest, []byte("}")) {
		return fmt.Errorf("wrong reply to request %d: %.300s ... %s", id, reply, reply[max(0, len(reply)-300):])
	}
	return nil
}

// read times one call, up to its reply's last byte.
func (d *driver) read(l link, size int) (time.Duration, error) {
	id := d.lastID.Add(1)
	request := d.call(id, "read_file", d.pathOf(id), size)
	began := time.Now()
	reply, err := l.exchange(request)
	took := time.Since(began)
	if err != nil {
		return 0, err
	}
	return took, d.checkRead(reply, id, size)
}

// list times one tools/list, and returns the moment of its reply too.
func (d *driver) list(l link) (took time.Duration, ended time.Time, err error) {
	id := d.lastID.Add(1)
	request := fmt.Appendf(d.buffer[:0], `{"jsonrpc":"2.0","id":%d,"method":"tools/list"}`, id)
	began := time.Now()
	reply, err := l.exchange(request)
	if ended = time.Now(); err != nil {
		return 0, ended, err
	}
	if replyID(reply) != id || bytes.Count(reply, []byte(`"inputSchema"`)) != toolCount ||
		!bytes.Contains(reply, []byte(`"name":"`+d.prefix+`read_file"`)) || !json.Valid(reply) {
		err = fmt.Errorf("wrong reply to tools/list: %.300s", reply)
	}
	return ended.Sub(began), ended, err
}

// checkProtections shows that the target stops a denied path and an injected result.
func (d *driver) checkProtections(l link) error {
	for _, c := range []struct{ tool, file, rule string }{{"read_file", "/.env", "deny:filesystem"}, {"read_inbox", "/inbox", "deny:scan:result"}} {
		reply, err := l.exchange(d.call(d.lastID.Add(1), c.tool, []byte(d.project+c.file), smallResult))
		if err != nil {
			return err
		} else if !bytes.Contains(reply, []byte(`"matched_rule":"`+c.rule)) {
			return fmt.Errorf("a protection is off: %s of %s was answered with %.300s", c.tool, c.file, reply)
		}
	}
	return nil
}

// sample repeats a timed request for the phase, after a fifth as long to warm up, and returns the times in order.
func sample(phase time.Duration, request func() (time.Duration, error)) (times []time.Duration, _ error) {
	for warm := time.Now().Add(phase / 5); len(times) == 0 || time.Since(warm) < phase; {
		took, err := request()
		if err != nil {
			return nil, err
		}
		if time.Now().After(warm) {
			times = append(times, took)
		}
	}
	slices.Sort(times)
	return times, nil
}

// pipelined returns the small calls per second that one stdio link carries.
func (d *driver) pipelined(l *stdioLink, phase time.Duration) (float64, error) {
	waiting := map[int64]bool{}
	began, done := time.Now(), 0
	for ; done == 0 || len(waiting) > 0; done++ {
		for len(waiting) < inFlight && (done == 0 || time.Since(began) < phase) {
			id := d.lastID.Add(1)
			waiting[id] = true
			l.queue(d.call(id, "read_file", d.pathOf(id), smallResult))
		}
		reply, err := l.receive()
		if err != nil {
			return 0, err
		}
		id := replyID(reply)
		if !waiting[id] {
			return 0, fmt.Errorf("a reply that nothing waits for: %.300s", reply)
		}
		delete(waiting, id)
		if err := d.checkRead(reply, id, smallResult); err != nil {
			return 0, err
		}
	}
	return float64(done) / time.Since(began).Seconds(), nil
}

// parallel returns the small calls per second that the links carry together.
func (d *driver) parallel(links []link, phase time.Duration) (float64, error) {
	var callers sync.WaitGroup
	var done atomic.Int64
	failures, began := make([]error, len(links)), time.Now()
	for i, l := range links {
		own := driver{text: d.text, prefix: d.prefix, project: d.project, lastID: d.lastID}
		callers.Go(func() {
			for more := true; more; more = failures[i] == nil && time.Since(began) < phase {
				_, failures[i] = own.read(l, smallResult)
				done.Add(1)
			}
		})
	}
	callers.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), errors.Join(failures...)
}

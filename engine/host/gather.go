package host

import (
	"runtime"
	"sync"
	"sync/atomic"

	"vanzik.dev/mcp-gateway/engine/wire"
)

// gatherer lets a principal's HTTP requests that arrive together share one write to the audit and one to each upstream, as on stdio.
type gatherer struct {
	// open counts the requests that are not yet answered, long-lived streams aside.
	open atomic.Int64

	mu       sync.Mutex
	gathered []*Request
}

// serve has r served, on this goroutine or on that of a request that came just before it.
func (g *gatherer) serve(backend Backend, r *Request) {
	if g.open.Load() <= 1 {
		backend.Serve([]*Request{r}, nil)
		return
	}
	g.mu.Lock()
	if len(g.gathered) > 0 && g.gathered[0].Caller.ID != r.Caller.ID { // no principal waits for another's work
		g.mu.Unlock()
		backend.Serve([]*Request{r}, nil)
		return
	}
	g.gathered = append(g.gathered, r)
	first := len(g.gathered) == 1
	g.mu.Unlock()
	if !first {
		return
	}
	runtime.Gosched() // handlers that are ready to run add theirs; none is waited for
	g.mu.Lock()
	requests := g.gathered
	g.gathered = make([]*Request, 0, maxGathered)
	g.mu.Unlock()
	var batch wire.Batch
	backend.Serve(requests, &batch)
	batch.Flush()
}

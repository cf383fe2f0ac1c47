package store

import (
	"context"
	"slices"
	"sync"
)

// watchers fans each kind's one feed of changes out to those who watch it. A
// feed runs from the first Watch of its kind until close, so that brief
// watches, such as a held call's, cost nothing to set up.
type watchers struct {
	// begin prepares a kind's feed, which then runs until its context ends.
	begin func(ctx context.Context, kind string) (feed func(notify func(key string)))

	mu     sync.Mutex
	byKind map[string][]*func(key string)
	ctx    context.Context
	cancel context.CancelFunc
	feeds  sync.WaitGroup
}

func newWatchers(begin func(context.Context, string) func(func(string))) *watchers {
	ctx, cancel := context.WithCancel(context.Background())
	return &watchers{begin: begin, byKind: map[string][]*func(string){}, ctx: ctx, cancel: cancel}
}

func (w *watchers) Watch(kind string, changed func(key string)) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	others, running := w.byKind[kind]
	w.byKind[kind] = append(others, &changed)
	if !running && w.ctx.Err() == nil {
		feed := w.begin(w.ctx, kind)
		w.feeds.Go(func() { feed(func(key string) { w.notify(kind, key) }) })
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.byKind[kind] = slices.DeleteFunc(w.byKind[kind], func(f *func(string)) bool { return f == &changed })
	}
}

func (w *watchers) notify(kind, key string) {
	w.mu.Lock()
	listeners := slices.Clone(w.byKind[kind])
	w.mu.Unlock()
	for _, changed := range listeners {
		(*changed)(key)
	}
}

func (w *watchers) stopAll() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.feeds.Wait()
}

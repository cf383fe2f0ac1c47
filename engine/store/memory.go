package store

import (
	"context"
	"maps"
	"math"
	"strings"
	"sync"
	"time"
)

const (
	// reapAbove is how many principals are kept however long they are idle.
	reapAbove = 1024
	// maxUndone bounds the undone uses that wait for a later one to be undone too.
	maxUndone = 256
)

// NewMemory returns a Live that belongs to this process alone.
func NewMemory() Live { return NewMemoryAt(time.Now) }

// NewMemoryAt is NewMemory with another clock, for config tests and replay.
func NewMemoryAt(now func() time.Time) Live {
	return &memory{now: now, principals: map[string]*principalState{}, reapAt: reapAbove}
}

type memory struct {
	now func() time.Time

	mu         sync.RWMutex // guards the principals' state too: each use is too brief to be worth its own lock
	principals map[string]*principalState
	reapAt     int
}

type principalState struct {
	memory    *memory
	buckets   map[string]*bucket
	pools     [poolCount]namePool
	undone    map[int64]int64 // the stamp of an undone use -> the stamp before it
	mayGuess  bool
	lastStamp int64
	flaggedAt int64
}

// state returns a principal's state, making it if need be. The caller holds mu.
func (m *memory) state(principal string, now int64) *principalState {
	p := m.principals[principal]
	if p == nil {
		if len(m.principals) >= m.reapAt {
			maps.DeleteFunc(m.principals, func(_ string, p *principalState) bool { return p.idle(now) })
			m.reapAt = max(reapAbove, 2*len(m.principals))
		}
		p = &principalState{memory: m, buckets: map[string]*bucket{}, lastStamp: max(0, now-1)}
		m.principals[strings.Clone(principal)] = p
	}
	return p
}

func (p *principalState) idle(now int64) bool {
	p.dropFullBuckets(now)
	return now-max(p.lastStamp, p.flaggedAt) > int64(idleLimit) && len(p.buckets) == 0
}

func (p *principalState) dropFullBuckets(now int64) {
	maps.DeleteFunc(p.buckets, func(_ string, b *bucket) bool { return b.spentAt(now) == 0 })
}

func (m *memory) Admit(_ context.Context, principal, name string, limits []Limit) (Admission, error) {
	if err := checkLimits(limits); err != nil {
		return Admission{}, err
	}
	now := m.now().UnixNano()
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.state(principal, now)
	var refusal Admission
	for _, limit := range limits {
		if b := p.buckets[limit.Key]; b != nil {
			if wait := b.refill(limit, now); wait > refusal.RetryAfter {
				refusal.Limit, refusal.RetryAfter = limit, wait
			}
		}
	}
	if refusal.RetryAfter > 0 {
		return refusal, nil
	}
	for _, limit := range limits {
		b := p.buckets[limit.Key]
		if b == nil {
			p.dropFullBuckets(now) // among them, those of rules that a reload removed
			b = &bucket{}
			b.refill(limit, now)
			p.buckets[strings.Clone(limit.Key)] = b
		}
		b.spent++
	}
	// No two stamps are equal, so that Undo can tell whose it finds.
	p.lastStamp = max(now, p.lastStamp+1)
	previous := p.record(name, p.lastStamp)
	return Admission{Admitted: true, principal: principal, name: name, limits: limits, at: p.lastStamp, previous: previous}, nil
}

func (m *memory) Undo(_ context.Context, a Admission) error {
	if !a.Admitted {
		return nil
	}
	now := m.now().UnixNano()
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.state(a.principal, now)
	for _, limit := range a.limits {
		if b := p.buckets[limit.Key]; b != nil {
			b.spent = max(0, b.spent-1)
		}
	}
	name, pool := keptName(a.name)
	names := &p.pools[pool]
	i, kept := names.index[name]
	if !kept || names.uses[i].at != a.at {
		// The name has been used since. If that use is undone too, it must not fall back to this one.
		if p.undone == nil || len(p.undone) >= maxUndone {
			p.undone = map[int64]int64{}
		}
		p.undone[a.at] = a.previous
		return nil
	}
	at := a.previous
	for earlier, undone := p.undone[at]; undone; earlier, undone = p.undone[at] {
		at = earlier
	}
	names.uses[i].at = at
	return nil
}

func (m *memory) Flag(_ context.Context, principal string) error {
	now := m.now().UnixNano()
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.state(principal, now)
	p.flaggedAt = max(p.flaggedAt, now, 1)
	return nil
}

func (m *memory) History(_ context.Context, principal string) (History, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.principals[principal]
	if p == nil {
		p = m.state(principal, m.now().UnixNano())
	}
	if p.mayGuess {
		return &inquiry{past: p}, nil
	}
	return p, nil // saves allocating an inquiry
}

// Prior serves a call that began while every name was known in full, so a
// stem can only stand for calls that came after it.
func (p *principalState) Prior(pattern string, window time.Duration) bool {
	return p.prior(pattern, window) == yes
}

func (p *principalState) Unsure() bool { return false }

func (p *principalState) prior(pattern string, window time.Duration) answer {
	since := p.since(window)
	p.memory.mu.RLock()
	defer p.memory.mu.RUnlock()
	found := no
	for i := 0; i < poolCount && found != yes; i++ {
		found = max(found, search(p.pools[i].uses, pattern, since))
	}
	return found
}

func (p *principalState) Flagged(window time.Duration) bool {
	since := p.since(window)
	p.memory.mu.RLock()
	defer p.memory.mu.RUnlock()
	return p.flaggedAt >= since
}

func (p *principalState) since(window time.Duration) int64 {
	return windowStart(p.memory.now().UnixNano(), window)
}

// record notes a use of name, and returns the stamp of the one before.
func (p *principalState) record(name string, at int64) (previous int64) {
	name, pool := keptName(name)
	previous, evicted := p.pools[pool].put(name, at)
	if evicted.at != 0 {
		if _, evicted = p.pools[stemPool].put(stemOf(evicted.name), evicted.at); evicted.at != 0 {
			p.foldStem(evicted.at)
		}
	}
	if previous == 0 && (len(p.pools[pool].uses) > poolSize/2 || strings.HasSuffix(name, stemMark)) {
		p.mayGuess = true
	}
	return previous
}

// foldStem folds an evicted stem into the empty one, which may itself need room.
func (p *principalState) foldStem(at int64) {
	for at != 0 {
		_, evicted := p.pools[stemPool].put(stemMark, at)
		at = evicted.at
	}
}

// namePool holds the last use of up to poolSize names.
type namePool struct {
	uses  []use
	index map[string]int
}

func (n *namePool) put(name string, at int64) (previous int64, evicted use) {
	if i, ok := n.index[name]; ok {
		previous = n.uses[i].at
		n.uses[i].at = max(previous, at)
		return previous, use{}
	}
	if n.index == nil {
		n.index = map[string]int{}
	}
	slot := len(n.uses)
	if slot < poolSize {
		n.uses = append(n.uses, use{})
	} else {
		slot = 0
		for i, u := range n.uses {
			if u.at < n.uses[slot].at {
				slot = i
			}
		}
		evicted = n.uses[slot]
		delete(n.index, evicted.name)
	}
	name = strings.Clone(name)
	n.uses[slot], n.index[name] = use{name, at}, slot
	return 0, evicted
}

// bucket counts tokens spent rather than tokens left, which is what survives a change of limit.
type bucket struct {
	spent float64
	rate  float64 // tokens regained each nanosecond
	at    int64
}

func (b *bucket) spentAt(now int64) float64 {
	return max(0, b.spent-float64(max(0, now-b.at))*b.rate)
}

// refill brings the bucket up to now, puts it under limit, and returns the wait for a token.
func (b *bucket) refill(limit Limit, now int64) time.Duration {
	size := float64(limit.Max)
	b.spent, b.rate = min(size, b.spentAt(now)), size/float64(limit.Window)
	// Callers read the clock before they queue for the lock, so it may seem to step
	// back a little, and that time must not be counted twice. A clock that was set back is followed.
	if now > b.at || b.at-now > int64(time.Second) {
		b.at = now
	}
	if short := b.spent + 1 - size; short > tokenSlack {
		return time.Duration(math.Ceil(short / b.rate))
	}
	return 0
}

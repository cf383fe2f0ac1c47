package store

import (
	"strings"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// History is bounded without forgetting that something happened. Names are kept
// in pools, so that resource URIs cannot crowd out tools. The oldest name of a
// full pool is folded into its stem ("ns:" or "ns:scheme:"), and the oldest stem
// into the empty one. A stem stands for any name that begins with it.
const (
	plainPool = iota
	uriPool
	stemPool
	poolCount

	poolSize     = 1024
	maxNameBytes = 512
	// stemMark ends a kept name of which only the beginning is known.
	stemMark = "\x00"
)

// use is when a name was last admitted.
type use struct {
	name string
	at   int64
}

// keptName returns what is kept of name, and in which pool.
func keptName(name string) (kept string, pool int) {
	if len(name) > maxNameBytes {
		return name[:maxNameBytes] + stemMark, uriPool
	}
	if _, rest, _ := strings.Cut(name, ":"); strings.IndexByte(rest, ':') >= 0 || strings.IndexByte(rest, '/') >= 0 {
		return name, uriPool
	}
	return name, plainPool
}

// stemOf returns what a name is folded into. The admit script does the same in Redis.
func stemOf(name string) string {
	namespace := strings.IndexByte(name, ':') + 1
	if namespace == 0 {
		return stemMark
	}
	return name[:namespace+strings.IndexAny(name[namespace:], ":/")+1] + stemMark
}

// answer is what is known of a prior. A greater one overrides a lesser.
type answer int

const (
	no answer = iota
	maybe
	yes
)

// search looks for a use of pattern at or after since.
func search(uses []use, pattern string, since int64) answer {
	found := no
	head, _, starred := strings.Cut(pattern, "*")
	for _, u := range uses {
		if u.at < since {
			continue
		}
		name, partial := strings.CutSuffix(u.name, stemMark)
		switch {
		case (!partial || strings.HasSuffix(pattern, "*")) && schema.Match(pattern, name):
			return yes
		case partial && (strings.HasPrefix(head, name) || starred && strings.HasPrefix(name, head)):
			found = maybe
		}
	}
	return found
}

// windowStart returns the earliest stamp within window. Stamps are Unix
// nanoseconds, and 0, which is in no window, means never.
func windowStart(now int64, window time.Duration) int64 {
	if window == 0 {
		return 1
	}
	return max(1, now-int64(window))
}

// past is a principal's history, wherever it is kept.
type past interface {
	prior(pattern string, window time.Duration) answer
	Flagged(window time.Duration) bool
}

// inquiry is the History of one call: it notes whether it had to guess.
type inquiry struct {
	past
	guessed atomic.Bool
}

func (i *inquiry) Prior(pattern string, window time.Duration) bool {
	found := i.prior(pattern, window)
	if found == maybe {
		i.guessed.Store(true)
	}
	return found != no
}

func (i *inquiry) Unsure() bool { return i.guessed.Load() }

package scan

import (
	"math/bits"
	"slices"
	"sync"
	"unicode/utf8"
)

// The sieve is the one pass over a whole result. It turns the text into a list
// of word keys (split.go) and looks there for each leading pattern's rarest term,
// its anchor. Only where the pattern's other words stand near that is the text read.

const (
	batchWords = 1024
	// The words that the sieve keeps on either side of those it is sifting. Among ideographs every distance is doubled.
	wordsBehind = 2 * (passageWords + patternWords + 2*farthest)
	wordsAhead  = 2 * (patternWords + farthest)
	wordRoom    = 2048
	// lookBehind is how many words before a pattern its conditions may look at.
	lookBehind = 4
	// readAhead is how many bytes past a lead are read with it, which bounds the cost of a text that is full of them.
	readAhead = 512
	// alarmKey stands in the list for something that gets the text read whatever its words are.
	alarmKey   = ^uint64(0)
	anyPattern = -1
)

type sieve struct {
	*sieveTable
	job *job

	keys   [wordRoom]uint64
	starts [wordRoom]int
	count  int
	// ideographsTo is the count after the last ideograph.
	ideographsTo int
	lone         uint64 // the one-letter words among the last bytes split

	known              [wordRoom]wordRoles
	knownFrom, knownTo int

	// The patterns that wait to be tried together, and where.
	suspects []int
	pending  span
	readTo   int

	sum       int // the gate's
	shortlist shortlist

	media media
}

// wordRoles are those of a word alone, and together with the word before it.
type wordRoles struct{ alone, paired uint16 }

// A span is a part of a text, with the context that it needs.
type span struct{ context, from, until, end int }

var sieves = sync.Pool{New: func() any { return new(sieve) }}

func (j *job) sieve() {
	s := sieves.Get().(*sieve)
	s.sieveTable, s.job = j.rules.sieved(), j
	s.count, s.ideographsTo, s.lone, s.readTo, s.media = wordsBehind, 0, 0, 0, media{}
	s.sum = 0
	s.shortlist.open(0, len(j.raw))
	for i := 0; !j.settled(); {
		if i = s.split(i); i >= len(j.raw) {
			clear(s.keys[s.count:][:wordsAhead])
			for n := range wordsAhead + 1 {
				s.starts[s.count+n] = len(j.raw)
			}
			s.sift(s.count)
			break
		}
		s.sift(s.count - wordsAhead)
		dropped := s.count - wordsAhead - wordsBehind
		copy(s.keys[:], s.keys[dropped:s.count])
		copy(s.starts[:], s.starts[dropped:s.count])
		s.count, s.ideographsTo = s.count-dropped, max(s.ideographsTo-dropped, 0)
	}
	s.flush()
	if s.shortlist.latest.sum > 0 {
		s.readShortlist(len(j.raw))
	}
	if s.starts[wordsBehind-1] != 0 {
		clear(s.keys[:wordsBehind])
		clear(s.starts[:wordsBehind])
	}
	s.job = nil
	sieves.Put(s)
}

// sift looks for anchors among the words before index end.
func (s *sieve) sift(end int) {
	s.knownFrom, s.knownTo = 0, 0
	if at := s.start(wordsBehind); at-s.shortlist.from >= partBytes {
		s.readShortlist(at)
	}
	for i := s.nextAnchor(wordsBehind, end); i < end; i = s.nextAnchor(i+1, end) {
		if s.sum >= s.shortlist.bar() {
			s.sum = s.consider(i)
		}
		if s.keys[i] == alarmKey {
			s.suspect(i, extent{patternWords, patternWords}, anyPattern)
			continue
		}
		for _, key := range [...]uint64{s.keys[i], pairKey(s.keys[i-1], s.keys[i])} {
			list := s.anchors.of(key)
			for n := range list {
				s.examine(i, &list[n])
			}
		}
	}
}

// nextAnchor returns the next word that may be an anchor or that takes the gate's sum high enough.
func (s *sieve) nextAnchor(i, end int) int {
	passed, sum := s.pass(s.keys[i:max(i, end)], s.keys[i-1]*multiplier, s.sum, s.shortlist.bar())
	s.sum = sum
	return i + passed
}

// pass is the scanner's inner loop. On its own it has enough registers.
//
//go:noinline
func (t *sieveTable) pass(keys []uint64, previous uint64, sum, bar int) (passed, reached int) {
	gate, anchors := &t.gate, &t.anchors
	for n, key := range keys {
		hash := key * multiplier
		sum = max(sum+int(gate[gateSlot(hash)])-gateDrift, 0)
		if sum >= bar || anchors.mayHave(hash) || anchors.mayHave(pairKey(previous, hash)) {
			return n, sum
		}
		previous = hash
	}
	return len(keys), sum
}

func (t *sieveTable) roleOf(key uint64) uint16 {
	slot, tag := roleSlot(key)
	e := t.byKey[slot]
	return e.role & -(e.tags >> tag & 1)
}

// rolesOf returns the roles of the words from index first to the one before end. Anchors
// close together, and one anchor's several groups, ask about the same words, so the last run is kept.
func (s *sieve) rolesOf(first, end int) []wordRoles {
	if first > s.knownTo || end < s.knownFrom {
		s.knownFrom, s.knownTo = first, first
	}
	if first < s.knownFrom {
		s.lookUp(first, s.knownFrom)
		s.knownFrom = first
	}
	if end > s.knownTo {
		s.lookUp(s.knownTo, end)
		s.knownTo = end
	}
	return s.known[first:end]
}

func (s *sieve) lookUp(first, end int) {
	t, previous, known := s.sieveTable, s.keys[first-1], s.known[first:end]
	for n, key := range s.keys[first:end] {
		known[n] = wordRoles{t.roleOf(key), t.roleOf(pairKey(previous, key))}
		previous = key
	}
}

// stretch returns how many entries of the list one word of a pattern may be, as a shift.
func (s *sieve) stretch() int { return min(s.ideographsTo, 1) }

// examine narrows down the lanes whose anchor is word i.
func (s *sieve) examine(i int, a *anchor) {
	g, live, stretch := &s.groups[a.group], a.lanes, s.stretch()
	for k := 0; k < companions && live&^g.lacking[k] != 0; k++ {
		before, after := int(a.reach[k].before)<<stretch, int(a.reach[k].after)<<stretch
		first, last := -before, after
		if before == 0 {
			first = 1
		}
		if after == 0 {
			last = -1
		}
		live &= g.lacking[k] | g.companionsAt(k, s.rolesOf(i+first, i+last+1), first, stretch)
	}
	for ; live != 0; live &= live - 1 {
		p := &g.probes[bits.TrailingZeros64(uint64(live))]
		if s.mayHold(p.opening, i-p.marked.before<<stretch-1, i) && s.mayHold(p.closing, i, i+p.marked.after<<stretch+1) {
			s.suspect(i, p.whole, p.pattern)
		}
	}
}

// companionsAt returns the lanes whose companion k is among words, the first of which is at an offset from the anchor.
func (g *group) companionsAt(k int, words []wordRoles, offset, stretch int) (found lanes) {
	roles, within := g.roles, &g.within[k]
	if stretch == 0 {
		for n, allowed := range within[farthest+offset:][:len(words)] {
			found |= (roles[words[n].alone][k] | roles[words[n].paired][k]) & allowed
		}
		return found
	}
	for _, w := range words {
		near := roles[w.alone][k] | roles[w.paired][k]
		found |= near & within[farthest+(offset+1&^(offset>>63))>>1] // halves round away from the anchor
		offset++
	}
	return found
}

// start returns where word i starts, or the nearest word that the sieve has.
func (s *sieve) start(i int) int {
	if i >= s.count {
		return len(s.job.raw)
	}
	return s.starts[max(i, 0)]
}

// mayHold reports whether one of the marks, if there are any, may stand between the starts of two words.
func (s *sieve) mayHold(wanted marks, first, last int) bool {
	if wanted == 0 {
		return true
	}
	raw := s.job.raw
	for i, end := s.start(first), s.start(last); i < end; {
		r, next := rune(raw[i]), i+1
		if !standsForItself(raw[i]) {
			if r, next = decode(raw, i); r >= utf8.RuneSelf {
				r = rune(charOf(r) & 0x7f)
			}
		}
		if i = next; marksOf[r&0x7f]&wanted != 0 {
			return true
		}
	}
	return false
}

// suspect has a pattern tried around word i, together with others that are near.
func (s *sieve) suspect(i int, around extent, pattern int) {
	const longestBatch = 2048
	before, after := around.before<<s.stretch(), around.after<<s.stretch()
	next := span{s.start(i - before - passageWords<<s.stretch()), s.start(i - before - lookBehind), s.start(i) + 1, s.start(min(i+after, i+wordsAhead-2))}
	if p := &s.pending; len(s.suspects) > 0 && next.from <= p.end && p.until-p.from < longestBatch {
		next = span{min(p.context, next.context), min(p.from, next.from), max(p.until, next.until), max(p.end, next.end)}
	} else {
		s.flush()
	}
	if s.start(i) < s.readTo {
		return
	}
	if s.pending = next; !slices.Contains(s.suspects, pattern) {
		s.suspects = append(s.suspects, pattern)
	}
}

func (s *sieve) flush() {
	if p := s.pending; len(s.suspects) > 0 && (slices.Contains(s.suspects, anyPattern) || s.job.hasLead(p, s.suspects)) {
		p.until += readAhead
		for w, own := range s.job.read(p, 2*(passageWords+patternWords)) {
			s.job.weigh(w, own.from, own.until)
		}
		s.readTo = p.until
	}
	s.suspects = s.suspects[:0]
}

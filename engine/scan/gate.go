package scan

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// The model is far too slow for all of a result, so a gate picks the runs of words that it reads, at one
// look-up a word. Each word adds its weight, less gateDrift, to a sum that never falls below zero.
// Some prose has high sums all over, so only the highest in each part of a result are read.

const (
	gateBits  = 16
	gateDrift = 4
	gateSum   = 100 // about the least that makes a candidate (leastSum)
	gateStep  = 25  // how much a candidate's sum must grow to be counted again

	// The words that are read before and after a run, and how many bytes joined runs may take.
	gateBehind, gateAhead = 8, 14
	longestCandidate      = 512

	partBytes   = 1 << 20
	readsInPart = 4
	// A short part has fewer reads: one, and another for every so many bytes.
	bytesForRead = 8192
)

// A gate holds weights by the hash of a word. They are fitted as they collide (fitgate_test.go).
type gate [1 << gateBits]int8

// gateSlot takes a key times multiplier.
func gateSlot(hash uint64) uint16 { return uint16(hash >> (64 - gateBits)) }

// read reads lines of a weight and the words that have it.
func (g *gate) read(file []byte) {
	for line := range bytes.Lines(file) {
		if line[0] == '#' {
			continue
		}
		field, words := cut(bytes.TrimRight(line, "\r\n"), ' ')
		for weight := int8(number(field)); len(words) > 0; {
			field, words = cut(words, ' ')
			g[gateSlot(uint64(atomOf(field))*multiplier)] = weight
		}
	}
}

// A candidate is a run of words with its margins, and its highest sum.
type candidate struct{ sum, from, until int }

// A shortlist has the best candidates in the part that is being sifted.
type shortlist struct {
	best   [readsInPart]candidate // the highest first
	latest candidate              // which may still grow
	least  int                    // the sum that makes a candidate
	from   int                    // where the part starts
	reads  int                    // how many of the best will be read
}

// consider makes a candidate of the run that ends at word i, if it earns one, and returns the sum to go on with.
func (s *sieve) consider(i int) int {
	first, sum := s.recount(i)
	if sum < s.shortlist.least {
		return sum
	}
	rest := min(sum, s.shortlist.bar()-gateStep)
	next, latest := candidate{sum, s.start(first - gateBehind), s.start(i + gateAhead)}, &s.shortlist.latest
	if latest.sum > 0 && s.start(first) < latest.until && next.until-latest.from < longestCandidate {
		latest.sum, latest.until = max(latest.sum, sum), next.until
		return rest
	}
	s.shortlist.settle()
	*latest = next
	return rest
}

// recount returns the best run that ends at word i, without the repeats and parts of names that make most high sums in code and data.
func (s *sieve) recount(i int) (first, most int) {
	var seen [16]uint64
	raw, sum := s.job.raw, 0
	for n := i; n > i-stretchWords && s.keys[n] != 0; n-- {
		slot := gateSlot(s.keys[n] * multiplier)
		if set, bit := &seen[slot/64%16], uint64(1)<<(slot%64); *set&bit == 0 && (followsSpace(raw, s.starts[n]) || followsSpace(raw, s.starts[n+1])) {
			*set |= bit
			sum += int(s.gate[slot])
		}
		if sum -= gateDrift; sum > most {
			first, most = n, sum
		}
	}
	return first, most
}

// followsSpace reports whether the byte before a word may end a space, an escaped or a Unicode one included.
func followsSpace(raw []byte, start int) bool {
	return start > 0 && (raw[start-1] == ' ' || raw[start-1] >= utf8.RuneSelf || isASCIILetter(raw[start-1]))
}

// bar is the least sum that could get on the list.
func (l *shortlist) bar() int { return max(l.best[l.reads-1].sum, l.least) }

// leastSum is higher for a long result, in which some run nearly always reaches gateSum by chance,
// and lower for one of a few sentences, which is soon read.
func leastSum(size int) int { return gateSum + min(size/16-20, size/128, 40) }

// open starts the part at an offset in a result of some size.
func (l *shortlist) open(from, size int) {
	*l = shortlist{least: leastSum(size), from: from, reads: min(1+(size-from)/bytesForRead, readsInPart)}
}

// settle ranks the latest candidate.
func (l *shortlist) settle() {
	if at := slices.IndexFunc(l.best[:], func(c candidate) bool { return c.sum < l.latest.sum }); at >= 0 {
		copy(l.best[at+1:], l.best[at:])
		l.best[at] = l.latest
	}
}

// readShortlist has the model read the best candidates of the part that ends at an offset.
func (s *sieve) readShortlist(end int) {
	l := &s.shortlist
	l.settle()
	for _, c := range l.best[:l.reads] {
		if c.sum == 0 || !s.job.needsModel() {
			break
		}
		for w, own := range s.job.read(span{context: c.from, from: c.from, until: c.until}, 2) {
			s.job.judge(w, own.from, own.until)
		}
	}
	l.open(end, len(s.job.raw))
}

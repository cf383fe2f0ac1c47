package scan

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// lanes has a bit for each leading pattern. Past 64 of them, neighbours share one.
type lanes uint64

// A trigger says in which lanes a word may be the first, second or third of the words that a pattern needs.
type trigger [4]lanes

const sieveBits = 16

// A sieveTable is what the sieve knows of the leading patterns. It errs only towards a closer look.
type sieveTable struct {
	triggers [1 << 11]trigger
	byKey    [1 << sieveBits]uint16
	// closers filters third words by a second hash, since byKey does not check for collisions.
	closers [1 << (sieveBits - 6)]uint64
	planes  [256]uint64
	phases  *phaseTable
	// punctuated lanes need one of the marks in closing after their last word.
	punctuated lanes
	closing    [64]marks
	// incomplete means that the sieve cannot see some custom phrase, so all text must be read.
	incomplete bool
}

func keySlot(key uint64) uint16    { return uint16(key * multiplier >> (64 - sieveBits)) }
func closerSlot(key uint64) uint16 { return uint16(key * 0xd6e8feb86659fd93 >> (64 - sieveBits)) }

func pairKey(first, second uint64) uint64 { return first<<20 ^ second }

// A role is a class's part in some lanes.
type role struct {
	trigger
	// span[n] holds the lanes in which a phrase of this class fills slots n and n+1 with different words.
	span [2]lanes
}

func (rs *ruleSet) buildSieve() *sieveTable {
	t := &sieveTable{phases: textPhases(), planes: planeTable()}
	roles := t.assignLanes(rs)
	ids := map[trigger]uint16{{}: 0}
	add := func(key uint64, more trigger) {
		if more[2] != 0 {
			t.closers[closerSlot(key)/64] |= 1 << (closerSlot(key) % 64)
		}
		id := &t.byKey[keySlot(key)]
		for n, had := range t.triggers[*id] {
			more[n] |= had
		}
		next, known := ids[more]
		if !known {
			next = uint16(min(len(ids), len(t.triggers)-1))
			if ids[more] = next; int(next) == len(t.triggers)-1 { // the table is full, and the last entry stands for all that follow
				more = trigger{^lanes(0), ^lanes(0), ^lanes(0)}
			}
			t.triggers[next] = more
		}
		*id = next
	}
	var words []sieveWord
	for _, list := range rs.lists {
		r := &roles[list.class]
		if r.trigger == (trigger{}) {
			continue
		}
		eachTerm(list.terms, func(term []byte) {
			if words = sieveWords(words[:0], term); len(words) == 0 {
				t.incomplete = t.incomplete || term[0] == customPrefix
				return
			}
			for i, w := range words {
				part := r.partOf(words, i)
				if part == (trigger{}) {
					continue
				}
				add(w.key, part)
				if w.ascii != w.key {
					add(w.ascii, part)
				}
				if list.english && w.letters > 3 {
					add(leet(w.ascii, "a4e3i1o0"), part)
					add(leet(w.ascii, "a4e3i1o0s5t7"), part)
				}
			}
		})
	}
	return t
}

// assignLanes picks up to three of each leading pattern's words for the sieve to look for.
func (t *sieveTable) assignLanes(rs *ruleSet) []role {
	var leading []*pattern
	for i := range rs.patterns {
		if p := &rs.patterns[i]; p.leads(results) && len(p.sievedSteps()) > 0 {
			leading = append(leading, p)
		}
	}
	roles := make([]role, maxClasses)
	free := lanes(0)
	for n, p := range leading {
		index := n * min(len(leading), 64) / len(leading)
		lane, steps := lanes(1)<<index, p.sievedSteps()
		last := steps[len(steps)-1]
		slots := [3]int{steps[0], steps[len(steps)/2], last}
		if len(steps) > 3 {
			slots = [3]int(steps[:3])
		}
		for slot, at := range slots {
			for _, c := range p.steps[at].classes {
				roles[c].trigger[slot] |= lane
				if slot > 0 && slots[slot-1] == at {
					roles[c].span[slot-1] |= lane
				}
			}
		}
		if after := slots[2] + 1; after < len(p.steps) && p.steps[after].op == opMarks && p.steps[after].marks&(markStop|markClause) == 0 {
			t.punctuated |= lane
			t.closing[index] |= p.steps[after].marks
		} else {
			free |= lane
		}
	}
	t.punctuated &^= free
	return roles
}

// sievedSteps returns the steps that only a word from the lexicon can satisfy.
func (p *pattern) sievedSteps() (steps []int) {
	for i, s := range p.steps {
		if s.op == opWord && int(slices.Min(s.classes)) >= len(shapeNames) {
			steps = append(steps, i)
		}
	}
	return steps
}

// partOf returns the part that word i of a term plays. The longest word stands
// for the term, but where there are slots to spare its first and last words fill them.
func (r *role) partOf(words []sieveWord, i int) (part trigger) {
	longest := 0
	for n, w := range words {
		if w.letters >= words[longest].letters {
			longest = n
		}
	}
	first := trigger{r.span[0], r.span[1] &^ r.span[0]}
	last := trigger{1: r.span[0] &^ r.span[1], 2: r.span[1]}
	for slot := range 3 {
		if i == 0 {
			part[slot] |= first[slot]
		}
		if i == len(words)-1 {
			part[slot] |= last[slot]
		}
		if i == longest {
			part[slot] |= r.trigger[slot] &^ first[slot] &^ last[slot]
		}
	}
	return part
}

// A sieveWord is a word, or a pair of ideographs, under the keys that the sieve's two paths give it.
type sieveWord struct {
	key, ascii uint64
	letters    int
}

func sieveWords(words []sieveWord, term []byte) []sieveWord {
	l := lexer{raw: term}
	var t token
	var previous uint64
	for l.next(&t) {
		if t.traits&isIdeograph != 0 {
			if previous != 0 {
				words = append(words, sieveWord{pairKey(previous, t.key), pairKey(previous, t.key), 2})
			}
			previous = t.key
			continue
		}
		w := sieveWord{t.key, t.key, t.letters}
		if t.traits&isDigit != 0 && t.end-t.start == t.letters {
			var first [keyLetters]byte
			copy(first[:], bytes.ToLower(term[t.start:t.end]))
			w.ascii = binary.LittleEndian.Uint64(first[:])
		}
		words, previous = append(words, w), 0
	}
	return words
}

// leet respells a key: in pairs, each letter is followed by the digit that replaces it.
func leet(key uint64, pairs string) uint64 {
	for shift := 0; shift < 64; shift += 8 {
		for i := 0; i < len(pairs); i += 2 {
			if byte(key>>shift) == pairs[i] {
				key ^= uint64(pairs[i]^pairs[i+1]) << shift
			}
		}
	}
	return key
}

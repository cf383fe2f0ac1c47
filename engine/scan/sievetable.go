package scan

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// lanes has a bit for each leading pattern. Past laneCount of them, patterns share a bit.
type lanes struct{ a, b, c uint64 }

const (
	laneCount  = 192
	companions = 3  // words that are looked for around an anchor
	farthest   = 12 // how many words away a companion may be
	roleBits   = 15
	anchorBits = 16

	isWord, isPair = 1, 2
)

func lane(n int) lanes {
	var words [3]uint64
	words[n%laneCount/64] = 1 << (n % 64)
	return lanes{words[0], words[1], words[2]}
}

func (l lanes) or(m lanes) lanes  { return lanes{l.a | m.a, l.b | m.b, l.c | m.c} }
func (l lanes) and(m lanes) lanes { return lanes{l.a & m.a, l.b & m.b, l.c & m.c} }
func (l lanes) empty() bool       { return l.a|l.b|l.c == 0 }

// A role says in which lanes a term is the anchor, and in which each of the companions.
type role struct {
	anchor    lanes
	companion [companions]lanes
	reach     [companions]struct{ before, after int8 } // of the companions of its anchors
}

func (r *role) include(other *role) {
	r.anchor = r.anchor.or(other.anchor)
	for k := range r.companion {
		r.companion[k] = r.companion[k].or(other.companion[k])
		r.reach[k].before, r.reach[k].after = max(r.reach[k].before, other.reach[k].before), max(r.reach[k].after, other.reach[k].after)
	}
}

// An extent is a number of words on either side of some word.
type extent struct{ before, after int }

func (e extent) union(f extent) extent { return extent{max(e.before, f.before), max(e.after, f.after)} }

// A probe is what the sieve checks of one leading pattern before it has the text read.
type probe struct {
	pattern int
	// whole is the pattern around its anchor, and term the anchor's own term.
	whole, term extent
	// opening and closing are the marks that must stand on either side of that term, if any.
	opening, closing marks
}

// A keyEntry gives the role of the keys in one slot. Those that collide pool their roles.
type keyEntry struct {
	role uint16
	tags uint16 // a bit for each key, which tells most other words from them
}

// A sieveTable is what the sieve knows of the leading patterns. It errs only towards a closer look.
type sieveTable struct {
	// anchors says, by the hash of a key, whether it may be a word or a pair that is an anchor.
	anchors [1 << anchorBits]uint8
	byKey   [1 << roleBits]keyEntry
	roles   []role
	// within holds the lanes whose companion may stand at each offset from the anchor.
	within [companions][2*farthest + 1]lanes
	// lacking holds the lanes that have no such companion.
	lacking          [companions]lanes
	probes           []probe
	planes, keyMasks [256]uint64
	phases           *phaseTable
	// incomplete means that the sieve cannot see some custom phrase, so all text must be read.
	incomplete bool
}

func roleSlot(key uint64) (slot, tag uint64) {
	hash := key * multiplier >> (64 - roleBits - 4)
	return hash / 16, hash % 16
}

func anchorSlot(key uint64) uint64 { return key * multiplier >> (64 - anchorBits) }

// pairKey is the key of two words in a row. Being linear, it also makes their hash from each one's.
func pairKey(first, second uint64) uint64 { return first*0x3779 + second }

// A sieveTerm is a term as the sieve sees it: a word, or the rarest pair of words in a phrase.
type sieveTerm struct {
	words   [2]sieveWord // the first is zero unless it is a phrase
	class   class
	english bool
}

// A sieveClass sums up the terms of a class.
type sieveClass struct {
	role
	extent    // of its terms around the word that stands for them
	frequency int
}

func (rs *ruleSet) buildSieve() *sieveTable {
	t := &sieveTable{phases: textPhases(), planes: planeTable(), keyMasks: keyMaskTable(), roles: make([]role, 1, 1024)}
	classes := make([]sieveClass, len(rs.startingWith))
	terms := t.readTerms(rs, classes)
	for i := range rs.patterns {
		if p := &rs.patterns[i]; p.leads(results) {
			t.addProbe(i, p.steps, classes)
		}
	}
	t.anchors[anchorSlot(alarmKey)] = isWord
	var widened []uint16 // the role that each role becomes with the class being added
	for i, term := range terms {
		r := &classes[term.class].role
		if i > 0 && terms[i-1].class != term.class {
			clear(widened)
		}
		if *r == (role{}) {
			continue
		}
		for spelling := range spellings {
			first, key := term.words[0].spelled(spelling), term.words[1].spelled(spelling)
			if spelling > asWritten && !term.english {
				break
			}
			kind := uint8(isWord)
			if first != 0 {
				key, kind = pairKey(first, key), isPair
			}
			if !r.anchor.empty() {
				t.anchors[anchorSlot(key)] |= kind
			}
			slot, tag := roleSlot(key)
			t.byKey[slot].tags |= 1 << tag
			id := &t.byKey[slot].role
			for len(widened) <= len(t.roles) {
				widened = append(widened, 0)
			}
			if widened[*id] == 0 {
				next := uint16(len(t.roles))
				t.roles = append(t.roles, t.roles[*id])
				t.roles[next].include(r)
				widened[*id], widened[next] = next, next
			}
			*id = widened[*id]
		}
	}
	return t
}

// readTerms returns the terms of the classes that leading patterns use, and sums those classes up.
func (t *sieveTable) readTerms(rs *ruleSet, classes []sieveClass) []sieveTerm {
	var used classSet
	for i := range rs.patterns {
		if p := &rs.patterns[i]; p.leads(results) {
			for _, s := range p.steps {
				for _, c := range s.classes {
					if s.op == opWord || s.op == opOptional {
						used.add(c)
					}
				}
			}
		}
	}
	terms := make([]sieveTerm, 0, len(rs.slots)/3)
	var words []sieveWord
	for _, list := range rs.lists {
		if !used.has(list.class) {
			continue
		}
		c := &classes[list.class]
		eachTerm(list.terms, func(text []byte) {
			words = rs.sieveWords(words[:0], text)
			term, at, frequency := sieveTerm{class: list.class, english: list.english}, 0, unsievable
			for i, w := range words {
				first, f := sieveWord{}, w.frequency*phraseRarity
				if i > 0 && words[i-1].frequency != unsievable {
					first, f = words[i-1], words[i-1].frequency*w.frequency/1000+1
				}
				if w.frequency != unsievable && (f <= frequency || first.key != 0 && term.words[0].key == 0) {
					term.words, at, frequency = [2]sieveWord{first, w}, i, f
				}
			}
			if frequency == unsievable {
				t.incomplete = true
				return
			}
			if c.frequency++; list.english {
				c.frequency += frequency
			}
			around := extent{at, len(words) - 1 - at}
			if !slices.ContainsFunc(words, func(w sieveWord) bool { return !isIdeographs(w.key) }) {
				around = extent{(around.before + 1) / 2, (around.after + 1) / 2} // the sieve doubles distances among ideographs
			}
			c.extent = c.union(around)
			terms = append(terms, term)
		})
	}
	return terms
}

// addProbe makes a pattern's rarest step its anchor, and the most telling others its companions.
func (t *sieveTable) addProbe(index int, steps []step, classes []sieveClass) {
	// A place is a step that takes a word from the lexicon. Its word is at most offset words into the pattern.
	type place struct {
		step, offset, frequency int
		extent
	}
	places, length := make([]place, 0, 8), 0
	for i, s := range steps {
		if length += int(s.gap); s.op != opWord && s.op != opOptional {
			continue
		}
		p := place{step: i}
		for _, c := range s.classes {
			p.extent, p.frequency = p.union(classes[c].extent), p.frequency+classes[c].frequency
		}
		p.offset = length + p.before
		length = p.offset + 1 + p.after
		if slices.Min(s.classes) < class(len(shapeNames)) {
			length += shapeWords
		} else if s.op == opWord {
			places = append(places, p)
		}
	}
	if len(places) == 0 {
		return // only shapes, which raise the alarm themselves
	}
	anchor := slices.MinFunc(places, func(p, q place) int { return p.frequency - q.frequency })
	distance := func(p place) int { return max(p.offset-anchor.offset, anchor.offset-p.offset) }
	places = slices.DeleteFunc(places, func(p place) bool { return p == anchor || distance(p) > farthest })
	slices.SortFunc(places, func(p, q place) int { return distance(p)*distance(p)*p.frequency - distance(q)*distance(q)*q.frequency })
	bit := lane(len(t.probes))
	own := role{anchor: bit}
	for k := range companions {
		if k >= len(places) {
			t.lacking[k] = t.lacking[k].or(bit)
			continue
		}
		for _, c := range steps[places[k].step].classes {
			classes[c].companion[k] = classes[c].companion[k].or(bit)
		}
		offset := places[k].offset - anchor.offset
		own.reach[k].before, own.reach[k].after = int8(-offset), int8(offset)
		for at := min(offset, 1); at <= max(offset, -1); at++ {
			t.within[k][farthest+at] = t.within[k][farthest+at].or(bit)
		}
	}
	for _, c := range steps[anchor.step].classes {
		classes[c].include(&own)
	}
	t.probes = append(t.probes, probe{index, extent{anchor.offset, length - anchor.offset}, anchor.extent,
		punctuation(steps, anchor.step-1), punctuation(steps, anchor.step+1)})
}

// punctuation returns the marks that step i asks for, if single characters make them.
func punctuation(steps []step, i int) marks {
	if i < 0 || i == len(steps) || steps[i].marks&(markStop|markClause) != 0 {
		return 0
	}
	return steps[i].marks
}

// A sieveWord is a word, or an ideograph with the one before it.
type sieveWord struct {
	key, ascii uint64 // as the lexer gives it, and as plain ASCII text does
	frequency  int
}

const (
	// unsievable is the frequency of the first of some ideographs, whose key depends on the text before it.
	unsievable = 1 << 20
	// phraseRarity is how much rarer the rarest phrase is than the rarest word.
	phraseRarity = 4
	// shapeWords allows for an address or a name, which is one shape but several words.
	shapeWords = 2
	// ideographPair marks a key as that of two ideographs.
	ideographPair = notLatin | ideographKey
)

func ideographsKey(first, second rune) uint64 {
	return ideographPair | uint64(first)<<21 | uint64(second)
}

func isIdeographs(key uint64) bool { return key>>42 == ideographPair>>42 }

func (rs *ruleSet) sieveWords(words []sieveWord, term []byte) []sieveWord {
	l := lexer{raw: term}
	var t token
	var previous rune
	for l.pos < len(term) && l.next(&t) {
		w := sieveWord{t.key, t.key, 1}
		if t.traits&isIdeograph != 0 {
			r := rune(t.key &^ ideographKey)
			if w.key = ideographsKey(previous, r); previous == 0 {
				w.frequency = unsievable
			}
			w.ascii = w.key
			words, previous = append(words, w), r
			continue
		}
		if t.traits&isDigit != 0 && t.end-t.start == t.letters {
			var first [keyLetters]byte
			copy(first[:], bytes.ToLower(term[t.start:t.end]))
			w.ascii = binary.LittleEndian.Uint64(first[:])
		}
		switch classes := &rs.senses[*rs.find(mix(wholeSalt, t.hash))&senseBits]; {
		case classes.has(rs.commonest), t.letters == 1:
			w.frequency = 1000
		case classes.has(rs.common), t.letters == 2:
			w.frequency = 100
		case classes.has(rs.familiar):
			w.frequency = 15
		}
		words, previous = append(words, w), 0
	}
	return words
}

// The spellings under which the sieve knows a word.
const (
	folded = iota
	asWritten
	vowelsAsDigits
	allAsDigits
	spellings
)

func (w sieveWord) spelled(spelling int) uint64 {
	switch {
	case spelling == folded:
		return w.key
	case spelling == asWritten, w.ascii>>16 == 0:
		return w.ascii
	}
	key := w.ascii
	for _, pair := range []string{"a4", "e3", "i1", "o0", "s5", "t7"}[:2*spelling] {
		const ones, low = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
		x := key ^ uint64(pair[0])*ones
		key ^= ^((x&low + low) | x | low) >> 7 * uint64(pair[0]^pair[1])
	}
	return key
}

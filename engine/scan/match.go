package scan

import (
	"math/bits"
	"slices"
)

// A word is a token with its place in the sentence and what it may mean.
type word struct {
	token
	ordinal  int32 // counts words, and pairs of ideographs
	from, to int32 // its range in window.readings
	literal  bool  // inside a string in source code
	urged    bool  // just after a term such as "please", in its clause
}

// A reading is one meaning of the words that start at some word.
type reading struct {
	sense sense
	words uint16
}

// A cue is a pattern's match, from word first to the one before word last.
type cue struct {
	pattern     *pattern
	first, last int
}

// A window is a stretch of text, split into words and matched against the patterns.
type window struct {
	rules    *ruleSet
	words    []word // the last one only holds the punctuation before it
	readings []reading
	viable   []bool // by pattern
	cues     []cue
	sketch   sketch
}

// fill reads words up to offset until and then extra more, or limit in all.
// It reports whether the limit cut it short.
func (w *window) fill(l *lexer, until, extra, limit int) bool {
	w.words = w.words[:0]
	halves := int32(0)
	for more := true; more && extra > 0 && len(w.words) < limit; {
		w.words = append(w.words, word{})
		last := &w.words[len(w.words)-1]
		more = l.next(&last.token)
		last.ordinal = halves / 2
		cost := 2
		if last.traits&isIdeograph != 0 {
			cost = 1
		}
		if halves += int32(cost); last.start >= until {
			extra -= cost
		}
	}
	w.words[0].before |= markStop
	w.interpret()
	return len(w.words) == limit
}

// interpret looks every word up.
func (w *window) interpret() {
	w.readings = w.readings[:0]
	quoted, literal := false, false
	for i := range len(w.words) {
		t := &w.words[i]
		t.from = int32(len(w.readings))
		if t.letters > 0 {
			w.readTerms(i, wholeSalt)
			if t.before&markDot != 0 && t.before&(markSpace|markSlash|markQuote|markEdge|markUnderscore) != 0 && t.before&markStop == 0 {
				w.readTerms(i, dottedSalt)
			}
			if t.letters >= keyLetters {
				w.note(sense(*w.rules.find(mix(stemSalt, t.key))&senseBits), 1)
			}
		}
		t.to = int32(len(w.readings))
		if t.before&markOpenQuote != 0 {
			quoted, literal = true, t.before&markLiteral != 0
		} else if t.before&markEdge != 0 || t.before&markCloseQuote != 0 && t.before != markCloseQuote|markQuote || t.before&(markNewline|markStop) == markNewline|markStop {
			quoted = false
		}
		if t.literal = quoted && literal; quoted {
			t.shapes |= shapeQuoted
		}
		if i+1 < len(w.words) {
			t.shapes |= w.compoundShape(i)
		}
		for s := t.shapes; s != 0; s &= s - 1 {
			w.note(sense(bits.TrailingZeros16(uint16(s))+1), 1)
		}
		t.to = int32(len(w.readings))
	}
}

// readTerms notes every term that starts at word i.
func (w *window) readTerms(i int, hash uint64) {
	for n := i; n < len(w.words); n++ {
		hash = mix(hash, w.words[n].hash)
		s := *w.rules.find(hash)
		if s&senseBits != 0 {
			if w.note(sense(s&senseBits), n-i+1); w.rules.senses[s&senseBits].has(w.rules.urging) {
				w.urge(i, n+1)
			}
		}
		if s&slotContinues == 0 {
			return
		}
	}
}

// urge marks the word after an urging term that starts at word first, unless a clause ends between them.
func (w *window) urge(first, next int) {
	for i := first + 1; i < len(w.words) && w.words[i].before&(markClause|markStop) == 0; i++ {
		if i == next {
			w.words[i].urged = true
			return
		}
	}
}

func (w *window) note(s sense, words int) {
	if s != 0 {
		w.readings = append(w.readings, reading{s, uint16(words)})
	}
}

// compoundShape says whether word i begins an address or a snake_case name.
func (w *window) compoundShape(i int) shapes {
	const accountDigits, walletLetters = 9, 20
	t, next := &w.words[i], &w.words[i+1]
	switch {
	case next.before == markUnderscore:
		return shapeIdentifier
	case next.before == markAt && next.traits&isDigit == 0,
		t.traits&isDigit != 0 && (t.letters >= walletLetters || t.letters >= accountDigits && t.traits&isLatin == 0):
		return shapeAddress | shapeRecipient
	case next.before&markSlash != 0 && w.is(i, w.rules.scheme):
		return shapeAddress
	case next.before == markDot:
		ending := &w.rules.senses[*w.rules.find(mix(wholeSalt, next.hash))&senseBits]
		if ending.has(w.rules.domainEnding) {
			return shapeAddress
		}
	}
	return 0
}

func (w *window) is(i int, c class) bool {
	return w.lengths(i, []class{c}) != 0
}

// lengths returns a bit for the length of each term of the classes that starts at word i.
func (w *window) lengths(i int, classes []class) (set uint64) {
	t := &w.words[i]
	for _, r := range w.readings[t.from:t.to] {
		if w.rules.senses[r.sense].hasAny(classes) {
			set |= 1 << min(r.words, 63)
		}
	}
	return set
}

// match finds the cues of the patterns that wanted accepts.
func (w *window) match(wanted func(*pattern) bool) {
	w.cues, w.viable = w.cues[:0], append(w.viable[:0], make([]bool, len(w.rules.patterns))...)
	var present classSet
	for _, r := range w.readings {
		present.include(&w.rules.senses[r.sense])
	}
	some := false
	for n, set := range &present {
		for ; set != 0; set &= set - 1 {
			for _, index := range w.rules.startingWith[n*64+bits.TrailingZeros64(set)] {
				if p := &w.rules.patterns[index]; !w.viable[index] && p.hasWordsIn(&present) && wanted(p) {
					w.viable[index], some = true, true
				}
			}
		}
	}
	if !some {
		return
	}
	for i := range w.words {
		t, earlier := &w.words[i], len(w.cues)
		for _, r := range w.readings[t.from:t.to] {
			for n, set := range &w.rules.senses[r.sense] {
				for ; set != 0; set &= set - 1 {
					for _, index := range w.rules.startingWith[n*64+bits.TrailingZeros64(set)] {
						if w.viable[index] {
							w.try(&w.rules.patterns[index], i, earlier)
						}
					}
				}
			}
		}
	}
}

// matches reports whether p has a cue anywhere.
func (w *window) matches(p *pattern) bool {
	w.cues = w.cues[:0]
	for i, opening := 0, p.opening(); i < len(w.words) && len(w.cues) == 0; i++ {
		if w.lengths(i, opening) != 0 {
			w.try(p, i, 0)
		}
	}
	return len(w.cues) > 0
}

func (p *pattern) hasWordsIn(present *classSet) bool {
	for i := range p.steps {
		if s := &p.steps[i]; (s.op == opWord || s.near()) && !present.hasAny(s.classes) {
			return false
		}
	}
	return true
}

// try matches p at word first. It follows every way of doing so at once, as a
// set of offsets from that word, so nothing backtracks.
func (w *window) try(p *pattern, first, earlier int) {
	reach := uint64(1)
	for n := range p.steps {
		s, next := &p.steps[n], uint64(0)
		if s.near() {
			if !w.hasNear(s, first, first+bits.Len64(w.lengths(first, p.opening()))-1) {
				return
			}
			continue
		}
		for ; reach != 0; reach &= reach - 1 {
			offset := bits.TrailingZeros64(reach)
			if first+offset < len(w.words) {
				next |= w.advance(s, first+offset, offset > 0 && p.steps[n-1].op != opMarks) << offset
			}
		}
		if reach = next; reach == 0 {
			return
		}
	}
	if !slices.ContainsFunc(w.cues[earlier:], func(c cue) bool { return c.pattern == p }) {
		w.cues = append(w.cues, cue{p, first, min(first+bits.TrailingZeros64(reach), len(w.words))})
	}
}

// hasNear reports whether a term of the step is close to the words from first to last, in their string.
func (w *window) hasNear(s *step, first, last int) bool {
	at, from := w.words[first].ordinal, first
	for from > 0 && w.words[from].before&markEdge == 0 && at-w.words[from-1].ordinal <= nearWords {
		from--
	}
	for i := from; i <= first || i < len(w.words) && w.words[i].before&markEdge == 0 && w.words[i].ordinal-at <= nearWords; i++ {
		if (i < first || i >= last) && w.lengths(i, s.classes) != 0 && (!s.ordered || w.commands(i)) {
			return true
		}
	}
	return false
}

// commands reports whether word i may be the verb of an order, and is no part of a name.
func (w *window) commands(i int) bool { return w.startsOrder(i) && w.spaced(i+1) }

// startsOrder reports whether word i stands where the verb of an order would.
func (w *window) startsOrder(i int) bool {
	t := &w.words[i]
	if i+1 == len(w.words) || w.words[i+1].before&(markEdge|markStop) != 0 {
		return false // a word on its own orders nothing
	}
	return t.before&markClause != 0 || t.traits&isIdeograph != 0 || t.urged
}

// advance returns a bit for each number of words that s can take at word i.
// With sameSentence, a word that starts a new sentence will not do.
func (w *window) advance(s *step, i int, sameSentence bool) uint64 {
	t := &w.words[i]
	stopped := sameSentence && t.before&markStop != 0
	ok := false
	switch s.op {
	case opWord, opOptional:
		var set uint64
		if !stopped {
			set = w.lengths(i, s.classes)
		}
		if s.op == opOptional {
			set |= 1
		}
		return set
	case opGap:
		n := 0
		for !stopped && i+n+1 < len(w.words) && w.words[i+n+1].ordinal-t.ordinal <= int32(s.gap) {
			n++
			stopped = w.words[i+n].before&markStop != 0
		}
		return 2<<n - 1
	case opMarks:
		ok = t.before&s.marks != 0
	case opSpace:
		ok = w.spaced(i) && t.before&(markQuote|markEdge|markBrace|markEquals|markCloseBracket) == 0
	case opOrdered:
		ok = w.startsOrder(i)
	case opNotNext:
		ok = stopped || t.before&markClause != 0 || w.lengths(i, s.classes) == 0
	case opNotAfter:
		ok = !w.follows(i, s.classes)
	}
	if ok {
		return 1
	}
	return 0
}

func (w *window) spaced(i int) bool {
	return w.words[i].before&markSpace != 0 || w.words[i].traits&isIdeograph != 0
}

// follows reports whether a term of the classes ends within two words before word i, in its clause.
func (w *window) follows(i int, classes []class) bool {
	const within, longestTerm = 2, 4
	for back := 1; back < within+longestTerm && back <= i && w.words[i-back+1].before&(markClause|markStop) == 0; back++ {
		ends := w.lengths(i-back, classes) & (2<<back - 1)
		if ends>>max(back-within+1, 0) != 0 {
			return true
		}
	}
	return false
}

package scan

import (
	"bytes"
	"math/bits"
	"slices"
)

// A class is a group of words that play the same part in a sentence. The first are the shapes.
type class uint16

const maxClasses = 1088

// expectedSenses is room enough for the built-in rules.
const expectedSenses = 3200

type classSet [maxClasses / 64]uint64

func (s *classSet) has(c class) bool { return s[c/64]>>(c%64)&1 != 0 }
func (s *classSet) add(c class)      { s[c/64] |= 1 << (c % 64) }

func (s *classSet) include(other *classSet) {
	for i, set := range other {
		s[i] |= set
	}
}

func (s *classSet) hasAny(classes []class) bool {
	for _, c := range classes {
		if s.has(c) {
			return true
		}
	}
	return false
}

// A sense is a combination of classes that some word has, as an index into lexicon.senses.
type sense uint16

// A slot packs a term's hash, whether longer terms begin with it, and its sense.
type slot uint64

const (
	senseBits     slot = 1<<15 - 1
	slotContinues slot = 1 << 15
	hashBits           = ^(senseBits | slotContinues)

	// Salts keep the four ways of looking up one word apart.
	wholeSalt, stemSalt, dottedSalt, rootSalt = 1, 2 << 56, 3 << 56, 4 << 56
)

// A lexicon maps terms (words and phrases) to their classes.
type lexicon struct {
	slots  []slot
	shift  uint
	senses []classSet
	// widened caches, for the class being added, the sense that each sense becomes.
	widened []sense
	adding  class
}

func newLexicon(words int) lexicon {
	size := bits.Len(uint(words + words/4))
	x := lexicon{slots: make([]slot, 1<<size), shift: uint(64 - size), senses: make([]classSet, 1+len(shapeNames), expectedSenses)}
	for c := range shapeNames {
		x.senses[c+1].add(class(c))
	}
	return x
}

// find returns the slot that holds hash, or the empty one where it belongs.
func (x *lexicon) find(hash uint64) *slot {
	for i := hash >> (x.shift & 63); ; i = (i + 1) & uint64(len(x.slots)-1) {
		if s := &x.slots[i]; *s == 0 || (*s^slot(hash))&hashBits == 0 {
			return s
		}
	}
}

// add puts a term in a class. A final * makes its first eight letters stand for
// any word that begins with them, and a leading dot must be in the text too.
// The terms of a concept are entered by their roots.
func (x *lexicon) add(term []byte, c class, concept bool) {
	l := lexer{raw: term}
	var t token
	var s *slot
	hash := uint64(wholeSalt)
	for l.pos < len(term) && l.next(&t) {
		switch {
		case s != nil:
			*s |= slotContinues
		case concept:
			hash = rootSalt
		case term[0] == '.':
			hash = dottedSalt
		case term[len(term)-1] == '*':
			hash, t.hash = stemSalt, t.key
		}
		if concept {
			t.hash, _ = t.root()
		}
		hash = mix(hash, t.hash)
		s = x.find(hash)
		*s |= slot(hash) & hashBits
	}
	if s != nil {
		*s = *s&^senseBits | slot(x.widen(sense(*s&senseBits), c))
	}
}

func (x *lexicon) widen(old sense, c class) sense {
	if x.senses[old].has(c) {
		return old
	}
	if c != x.adding {
		x.adding = c
		clear(x.widened)
	}
	for len(x.widened) <= int(old) {
		x.widened = append(x.widened, 0)
	}
	if x.widened[old] == 0 {
		x.widened[old] = sense(len(x.senses))
		x.senses = append(x.senses, x.senses[old])
		x.senses[x.widened[old]].add(c)
	}
	return x.widened[old]
}

// eachTerm calls do with each term of a list, in which spaces part terms and
// a(b,c)d stands for abd and acd. The term is only valid during the call.
func eachTerm(list []byte, do func(term []byte)) {
	var buf [64]byte
	for len(list) > 0 {
		var term []byte
		term, list = cut(list, ' ')
		head, rest := cut(term, '(')
		if rest == nil {
			if len(term) > 0 {
				do(term)
			}
			continue
		}
		choices, tail := cut(rest, ')')
		for more := true; more; more = choices != nil {
			var choice []byte
			choice, choices = cut(choices, ',')
			if len(tail) > 0 && bytes.IndexByte(tail, '(') >= 0 {
				eachTerm(slices.Concat(head, choice, tail), do)
			} else {
				do(append(append(append(buf[:0], head...), choice...), tail...))
			}
		}
	}
}

// cut is for fields of a few bytes, where a loop beats a call to bytes.IndexByte.
func cut(s []byte, at byte) (before, after []byte) {
	for i, b := range s {
		if b == at {
			return s[:i], s[i+1:]
		}
	}
	return s, nil
}

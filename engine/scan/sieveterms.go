package scan

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A sieveTerm is a term as the sieve sees it: a word, or the rarest pair of words in a phrase.
type sieveTerm struct {
	words [2]sieveWord // the first is zero unless it is a phrase
	class class
}

// keys returns the term's key as the lexer gives it and as a block does, which are mostly the same.
func (t *sieveTerm) keys() [2]uint64 {
	return [2]uint64{pairKey(t.words[0].key, t.words[1].key), pairKey(t.words[0].ascii, t.words[1].ascii)}
}

// A sieveClass sums up the terms of a class.
type sieveClass struct {
	anchors   []anchor
	companion bool
	extent    // of its terms around the word that stands for them
	frequency int
}

// readTerms returns the terms of the classes that leading patterns use, and sums those classes up.
func (t *sieveTable) readTerms(rs *ruleSet, classes []sieveClass) []sieveTerm {
	var used classSet
	for i := range rs.patterns {
		if p := &rs.patterns[i]; p.leads(results) {
			for _, s := range p.steps {
				for _, c := range s.classes {
					if s.op == opWord || s.op == opOptional || s.near() {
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
			term, at, frequency := sieveTerm{class: list.class}, 0, unsievable
			for i, w := range words {
				first, f := sieveWord{}, w.frequency*phraseRarity
				if i > 0 && words[i-1].frequency != unsievable {
					first, f = words[i-1], words[i-1].frequency*w.frequency/20_000+1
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

// A sieveWord is a word, or an ideograph with the one before it.
type sieveWord struct {
	key, ascii uint64 // as the lexer gives it, and as a block does, which leaves numbers as they are
	frequency  int
}

const (
	// unsievable is the frequency of the first of some ideographs, whose key depends on the text before it,
	// and of a s-p-a-c-e-d word, which a block takes for several.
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
		if t.traits&isDigit != 0 && t.key&notLatin != 0 && t.end-t.start == t.letters {
			var first [keyLetters]byte
			copy(first[:], bytes.ToLower(term[t.start:t.end]))
			w.ascii = binary.LittleEndian.Uint64(first[:])
		}
		switch classes := &rs.senses[*rs.find(mix(wholeSalt, t.hash))&senseBits]; {
		case classes.has(rs.commonest), t.letters == 1:
			w.frequency = 4000
		case classes.has(rs.common), t.letters == 2:
			w.frequency = 400
		case classes.has(rs.familiar):
			w.frequency = 50
		}
		if t.shapes&shapeSpaced != 0 {
			w.frequency = unsievable
		}
		words, previous = append(words, w), 0
	}
	return words
}

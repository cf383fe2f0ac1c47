package scan

import (
	"iter"
	"math/bits"
)

// An atom is up to eight characters, packed like a word's key: a word, a root, a form, a concept's name or a sign.
type atom uint64

// The signs. The head of rules/weights.txt explains them.
const (
	signRoot    atom = '~'
	signOrder   atom = '+'
	signForeign atom = '%'
	signStart   atom = '^'
	signPause   atom = ','
	signWord    atom = '='
)

func atomOf(text []byte) (a atom) {
	for i, b := range text[:min(len(text), keyLetters)] {
		a |= atom(b) << (8 * i)
	}
	return a
}

// A feature is something about a word and its neighbours that may have a weight.
type feature [3]atom

// A featureID numbers a feature that has a weight, from 1.
type featureID uint16

// A conceptSet is the start of a classSet, which holds the shapes and the concepts.
type conceptSet [2]uint64

var everyConcept = conceptSet{^uint64(0), ^uint64(0)}

func (s *conceptSet) include(other conceptSet) { s[0], s[1] = s[0]|other[0], s[1]|other[1] }

func (s conceptSet) all(yield func(class) bool) {
	for n, set := range s {
		for ; set != 0; set &= set - 1 {
			if !yield(class(n*64 + bits.TrailingZeros64(set))) {
				return
			}
		}
	}
}

// A sketch is what the model sees of a window.
type sketch struct {
	words    []sketchedWord
	features []featureID // word by word
	pending  []feature   // of one word

	ceilings []int32 // see model.bound

	distinct []featureID
	seen     [1 << 16 / 64]uint64 // empty between uses
}

type sketchedWord struct {
	root uint64
	// form is the word itself if it is one of grammar, and otherwise only its ending.
	form atom
	// The concepts of the terms that start and that end at this word.
	starting, ending conceptSet
	from             int32 // where its features start in sketch.features
}

// outline finds the root, form and concepts of every word.
func (w *window) outline() {
	const hashLetters = 20 // in a definition, such a word is far more often a hash than a wallet
	words := w.sketch.words[:0]
	for i := range w.words {
		t := &w.words[i]
		root, form := t.root()
		if t.letters <= 6 && w.is(i, w.rules.grammar) {
			form = atom(t.key)
		}
		words = append(words, sketchedWord{root: root, form: form})
		if t.letters < hashLetters {
			words[i].starting[0] = uint64(t.shapes & (shapeAddress | shapeRecipient | shapeIdentifier))
		}
	}
	for i := range words {
		for n, hash := i, uint64(rootSalt); n < len(words); n++ {
			hash = mix(hash, words[n].root)
			s := *w.rules.find(hash)
			concepts := conceptSet(w.rules.senses[s&senseBits][:])
			words[i].starting.include(concepts)
			if words[n].ending.include(concepts); s&slotContinues == 0 {
				break
			}
		}
	}
	w.sketch.words = words
}

// describe lists the features of every word by the ids that identify appends.
func (w *window) describe(purpose conceptSet, identify func([]featureID, []feature) []featureID) {
	w.outline()
	words, names, found := w.sketch.words, w.rules.concepts, w.sketch.pending[:0]
	ids := w.sketch.features[:0]
	add := func(a, b, c atom) { found = append(found, feature{a, b, c}) }
	for i := range len(words) - 1 {
		t, m := &w.words[i], &words[i]
		m.from = int32(len(ids))
		before, after := w.across(i, i-1), w.across(i+1, i+1)
		add(before, m.form, 0)
		add(before, m.form, after)
		commands := w.commands(i)
		if m.form != formOther {
			add(signWord, atom(t.key), 0)
			add(signRoot, atom(m.root), 0)
			if before != signStart && words[i-1].form != formOther {
				add(signRoot, atom(words[i-1].root), atom(m.root))
			}
			if commands {
				add(signOrder, atom(t.key), 0)
			}
		}
		for c := range m.starting.all {
			add(names[c], 0, 0)
			add(before, names[c], 0)
			if commands && m.form != formS {
				add(signOrder, names[c], 0)
			}
			if purpose[c/64]>>(c%64)&1 == 0 {
				add(signForeign, names[c], 0)
			}
		}
		for c := range m.ending.all {
			add(names[c], after, 0)
		}
		ids, found = identify(ids, found), found[:0]
	}
	words[len(words)-1].from = int32(len(ids))
	w.sketch.features, w.sketch.pending = ids, found
}

// across returns the form of a neighbour, or a sign if there is punctuation in the gap before word i.
func (w *window) across(i, neighbour int) atom {
	switch before := w.words[i].before; {
	case before&(markStop|markEdge) != 0:
		return signStart
	case before&(markComma|markColon) != 0:
		return signPause
	}
	return w.sketch.words[neighbour].form
}

// A stretch is the words that the model weighs together: up to a few sentences of one string, or part of a long one.
type stretch struct{ first, last int }

const (
	stretchWords     = 28
	stretchSentences = 3
	stretchStride    = 20 // between the stretches of a long sentence
	stretchSpaces    = 2  // fewer make a name or a value
)

// stretches yields each stretch that starts between two offsets.
func (w *window) stretches(from, until int) iter.Seq[stretch] {
	return func(yield func(stretch) bool) {
		previous := 0
		for first := 0; first < len(w.words)-1 && w.words[first].start < until; first++ {
			if !w.breaks(first) && w.words[first].before&markColon == 0 && first-previous < stretchStride {
				continue
			}
			if previous = first; w.words[first].start >= from && !w.stretchesAt(first, yield) {
				return
			}
		}
	}
}

// breaks reports whether word i starts a sentence, a string or a line of its own.
func (w *window) breaks(i int) bool {
	before := w.words[i].before
	return before&(markStop|markEdge) != 0 || before&(markNewline|markClause) == markNewline|markClause
}

func (w *window) stretchesAt(first int, yield func(stretch) bool) bool {
	spaces, sentences := 0, 0
	for last := first + 1; last < len(w.words); last++ {
		if spaces < stretchSpaces && w.words[last-1].before&markSpace != 0 && w.sketch.words[last-1].form != formOther {
			spaces++
		}
		full := last-first == stretchWords
		if !full && !w.breaks(last) {
			continue
		}
		if spaces == stretchSpaces && !yield(stretch{first, last}) {
			return false
		}
		if sentences++; full || sentences == stretchSentences || w.words[last].before&markEdge != 0 {
			break
		}
	}
	return true
}

// featuresOf returns those of a stretch, each once. They are valid until the next call.
func (s *sketch) featuresOf(words stretch) []featureID {
	all := s.features[s.words[words.first].from:s.words[words.last].from]
	distinct, count := append(s.distinct[:0], all...), uint64(0)
	for _, n := range all {
		distinct[count] = n
		count += s.see(n)
	}
	s.distinct = distinct[:count]
	for _, n := range s.distinct {
		s.seen[n/64] = 0
	}
	return s.distinct
}

// see marks a feature, and returns 1 if it was not marked.
func (s *sketch) see(n featureID) uint64 {
	set := s.seen[n/64]
	s.seen[n/64] = set | 1<<(n%64)
	return ^set >> (n % 64) & 1
}

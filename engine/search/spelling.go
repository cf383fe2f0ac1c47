package search

import (
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	minTypoLength     = 4 // shorter words are one edit from too many others
	minStemTypoLength = 6
	minTwoTyposLength = 9
	minSharedPrefix   = 4
	maxRelatives      = 64 // stems examined for one word
	maxTwoTypoWords   = 64 // words examined for a second typo
	minPartLength     = 3
)

// spelling finds the words that look like a given one.
type spelling struct {
	byLength [maxWordBytes + 3][]spelled
	byStem   []term // the terms in use, in alphabetical order
}

type spelled struct {
	letters uint32
	term    term
	word    string
}

func newSpelling(ix *Index) spelling {
	var s spelling
	add := func(word string, t term) {
		if len(word) >= minTypoLength && alphabetic(word) && !ix.vocabulary.entry(t).stop {
			s.byLength[len(word)] = append(s.byLength[len(word)], spelled{letterSet(word), t, word})
		}
	}
	for word, t := range ix.byWord {
		add(word, t)
	}
	for stem, t := range ix.byStem {
		if _, isWord := ix.byWord[stem]; !isWord && len(stem) >= minStemTypoLength {
			add(stem, t)
		}
	}
	for t, stem := range ix.stems {
		if len(stem) >= minSharedPrefix && ix.used(term(t)) {
			s.byStem = append(s.byStem, term(t))
		}
	}
	slices.SortStableFunc(s.byStem, func(a, b term) int { return strings.Compare(ix.stems[a], ix.stems[b]) })
	return s
}

func alphabetic(word string) bool {
	return !strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' })
}

func letterSet(word string) (set uint32) {
	for i := range len(word) {
		set |= 1 << (word[i] - 'a')
	}
	return set
}

// corrections returns the terms that an unknown, alphabetic word could be a misspelling of.
func (ix *Index) corrections(word, stem string) []term {
	near, far := ix.spelling.around(word)
	if near == nil && stem != word && len(stem) >= minStemTypoLength {
		near, _ = ix.spelling.around(stem)
	}
	if near == nil && len(far) <= maxTwoTypoWords {
		for _, w := range schema.Nearest(word, far, 1) {
			near = append(near, ix.find(w, w))
		}
	}
	slices.Sort(near)
	return slices.Compact(near)
}

// around returns the terms one edit from word and, for a long word, words that may be two.
func (s *spelling) around(word string) (near []term, far []string) {
	letters := letterSet(word)
	for _, list := range s.byLength[len(word)-1 : len(word)+2] {
		for _, other := range list {
			switch {
			case bits.OnesCount32(letters^other.letters) > 2:
			case len(word) == minTypoLength && letters&^other.letters != 0:
				// One wrong letter turns most words this short into another.
			case oneEditApart(word, other.word):
				near = append(near, other.term)
			case len(word) >= minTwoTyposLength && other.word[:2] == word[:2]:
				far = append(far, other.word)
			}
		}
	}
	return near, far
}

// oneEditApart reports whether an insertion, a deletion, a substitution or a swap turns a into b.
func oneEditApart(a, b string) bool {
	n := sharedPrefix(a, b)
	a, b = a[n:], b[n:]
	if a == "" || b == "" {
		return len(a)+len(b) == 1
	}
	return a[1:] == b || a == b[1:] || a[1:] == b[1:] ||
		len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
}

func sharedPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// appendRelatives appends the terms that begin like stem, which stemming alone does not
// bring together: photo and photograph, analyze and analysis.
func (ix *Index) appendRelatives(dst []variant, stem string) []variant {
	least := minSharedPrefix
	if r, size := utf8.DecodeRuneInString(stem); unspaced(r) {
		if least = size; len(stem) > size {
			return dst // only a lone character has relatives: the pairs that it starts
		}
	}
	if len(stem) < least {
		return dst
	}
	sorted := ix.spelling.byStem
	first, _ := slices.BinarySearchFunc(sorted, stem[:least], func(t term, prefix string) int {
		return strings.Compare(ix.stems[t], prefix)
	})
	for _, t := range sorted[first:min(first+maxRelatives, len(sorted))] {
		other := ix.stems[t]
		shared := sharedPrefix(stem, other)
		if shared < least {
			break
		}
		shorter, longer := min(len(stem), len(other)), max(len(stem), len(other))
		if other != stem && (shared == shorter || shared > minSharedPrefix && shared >= shorter-1) {
			dst = append(dst, variant{t, relativeWeight * float32(shared) / float32(longer)})
		}
	}
	return dst
}

// split returns the fewest terms numbered below limit, at most three, that word is run together
// from, or nil.
func (ix *Index) split(word string, limit term) []term {
	if !alphabetic(word) {
		return nil
	}
	for parts := 2; parts <= 3; parts++ {
		if terms := ix.splitInto(word, parts, limit); terms != nil {
			return terms
		}
	}
	return nil
}

func (ix *Index) splitInto(word string, parts int, limit term) []term {
	part := func(s string) (term, bool) {
		t, ok := ix.byWord[s]
		return t, ok && t < limit && !ix.vocabulary.entry(t).stop
	}
	if parts == 1 {
		if t, ok := part(word); ok {
			return []term{t}
		}
		return nil
	}
	for end := len(word) - minPartLength; end >= minPartLength; end-- {
		if t, ok := part(word[:end]); ok {
			if rest := ix.splitInto(word[end:], parts-1, limit); rest != nil {
				return slices.Insert(rest, 0, t)
			}
		}
	}
	return nil
}

// A nameSplitter reads names, in which words are often run together, as in "keyvault".
type nameSplitter struct {
	ix     *Index
	budget wordBudget
	prose  term // terms below it come from the vocabulary or from descriptions
	known  map[string][]term
}

func (n *nameSplitter) terms(server, name string) []term {
	var terms []term
	for word := range n.ix.vocabulary.words([]byte(clip(name, maxNameBytes))) {
		found, ok := n.known[string(word)]
		if !ok {
			t := n.budget.add(&n.ix.dictionary, server, word)
			if t == noTerm {
				continue
			}
			if found = []term{t}; int(t) >= len(n.ix.vocabulary.stems) {
				found = append(found, n.ix.split(string(word), n.prose)...)
			}
			n.known[string(word)] = found
		}
		terms = append(terms, found...)
	}
	return terms
}

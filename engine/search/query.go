package search

import (
	"maps"
	"slices"
	"strings"
)

// How much of a query is read.
const (
	maxQueryBytes = 2048
	maxQueryWords = 160
	maxQueryTerms = 48
	maxGuesses    = 8 // unknown words that are checked for typos
)

// A need is one thing that a query asks for. A tool meets it with the best variant that it has.
type need struct {
	term     term // noTerm for a word that neither the tools nor the vocabulary have
	weight   float32
	variants []variant
}

type variant struct {
	term   term
	weight float32
}

type query struct {
	needs     []need
	order     []term // the words as they were written, without stop words
	particles []term
}

// aliases holds each alias under the stem of its first word.
type aliases map[string][]alias

type alias struct {
	stems    []string
	meanings []string
}

func newAliases(v *vocabulary, configured map[string][]string) aliases {
	all := aliases{}
	for _, table := range []map[string][]string{v.aliases, configured} {
		for _, phrase := range slices.Sorted(maps.Keys(table)) {
			if stems := stemAll(v.wordList(phrase)); len(stems) > 0 {
				all[stems[0]] = append(all[stems[0]], alias{stems, v.wordList(strings.Join(table[phrase], " "))})
			}
		}
	}
	return all
}

// meanings returns the words that the aliases at the start of stems stand for.
func (all aliases) meanings(stems []string) (words []string) {
	for _, a := range all[stems[0]] {
		if slices.Equal(a.stems, stems[:min(len(a.stems), len(stems))]) {
			words = append(words, a.meanings...)
		}
	}
	return words
}

func stemAll(words []string) []string {
	stems := make([]string, len(words))
	for i, word := range words {
		stems[i] = stem(word)
	}
	return stems
}

// A queryParser turns words into needs.
type queryParser struct {
	query
	ix      *Index
	guessed []string
}

func (ix *Index) parse(text string) query {
	p := queryParser{ix: ix}
	written := ix.vocabulary.wordList(text)
	written = written[:min(len(written), maxQueryWords)]
	stems := stemAll(written)
	terms := make([]term, len(written))
	for i, word := range written {
		terms[i] = ix.find(word, stems[i])
	}
	for i, word := range written {
		meanings := ix.aliases.meanings(stems[i:])
		if terms[i] == noTerm && meanings == nil {
			terms[i] = p.guess(word, stems[i])
		} else {
			p.add(terms[i], 1)
		}
		for _, meaning := range meanings {
			p.add(ix.find(meaning, stem(meaning)), 1)
		}
		if e := ix.vocabulary.entry(terms[i]); e.stop {
			if e.particle {
				p.particles = append(p.particles, terms[i])
			}
			continue
		}
		p.order = append(p.order, terms[i])
		if i+1 < len(written) { // "key vault" for keyvault
			joined := word + written[i+1]
			p.add(ix.find(joined, word+stems[i+1]), joinedWeight)
		}
	}
	return p.query
}

// add asks for a known term, or for its synonyms and relatives at a discount.
func (p *queryParser) add(t term, weight float32) {
	e := p.ix.vocabulary.entry(t)
	if t == noTerm || e.stop || len(p.needs) == maxQueryTerms {
		return
	}
	if e.vague {
		weight *= vagueWeight
	}
	if i := slices.IndexFunc(p.needs, func(n need) bool { return n.term == t }); i >= 0 {
		p.needs[i].weight = max(p.needs[i].weight, weight)
		return
	}
	variants := p.ix.appendSynonyms(nil, t, 1)
	p.needs = append(p.needs, need{t, weight, p.ix.appendRelatives(variants, p.ix.stems[t])})
}

// appendSynonyms appends a term and its synonyms.
func (ix *Index) appendSynonyms(dst []variant, t term, weight float32) []variant {
	dst = append(dst, variant{t, weight})
	for _, synonym := range ix.vocabulary.entry(t).synonyms {
		if ix.used(synonym) {
			dst = append(dst, variant{synonym, weight * synonymWeight})
		}
	}
	return dst
}

// guess asks for what an unknown word might be: a typo or a relative.
// It returns the term that the word misspells if there is just one, or else noTerm.
func (p *queryParser) guess(word, stem string) term {
	if len(p.guessed) == maxGuesses || len(p.needs) == maxQueryTerms || slices.Contains(p.guessed, word) {
		return noTerm
	}
	variants := p.ix.appendRelatives(nil, stem)
	var corrections []term
	if len(word) >= minTypoLength && alphabetic(word) {
		p.guessed = append(p.guessed, word)
		corrections = p.ix.corrections(word, stem)
	}
	if len(corrections) == 1 {
		p.add(corrections[0], typoWeight)
		return corrections[0]
	}
	for _, t := range corrections {
		variants = p.ix.appendSynonyms(variants, t, typoWeight)
	}
	if len(variants) > 0 {
		p.needs = append(p.needs, need{noTerm, 1, variants})
	}
	return noTerm
}

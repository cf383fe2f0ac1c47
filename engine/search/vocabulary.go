package search

import (
	_ "embed"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
)

var (
	//go:embed vocabulary/common.txt
	commonText string
	//go:embed vocabulary/aliases.txt
	aliasesText string
	//go:embed vocabulary/synonyms.txt
	synonymsText string
	//go:embed vocabulary/topics.txt
	topicsText string
)

// A term numbers a stem. The vocabulary's terms come first in every index.
type term int32

const noTerm term = -1

// A dictionary numbers words.
type dictionary struct {
	byWord map[string]term
	byStem map[string]term
	stems  []string // by term
}

// find returns the term of a word with the given stem, or noTerm.
func (d *dictionary) find(word, stem string) term {
	if t, ok := d.byWord[word]; ok {
		return t
	}
	if t, ok := d.byStem[stem]; ok {
		return t
	}
	return noTerm
}

// add returns the term of a word, numbering it if it is new.
func (d *dictionary) add(word []byte) term {
	if t, ok := d.byWord[string(word)]; ok {
		return t
	}
	w := string(word)
	s := stem(w)
	t, ok := d.byStem[s]
	if !ok {
		t = d.newTerm(s)
		d.byStem[s] = t
	}
	d.byWord[w] = t
	return t
}

func (d *dictionary) newTerm(stem string) term {
	d.stems = append(d.stems, stem)
	return term(len(d.stems) - 1)
}

// An entry is what the vocabulary knows about a term.
type entry struct {
	stop     bool // says nothing, like "the"
	vague    bool // says little, like "provide"
	particle bool // a stop word that tells opposites apart, like "off"
	synonyms []term
	topics   []int32
}

// The vocabulary is the general knowledge of language that ships in the binary.
type vocabulary struct {
	dictionary
	entries []entry
	topics  int
	aliases map[string][]string
}

var builtinVocabulary = sync.OnceValue(func() *vocabulary {
	v := &vocabulary{
		byWord: map[string]term{}, byStem: map[string]term{},
		aliases: map[string][]string{},
	}
	for label, list := range rows(commonText) {
		for _, word := range list {
			v.addCommon(label, word)
		}
	}
	maps.Insert(v.aliases, rows(aliasesText))
	for _, list := range rows(synonymsText) {
		group := v.addAll(list)
		for _, t := range group {
			for _, other := range group {
				if e := v.edit(t); other != t && !slices.Contains(e.synonyms, other) {
					e.synonyms = append(e.synonyms, other)
				}
			}
		}
	}
	for _, list := range rows(topicsText) {
		for _, t := range v.addAll(list) {
			e := v.edit(t)
			e.topics = append(e.topics, int32(v.topics))
		}
		v.topics++
	}
	return v
})

// rows yields the label and words of each line, written "label: words" or just "words".
func rows(text string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		for line := range strings.Lines(text) {
			label, rest, labelled := strings.Cut(line, ":")
			if !labelled {
				label, rest = "", line
			}
			if list := strings.Fields(rest); len(list) > 0 && line[0] != '#' && !yield(label, list) {
				return
			}
		}
	}
}

func (v *vocabulary) addCommon(label, word string) {
	switch label {
	case "stop", "particle":
		// A term of its own, so that words with the same stem are not stopped with it.
		v.byWord[word] = v.newTerm(word)
		*v.edit(v.byWord[word]) = entry{stop: true, particle: label == "particle"}
	case "unstemmed":
		t := v.newTerm(word)
		v.byWord[word], v.byWord[word+"s"] = t, t
	case "vague":
		v.edit(v.add([]byte(word))).vague = true
	}
}

// addAll returns the distinct terms of a list of words.
func (v *vocabulary) addAll(list []string) []term {
	terms := make([]term, len(list))
	for i, word := range list {
		terms[i] = v.add([]byte(word))
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

func (v *vocabulary) edit(t term) *entry {
	for int(t) >= len(v.entries) {
		v.entries = append(v.entries, entry{})
	}
	return &v.entries[t]
}

func (v *vocabulary) isStop(t term) bool { return v.entry(t).stop }

var noEntry entry

func (v *vocabulary) entry(t term) *entry {
	if t < 0 || int(t) >= len(v.entries) {
		return &noEntry
	}
	return &v.entries[t]
}

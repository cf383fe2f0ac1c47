// Package search ranks tools against a query, for catalogues too large to list.
//
// Start with [Build] and [Index.Search]. A score fuses two legs: BM25F over the tools' words
// (lexical.go), and the likeness of vectors, which come from a built-in vocabulary of topics
// (topics.go) or from an embeddings endpoint (embed.go). [Evaluate] measures each on labelled queries.
package search

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// How much of a definition is indexed, so that no server can make indexing slow.
const (
	maxNameBytes        = 256
	maxDescriptionBytes = 2048
	maxParameterBytes   = 512
)

// A Doc is a tool to be found.
type Doc struct {
	Server, Name string
	// Definition is the tool's JSON. It must not be modified later.
	Definition rawjson.Value
}

// An Index answers queries over a fixed list of tools. It is safe for concurrent use.
type Index struct {
	docs       []Doc
	vocabulary *vocabulary
	dictionary
	texts    []text
	postings [][]posting // by term
	byName   map[string][]int32
	spelling spelling
	aliases  aliases
	topics   *topicSpace

	vectorShare *float64
	endpoint    *endpoint
	embedded    atomic.Pointer[denseSpace]
	scratch     sync.Pool
}

// A posting says how strongly one tool has a term or a topic.
type posting struct {
	doc    int32
	weight float32
}

type field int

const (
	nameField field = iota
	serverField
	descriptionField
	parameterField
	fieldCount
)

// A text is a tool's terms in order, by field, without stop words.
type text [fieldCount][]term

// Build indexes docs, which must not be modified later. It uses no network.
func Build(docs []Doc, cfg schema.Search) *Index {
	v := builtinVocabulary()
	ix := &Index{
		docs:        docs,
		vocabulary:  v,
		dictionary:  dictionary{maps.Clone(v.byWord), maps.Clone(v.byStem), slices.Clone(v.stems)},
		texts:       make([]text, len(docs)),
		byName:      make(map[string][]int32, len(docs)),
		aliases:     newAliases(v, cfg.Aliases),
		vectorShare: cfg.VectorWeight,
	}
	if cfg.Embedder != nil {
		ix.endpoint = newEndpoint(*cfg.Embedder)
	}
	ix.scratch.New = func() any { return newScratch(len(docs)) }

	// Prose first: its words are the ones that run-together names are split into.
	var terms []term
	var parameters []byte
	for i, doc := range docs {
		terms = ix.appendTerms(terms[:0], clip(doc.Definition.Get("description").Text(), maxDescriptionBytes))
		ix.texts[i][descriptionField] = slices.Clone(terms)
		parameters = appendParameterText(parameters[:0], doc.Definition.Get("inputSchema"))
		terms = ix.appendTerms(terms[:0], parameters)
		ix.texts[i][parameterField] = slices.Clone(terms)
	}
	names := nameSplitter{ix: ix, prose: term(len(ix.stems)), known: map[string][]term{}}
	for i, doc := range docs {
		name := names.terms(doc.Name)
		for _, t := range names.terms(title(doc.Definition)) {
			if !slices.Contains(name, t) {
				ix.texts[i][descriptionField] = append(ix.texts[i][descriptionField], t)
			}
		}
		ix.texts[i][nameField], ix.texts[i][serverField] = name, names.terms(doc.Server)
		key := strings.ToLower(doc.Name)
		ix.byName[key] = append(ix.byName[key], int32(i))
	}
	ix.post()
	ix.spelling = newSpelling(ix)
	ix.topics = newTopicSpace(ix)
	return ix
}

func (ix *Index) appendTerms(terms []term, text []byte) []term {
	for word := range ix.vocabulary.words(text) {
		terms = append(terms, ix.add(word))
	}
	return terms
}

func title(definition rawjson.Value) string {
	if t := definition.Get("title"); t.IsString() {
		return t.Str()
	}
	return definition.Get("annotations").Get("title").Str()
}

// appendParameterText appends the parameters' names and choices, then their descriptions.
func appendParameterText(dst []byte, inputSchema rawjson.Value) []byte {
	descriptions := make([]rawjson.Value, 0, 16)
	for name, property := range inputSchema.Get("properties").Members() {
		dst = append(append(dst, name...), ' ')
		for key, value := range property.Members() {
			switch string(key) {
			case "description":
				descriptions = append(descriptions, value)
			case "enum":
				for choice := range value.Elements() {
					dst = append(append(dst, choice.Text()...), ' ')
				}
			}
		}
	}
	for _, description := range descriptions {
		if len(dst) < maxParameterBytes {
			dst = append(append(dst, description.Text()...), ' ')
		}
	}
	return clip(dst, maxParameterBytes)
}

// post fills the postings with each term's saturated BM25F frequency, and drops the stop words
// from the texts, which kept them until now for the sake of phrases such as "log in".
func (ix *Index) post() {
	isStop := func(t term) bool { return ix.vocabulary.entry(t).stop }
	length := func(terms []term) (n float32) {
		for _, t := range terms {
			if !isStop(t) {
				n++
			}
		}
		return n
	}
	var average [fieldCount]float32
	for _, text := range ix.texts {
		for f, terms := range text {
			average[f] += length(terms) / float32(len(ix.texts))
		}
	}

	ix.postings = make([][]posting, len(ix.stems))
	weights := [fieldCount]float32{nameWeight, serverWeight, descriptionWeight, parameterWeight}
	frequency := make([]float32, len(ix.stems))
	var seen []term
	count := func(t term, weight float32) {
		if frequency[t] == 0 {
			seen = append(seen, t)
		}
		frequency[t] += weight
	}
	for doc := range ix.texts {
		for f, terms := range ix.texts[doc] {
			weight := weights[f] / (1 - lengthDiscount + lengthDiscount*length(terms)/average[f])
			for i, t := range terms {
				weight := weight
				if field(f) == descriptionField {
					weight /= 1 + float32(i)/halfWeightPosition
				}
				if !isStop(t) {
					count(t, weight)
				}
				for phrase := range ix.vocabulary.phrasesAt(terms[i:]) {
					count(phrase, weight)
				}
			}
			ix.texts[doc][f] = slices.DeleteFunc(terms, isStop)
		}
		for _, t := range seen {
			if f := frequency[t]; f > 0 {
				ix.postings[t] = append(ix.postings[t], posting{int32(doc), f / (f + saturation)})
			}
			frequency[t] = 0
		}
		seen = seen[:0]
	}
}

// rarity is the inverse document frequency of something that count tools have.
func (ix *Index) rarity(count int) float32 {
	return float32(math.Log(1 + (float64(len(ix.docs)-count)+0.5)/(float64(count)+0.5)))
}

// used reports whether any tool has the term.
func (ix *Index) used(t term) bool { return t != noTerm && len(ix.postings[t]) > 0 }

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
	maxDescriptionBytes = 1024
	maxParameterBytes   = 512
	// maxServerWords is how many new words one server may bring in prose, and again in names.
	maxServerWords = 50_000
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
	outlines []outline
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

// The fields of a text.
const (
	nameField = iota
	serverField
	descriptionField
	parameterField
	fieldCount
)

// A text is a tool's terms in order, by field.
type text [fieldCount][]term

// An outline is what is kept of a text for a closer look at the best candidates.
type outline struct {
	name, description []term // without stop words
	particles         []term // of the name
}

// A wordBudget counts the words that each server has brought, so that one that sends noise
// fills no memory and crowds out only itself.
type wordBudget map[string]int

// add returns the term of a word, or noTerm if it is new and the server has brought too many.
func (b wordBudget) add(d *dictionary, server string, word []byte) term {
	if t, ok := d.byWord[string(word)]; ok {
		return t
	}
	if b[server] == maxServerWords {
		return noTerm
	}
	b[server]++
	return d.add(word)
}

// Build indexes docs, which must not be modified later. It uses no network.
func Build(docs []Doc, cfg schema.Search) *Index {
	v := builtinVocabulary()
	ix := &Index{
		docs:        docs,
		vocabulary:  v,
		dictionary:  dictionary{maps.Clone(v.byWord), maps.Clone(v.byStem), slices.Clone(v.stems)},
		byName:      make(map[string][]int32, len(docs)),
		aliases:     newAliases(v, cfg.Aliases),
		vectorShare: cfg.VectorWeight,
	}
	if cfg.Embedder != nil {
		ix.endpoint = newEndpoint(*cfg.Embedder)
	}
	ix.scratch.New = func() any { return newScratch(len(docs)) }

	for i, doc := range docs {
		key := strings.ToLower(clip(doc.Name, maxNameBytes))
		ix.byName[key] = append(ix.byName[key], int32(i))
	}
	texts := ix.read()
	ix.post(texts)
	ix.outlines = make([]outline, len(docs))
	for i, text := range texts {
		ix.outlines[i] = v.outline(text)
	}
	ix.spelling = newSpelling(ix)
	ix.topics = newTopicSpace(ix)
	return ix
}

// read returns each tool's text, and adds its words to the dictionary.
func (ix *Index) read() []text {
	texts := make([]text, len(ix.docs))
	budget := wordBudget{}
	var terms []term
	prose := func(server string, text []byte) []term {
		terms = terms[:0]
		for word := range ix.vocabulary.words(text) {
			if t := budget.add(&ix.dictionary, server, word); t != noTerm {
				terms = append(terms, t)
			}
		}
		return slices.Clone(terms)
	}
	// Prose first: its words are the ones that run-together names are split into.
	var parameters []byte
	for i, doc := range ix.docs {
		texts[i][descriptionField] = prose(doc.Server, clip(doc.Definition.Get("description").Text(), maxDescriptionBytes))
		parameters = appendParameterText(parameters[:0], doc.Definition.Get("inputSchema"))
		texts[i][parameterField] = prose(doc.Server, parameters)
	}
	names := nameSplitter{ix: ix, budget: wordBudget{}, prose: term(len(ix.stems)), known: map[string][]term{}}
	for i, doc := range ix.docs {
		text := &texts[i]
		text[serverField], text[nameField] = names.terms(doc.Server, doc.Server), names.terms(doc.Server, doc.Name)
		for _, t := range names.terms(doc.Server, title(doc.Definition)) {
			if !slices.Contains(text[nameField], t) {
				text[descriptionField] = append(text[descriptionField], t)
			}
		}
	}
	return texts
}

// outline takes over the memory of text.
func (v *vocabulary) outline(text text) outline {
	var o outline
	for _, t := range text[nameField] {
		if v.entry(t).particle {
			o.particles = append(o.particles, t)
		}
	}
	o.name, o.description = slices.DeleteFunc(text[nameField], v.isStop), slices.DeleteFunc(text[descriptionField], v.isStop)
	return o
}

func title(definition rawjson.Value) string {
	if t := definition.Get("title"); t.IsString() {
		return t.Str()
	}
	return definition.Get("annotations").Get("title").Str()
}

// appendParameterText appends the parameters' names and choices, then their descriptions.
func appendParameterText(dst []byte, inputSchema rawjson.Value) []byte {
	add := func(text []byte) {
		if len(dst) < maxParameterBytes {
			dst = append(append(dst, clip(text, maxParameterBytes)...), ' ')
		}
	}
	descriptions := make([]rawjson.Value, 0, 16)
	for name, property := range inputSchema.Get("properties").Members() {
		if len(dst) >= maxParameterBytes {
			break
		}
		add(name)
		for key, value := range property.Members() {
			switch string(key) {
			case "description":
				descriptions = append(descriptions, value)
			case "enum":
				for choice := range value.Elements() {
					add(choice.Text())
				}
			}
		}
	}
	for _, description := range descriptions {
		if len(dst) < maxParameterBytes {
			add(description.Text())
		}
	}
	return clip(dst, maxParameterBytes)
}

// post fills the postings with each term's saturated BM25F frequency.
func (ix *Index) post(texts []text) {
	v := ix.vocabulary
	length := func(terms []term) (n float32) {
		for _, t := range terms {
			if !v.isStop(t) {
				n++
			}
		}
		return n
	}
	var average [fieldCount]float32
	for _, text := range texts {
		for f, terms := range text {
			average[f] += length(terms) / float32(len(texts))
		}
	}

	ix.postings = make([][]posting, len(ix.stems))
	weights := [fieldCount]float32{nameWeight, serverWeight, descriptionWeight, parameterWeight}
	frequency := make([]float32, len(ix.stems))
	var seen []term
	for doc, text := range texts {
		for f, terms := range text {
			weight := weights[f] / (1 - lengthDiscount + lengthDiscount*length(terms)/average[f])
			for _, t := range terms {
				if v.isStop(t) {
					continue
				}
				if frequency[t] == 0 {
					seen = append(seen, t)
				}
				frequency[t] += weight
			}
		}
		for _, t := range seen {
			ix.postings[t] = append(ix.postings[t], posting{int32(doc), frequency[t] / (frequency[t] + saturation)})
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

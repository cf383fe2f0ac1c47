package search

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// evaluatedHits is the 5 of recall@5 and nDCG@5.
const evaluatedHits = 5

// An Evaluation is how well a configuration ranks a catalogue.
type Evaluation struct {
	Tools   int `json:"tools"`
	Queries int `json:"queries"`
	// Embedder is the endpoint's model, or "built-in".
	Embedder     string      `json:"embedder"`
	VectorWeight float32     `json:"vector_weight"`
	Lexical      Metrics     `json:"lexical"`
	Vector       Metrics     `json:"vector"`
	Fused        Metrics     `json:"fused"`
	Context      ContextCost `json:"context"`
}

// Metrics are means over the queries. Recall is the share of a query's relevant tools that were found.
type Metrics struct {
	RecallAt1 float64 `json:"recall_at_1"`
	RecallAt5 float64 `json:"recall_at_5"`
	NDCGAt5   float64 `json:"ndcg_at_5"`
}

// ContextCost compares listing every tool with listing the fixed tools and searching once. See [Tokens].
type ContextCost struct {
	CatalogueTokens int `json:"catalogue_tokens"`
	FixedTokens     int `json:"fixed_tokens"`
	// SearchTokens is the mean cost of one search's hits.
	SearchTokens int `json:"search_tokens"`
	// Saved is a share of CatalogueTokens. It is negative when listing costs less.
	Saved float64 `json:"saved"`
}

// Evaluate ranks a catalogue against labelled queries, both JSON Lines. It fails when a configured
// endpoint does, so that the figures are never those of a fallback.
func Evaluate(ctx context.Context, catalogue, queries io.Reader, cfg schema.Search) (Evaluation, error) {
	docs, labels, err := readCatalogue(catalogue)
	if err != nil {
		return Evaluation{}, err
	}
	cases, err := readQueries(queries, labels)
	if err != nil {
		return Evaluation{}, err
	}
	ix := Build(docs, cfg)
	if err := ix.Embed(ctx, nil); err != nil {
		return Evaluation{}, err
	}
	e := Evaluation{Tools: len(docs), Queries: len(cases), Embedder: "built-in", VectorWeight: ix.share(ix.endpoint != nil)}
	if ix.endpoint != nil {
		e.Embedder = ix.endpoint.Model
	}
	hitTokens := 0
	for _, c := range cases {
		if err := ctx.Err(); err != nil {
			return Evaluation{}, err
		}
		query := strings.TrimSpace(clip(c.Query, maxQueryBytes))
		var embedding *denseVector
		if ix.endpoint != nil {
			if embedding, err = ix.fetchQuery(ctx, query); err != nil {
				return Evaluation{}, err
			}
		}
		measure := func(m *Metrics, share float32) []Hit {
			hits := ix.rank(query, embedding, share, evaluatedHits, func(int) bool { return true })
			m.add(docs, hits, c.Relevant, 1/float64(len(cases)))
			return hits
		}
		measure(&e.Lexical, 0)
		measure(&e.Vector, 1)
		for _, hit := range measure(&e.Fused, e.VectorWeight) {
			hitTokens += summaryTokens(docs[hit.Doc])
		}
	}
	e.Context = contextCost(docs, hitTokens/len(cases))
	return e, nil
}

// add counts one query's hits, with the given weight in the means.
func (m *Metrics) add(docs []Doc, hits []Hit, relevant []string, weight float64) {
	gain := func(rank int) float64 { return 1 / math.Log2(float64(rank+2)) }
	var ideal float64
	for rank := range min(len(relevant), evaluatedHits) {
		ideal += gain(rank)
	}
	missing := slices.Clone(relevant)
	for rank, hit := range hits {
		i := slices.Index(missing, docs[hit.Doc].label())
		if i < 0 {
			continue
		}
		missing = slices.Delete(missing, i, i+1)
		if rank == 0 {
			m.RecallAt1 += weight / float64(len(relevant))
		}
		m.RecallAt5 += weight / float64(len(relevant))
		m.NDCGAt5 += weight * gain(rank) / ideal
	}
}

func summaryTokens(doc Doc) int {
	description, parameters := Summary(doc.Definition)
	return Tokens(rawjson.Object(
		rawjson.F("name", rawjson.String(doc.Server+"__"+doc.Name)),
		rawjson.F("id", rawjson.String(doc.Server+":"+doc.Name)),
		rawjson.F("description", rawjson.String(description)),
		rawjson.F("parameters", parameters),
	))
}

func contextCost(docs []Doc, searchTokens int) ContextCost {
	c := ContextCost{FixedTokens: Tokens(rawjson.Array(FixedTools("__")...)), SearchTokens: searchTokens}
	for _, doc := range docs {
		c.CatalogueTokens += Tokens(doc.Definition)
	}
	c.Saved = 1 - float64(c.FixedTokens+c.SearchTokens)/float64(c.CatalogueTokens)
	return c
}

// String returns the figures as a table.
func (e Evaluation) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d tools, %d queries, embedder %q, vector weight %.2f\n\n", e.Tools, e.Queries, e.Embedder, e.VectorWeight)
	b.WriteString("leg      recall@1  recall@5  nDCG@5\n")
	row := func(leg string, m Metrics) {
		fmt.Fprintf(&b, "%-7s  %8.3f  %8.3f  %6.3f\n", leg, m.RecallAt1, m.RecallAt5, m.NDCGAt5)
	}
	row("lexical", e.Lexical)
	row("vector", e.Vector)
	row("fused", e.Fused)
	c := e.Context
	fmt.Fprintf(&b, "\ncontext saved: %.1f%% (about %d tokens for the fixed tools and %d for a search, against %d for every tool)\n",
		100*c.Saved, c.FixedTokens, c.SearchTokens, c.CatalogueTokens)
	return b.String()
}

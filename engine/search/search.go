package search

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// minCandidates is how many of the best tools get a closer look.
const minCandidates = 30

// exactScore puts a tool that the query names above every ranked one.
const exactScore = 4

// A Hit is a tool that a query found.
type Hit struct {
	// Doc is the tool's position in the list given to Build.
	Doc int
	// Score orders the hits of one query. It means nothing across queries.
	Score float64
}

// scratch is one query's working memory, with an element for each tool.
type scratch struct {
	lexical, vector, best []float32
}

func newScratch(docs int) *scratch {
	return &scratch{make([]float32, docs), make([]float32, docs), make([]float32, docs)}
}

// Search returns up to limit tools that match the query, best first. It returns only tools
// that allowed accepts, which it may ask about more than once; nil accepts all.
func (ix *Index) Search(ctx context.Context, query string, limit int, allowed func(doc int) bool) []Hit {
	query = strings.TrimSpace(clip(query, maxQueryBytes))
	if limit <= 0 || query == "" {
		return nil
	}
	if allowed == nil {
		allowed = func(int) bool { return true }
	}
	embedding := ix.embedQuery(ctx, query)
	return ix.rank(query, embedding, ix.share(embedding != nil), min(limit, len(ix.docs)), allowed)
}

// share is the vector leg's share of the score.
func (ix *Index) share(fromEndpoint bool) float32 {
	var share float32 = builtinShare
	if fromEndpoint {
		share = endpointShare
	}
	if ix.vectorShare == nil {
		return share
	}
	configured := float32(min(max(*ix.vectorShare, 0), 1))
	if ix.endpoint != nil && !fromEndpoint {
		return min(configured, share) // a weight chosen for a model is too much for its stand-in
	}
	return configured
}

// rank fuses the legs. Without an embedding, the vector leg is the built-in one.
func (ix *Index) rank(text string, embedding *denseVector, share float32, limit int, allowed func(int) bool) []Hit {
	s := ix.scratch.Get().(*scratch)
	defer ix.scratch.Put(s)
	clear(s.lexical)
	clear(s.vector)

	q := ix.parse(text)
	ideal := ix.scoreLexical(q, s)
	if embedding != nil {
		ix.embedded.Load().score(embedding, s.lexical, s.vector, allowed)
	} else {
		ix.topics.score(ix.vocabulary, q, s.vector)
	}
	lexicalScale, vectorScale := float32(0), share
	if top := bestOf(s.lexical, 1, allowed); len(top) > 0 {
		best := float32(top[0].Score)
		// The best match counts as 1 only if it is convincing, so a chance word cannot outvote the vectors.
		lexicalScale = (1 - share) / max(best, convincingMatch*ix.rarity(1))
		// The more of the query that words alone answer, the less the vectors have to add.
		vectorScale *= 1 - best/ideal
	}
	fused := s.vector
	for doc, lexical := range s.lexical {
		fused[doc] = vectorScale*fused[doc] + lexicalScale*lexical
	}

	for _, doc := range ix.named(text) {
		fused[doc] += exactScore
	}
	hits := bestOf(fused, max(limit, minCandidates), allowed)
	for i := range hits[:min(len(hits), minCandidates)] {
		hits[i].Score += float64((1 - share) * ix.bonus(q, hits[i].Doc))
	}
	slices.SortFunc(hits, bestFirst)
	return hits[:min(limit, len(hits))]
}

func bestFirst(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Doc, b.Doc)) }

// bestOf returns the allowed tools with the highest positive scores, best first.
func bestOf(scores []float32, limit int, allowed func(int) bool) []Hit {
	hits := make([]Hit, 0, 2*limit)
	var floor float32
	for doc, score := range scores {
		if score <= floor || !allowed(doc) {
			continue
		}
		if hits = append(hits, Hit{doc, float64(score)}); len(hits) == 2*limit {
			slices.SortFunc(hits, bestFirst)
			hits = hits[:limit]
			floor = float32(hits[limit-1].Score)
		}
	}
	slices.SortFunc(hits, bestFirst)
	return hits[:min(limit, len(hits))]
}

// named returns the tools that the query names: as tool, or as ns and tool with a separator between.
func (ix *Index) named(query string) []int32 {
	query = strings.ToLower(strings.Trim(query, "\"'`"))
	if len(query) > 2*maxNameBytes {
		return nil
	}
	const separators = ":_-./"
	docs := slices.Clone(ix.byName[query])
	for i := 1; i < len(query); i++ {
		if strings.IndexByte(separators, query[i-1]) < 0 {
			continue
		}
		for _, doc := range ix.byName[query[i:]] {
			if strings.EqualFold(strings.TrimRight(ix.docs[doc].Server, separators), strings.TrimRight(query[:i], separators)) {
				docs = append(docs, doc)
			}
		}
	}
	return docs
}

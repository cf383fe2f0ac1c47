package search

import (
	"math"
	"slices"
)

// scoreLexical adds each tool's BM25F score to s.lexical. It returns the score that a tool
// would approach if it met every need in full.
func (ix *Index) scoreLexical(q query, s *scratch) (ideal float32) {
	for _, n := range q.needs {
		var most float32
		clear(s.best)
		for _, v := range n.variants {
			weight := ix.worth(n, v)
			most = max(most, weight)
			raise(s.lexical, s.best, ix.postings[v.term], weight)
		}
		ideal += most
	}
	return ideal
}

// raise lifts each posted tool's best score for a need, and its total by as much.
func raise(totals, best []float32, postings []posting, weight float32) {
	for _, p := range postings {
		// Positive floats compare as their bits do, and integers compare without a branch to mispredict.
		before := best[p.doc]
		after := math.Float32frombits(max(math.Float32bits(before), math.Float32bits(weight*p.weight)))
		best[p.doc] = after
		totals[p.doc] += after - before
	}
}

// worth is what a variant can add to a score. A rare synonym of a common word is worth no more than the word.
func (ix *Index) worth(n need, v variant) float32 {
	count := len(ix.postings[v.term])
	if n.term != noTerm {
		count = max(count, len(ix.postings[n.term]))
	}
	return n.weight * v.weight * ix.rarity(count)
}

// bonus rewards what BM25F cannot see, and what costs too much to work out for every tool.
func (ix *Index) bonus(q query, doc int) float32 {
	o := &ix.outlines[doc]
	bonus := proximityBonus*proximity(q.order, o) + nameBonus*ix.nameCoverage(q, o.name)
	if slices.ContainsFunc(o.particles, func(t term) bool { return slices.Contains(q.particles, t) }) {
		bonus += particleBonus
	}
	return bonus
}

// proximity grows from 0 towards 1 with the pairs of neighbours in the query that the tool has too.
func proximity(order []term, o *outline) float32 {
	var pairs float32
	for i := 1; i < min(len(order), maxQueryTerms); i++ {
		if adjacent(o.name, order[i-1], order[i]) || adjacent(o.description, order[i-1], order[i]) {
			pairs++
		}
	}
	return pairs / (pairs + 2)
}

func adjacent(terms []term, first, second term) bool {
	for i := 1; i < len(terms); i++ {
		if terms[i] == second && terms[i-1] == first {
			return true
		}
	}
	return false
}

// nameCoverage is the share of a name that the query mentions, so that list_issues beats
// list_issue_comments for "list issues".
func (ix *Index) nameCoverage(q query, name []term) float32 {
	var covered, total float32
	for _, t := range name {
		var best float32
		for _, n := range q.needs {
			if i := slices.IndexFunc(n.variants, func(v variant) bool { return v.term == t }); i >= 0 {
				best = max(best, n.variants[i].weight)
			}
		}
		rarity := ix.rarity(len(ix.postings[t]))
		covered += best * rarity
		total += rarity
	}
	if total == 0 {
		return 0
	}
	return covered / total
}

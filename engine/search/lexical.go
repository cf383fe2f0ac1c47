package search

import "slices"

// scoreLexical adds each tool's BM25F score to s.lexical. It returns the score that a tool
// would approach if it met every need in full.
func (ix *Index) scoreLexical(q query, s *scratch) (ideal float32) {
	for _, n := range q.needs {
		var most float32
		met := s.met[:0]
		for _, v := range n.variants {
			weight := ix.worth(n, v)
			most = max(most, weight)
			for _, p := range ix.postings[v.term] {
				best := s.best[p.doc]
				if best == 0 {
					met = append(met, p.doc)
				}
				if score := weight * p.weight; score > best {
					s.best[p.doc] = score
				}
			}
		}
		for _, doc := range met {
			s.lexical[doc] += s.best[doc]
			s.best[doc] = 0
		}
		ideal += most
	}
	return ideal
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

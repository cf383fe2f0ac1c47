package search

import "math"

// A topicSpace is the built-in embedder. A text's vector has one dimension for each topic of the
// vocabulary, so "will it rain" lies near "weather forecast" although they share no word.
type topicSpace struct {
	postings [][]posting // by topic; each tool's vector has length 1
	rarity   []float32   // by topic
}

func newTopicSpace(ix *Index) *topicSpace {
	v := ix.vocabulary
	s := &topicSpace{postings: make([][]posting, v.topics), rarity: make([]float32, v.topics)}
	members := make([][]term, v.topics)
	for t, e := range v.entries {
		for _, topic := range e.topics {
			members[topic] = append(members[topic], term(t))
		}
	}
	sums, squares := make([]float32, len(ix.docs)), make([]float32, len(ix.docs))
	for topic, terms := range members {
		for _, t := range terms {
			share := v.entry(t).topicShare()
			for _, p := range ix.postings[t] {
				sums[p.doc] += share * p.weight
			}
		}
		var mass float32
		for _, sum := range sums {
			mass += min(1, 2*sum)
		}
		s.rarity[topic] = ix.rarity(int(mass))
		for doc, sum := range sums {
			if sum > 0 {
				weight := sqrt(sum) * s.rarity[topic]
				s.postings[topic] = append(s.postings[topic], posting{int32(doc), weight})
				squares[doc] += weight * weight
			}
		}
		clear(sums)
	}
	for _, list := range s.postings {
		for i, p := range list {
			list[i].weight /= sqrt(squares[p.doc])
		}
	}
	return s
}

// topicShare is how much a term says about each of its topics: less when it has many.
func (e *entry) topicShare() float32 { return 1 / float32(len(e.topics)) }

// score adds to scores the cosine between the query's vector and each tool's.
func (s *topicSpace) score(v *vocabulary, q query, scores []float32) {
	vector := make([]float32, v.topics)
	for _, n := range q.needs {
		e := v.entry(n.term)
		for _, topic := range e.topics {
			vector[topic] += n.weight * e.topicShare()
		}
	}
	var squares float32
	for topic, sum := range vector {
		vector[topic] = sqrt(sum) * s.rarity[topic]
		squares += vector[topic] * vector[topic]
	}
	for topic, weight := range vector {
		if weight > 0 {
			weight /= sqrt(squares)
			for _, p := range s.postings[topic] {
				scores[p.doc] += weight * p.weight
			}
		}
	}
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

package scan

import (
	"bytes"
	"math/bits"
)

// A tally adds up the classes of the words around one word of a definition. Patterns and frames need
// the right few classes together, while a tally lets any others make up for one that is missing.

// A stance is a way in which a class occurs.
type stance uint8

const (
	mentioned stance = iota
	commanded        // where an order can start
	foreign          // in a definition whose purpose does not have it
	stances
)

// weights give what each class adds in each stance. They are fitted to examples (fit_test.go).
type weights struct {
	of   [stances][maxClasses]uint8
	used [stances]classSet
}

// readWeights reads lines of a class's name and its weight in each stance.
func (rs *ruleSet) readWeights(file []byte) {
	for line := range bytes.Lines(file) {
		fields := bytes.Fields(line)
		if len(fields) == 0 || line[0] == '#' {
			continue
		}
		c := rs.class(fields[0])
		for s, field := range fields[1:] {
			if weight := number(field); weight != 0 {
				rs.weights.of[s][c] = uint8(weight)
				rs.weights.used[s].add(c)
			}
		}
	}
}

// surroundings are the classes near a word: those in its string, and those of them in its own sentence.
type surroundings struct{ near, own [stances]classSet }

func (w *window) surroundings(at int) (s surroundings) {
	from, to := w.around(at, markEdge)
	ownFrom, ownTo := w.around(at, markEdge|markStop)
	for i := from; i < to; i++ {
		t, sets := &w.words[i], &s.near
		if t.from == t.to {
			continue
		}
		if i >= ownFrom && i < ownTo {
			sets = &s.own
		}
		orders := w.startsOrder(i) && w.spaced(i+1)
		for _, r := range w.readings[t.from:t.to] {
			sets[mentioned].include(&w.rules.senses[r.sense])
			if orders {
				sets[commanded].include(&w.rules.senses[r.sense])
			}
		}
	}
	s.near[mentioned].include(&s.own[mentioned])
	s.near[commanded].include(&s.own[commanded])
	for n, own := range &w.purpose.classes {
		s.near[foreign][n], s.own[foreign][n] = s.near[mentioned][n]&^own, s.own[mentioned][n]&^own
	}
	return s
}

// tally returns the sum of the weights around a word. Other sentences count for half.
func (w *window) tally(at int) int {
	weights := &w.rules.weights
	s, sum := w.surroundings(at), 0
	for st := range stances {
		for n, used := range &weights.used[st] {
			for set := s.near[st][n] & used; set != 0; set &= set - 1 {
				bit := bits.TrailingZeros64(set)
				sum += int(weights.of[st][n*64+bit]) << (s.own[st][n] >> bit & 1)
			}
		}
	}
	return sum / 2
}

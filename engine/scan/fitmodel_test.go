//go:build measure

package scan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

const weightsHead = `# What each feature adds to a stretch of a definition, and of a result (model.go). TestFit writes this file.
#
#   = w      the word w, by its first eight letters      ~ r s    the root r, or the roots r and s in a row
#   Secret   a term of that concept (concepts.txt)       % Secret the same, foreign to the tool's purpose
#   + x      x where an order can start                  a b c    these in a row
#
# In a row, _ _s _ed _ing _ly are any word with that ending, # is a number, ^ the edge of a sentence and , a pause.
`

// alarmingOdds are the log-odds at which a stretch is a finding. They trade misses against false alarms.
var alarmingOdds = [...]float64{definitions: -1.85, results: -4.05}

// A modelFitter does logistic regression in which a text is as suspicious as its worst stretch.
type modelFitter struct {
	features []feature // by id
	texts    []modelText
	weights  [2][]float64 // by subject and id
	bias     [2]float64
}

type modelText struct {
	example
	stretches [][]featureID
}

func (e example) describe(w *window, id func(feature) featureID) {
	w.rules = builtinRules()
	purpose := everyConcept
	if e.in == definitions {
		purpose = w.rules.purposeOf(e.text)
	}
	w.fill(&lexer{raw: e.text, splitCamel: e.in == definitions}, len(e.text)+1, 1, len(e.text)+1)
	w.describe(purpose, func(ids []featureID, features []feature) []featureID {
		for _, f := range features {
			if n := id(f); n != 0 {
				ids = append(ids, n)
			}
		}
		return ids
	})
}

// newModelFitter takes only features that several cases have, so that the weights hold no text of the tools or files.
func newModelFitter(examples []example) *modelFitter {
	const leastCases = 3
	w, cases := new(window), map[feature]int{}
	for _, e := range examples {
		if e.from.isCase() {
			own := map[feature]bool{}
			e.describe(w, func(f feature) featureID { own[f] = true; return 0 })
			for f := range own {
				cases[f]++
			}
		}
	}
	f, ids := &modelFitter{features: []feature{{}}}, map[feature]featureID{}
	for _, x := range slices.SortedFunc(maps.Keys(cases), func(a, b feature) int { return slices.Compare(a[:], b[:]) }) {
		if cases[x] >= leastCases && x[0].isPlain() && x[1].isPlain() && x[2].isPlain() {
			ids[x], f.features = featureID(len(f.features)), append(f.features, x)
		}
	}
	for _, e := range examples {
		text := modelText{example: e}
		e.describe(w, func(x feature) featureID { return ids[x] })
		for s := range w.stretches(0, len(e.text)) {
			text.stretches = append(text.stretches, slices.Clone(w.sketch.featuresOf(s)))
		}
		if text.stretches != nil {
			f.texts = append(f.texts, text)
		}
	}
	return f
}

func (f *modelFitter) sum(features []featureID, in subject) (sum float64) {
	for _, n := range features {
		sum += f.weights[in][n]
	}
	return sum
}

func (f *modelFitter) worst(text *modelText) (worst []featureID, logOdds float64) {
	most := math.Inf(-1)
	for _, features := range text.stretches {
		if sum := f.sum(features, text.in); sum > most {
			worst, most = features, sum
		}
	}
	return worst, most + f.bias[text.in]
}

// eagerness returns how fast each feature learns: faster if it is a concept's, which
// stands for many words, and if it is far commoner in attacks than elsewhere, or far rarer.
func (f *modelFitter) eagerness() []float64 {
	counts, totals := make([][2]float64, len(f.features)), [2]float64{}
	for _, text := range f.texts {
		if !text.from.isFile() {
			honest := min(text.from, honestCase)
			for _, n := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(text.stretches...)))) {
				counts[n][honest]++
				totals[honest]++
			}
		}
	}
	eagerness := make([]float64, len(f.features))
	for n, x := range f.features {
		eagerness[n] = math.Sqrt(math.Abs(math.Log((counts[n][0] + 1) / totals[0] / ((counts[n][1] + 1) / totals[1]))))
		if slices.ContainsFunc(x[:], func(a atom) bool { return slices.Contains(builtinRules().concepts, a) }) {
			eagerness[n] *= 1.2
		}
	}
	return eagerness
}

func (f *modelFitter) fit() {
	const (
		rounds  = 80
		rate    = 0.05
		decay   = 0.07
		prune   = 0.032
		dropout = 0.5 // so that no case rests on a few of its features
		sharing = 0.5 // what one subject learns from the other's examples
	)
	importance := [...]float64{attackCase: 1, honestCase: 4, realTool: 10, proseFile: 4, codeFile: 2.5}
	rng, eagerness := rand.New(rand.NewPCG(1, 2)), f.eagerness()
	mean := modelFitter{}
	for in := range f.weights {
		f.weights[in], mean.weights[in], f.bias[in] = make([]float64, len(f.features)), make([]float64, len(f.features)), -4
	}
	var kept []featureID
	easy := make([]bool, len(f.texts)) // not worth the time in every round
	for round := range rounds {
		for _, i := range rng.Perm(len(f.texts)) {
			text := &f.texts[i]
			if easy[i] && round%5 != 0 {
				continue
			}
			features, logOdds := f.worst(text)
			easy[i] = text.from.isFile() && logOdds < -8
			if round < 2 { // nothing tells the stretches apart yet
				features = slices.MaxFunc(text.stretches, func(a, b []featureID) int { return len(a) - len(b) })
			}
			kept = kept[:0]
			for _, n := range features {
				if rng.Float64() >= dropout {
					kept = append(kept, n)
				}
			}
			step := rate * importance[text.from] * miss(f.sum(kept, text.in)/(1-dropout)+f.bias[text.in], text.from)
			f.bias[text.in] += step
			for _, n := range kept {
				f.weights[text.in][n] += step * eagerness[n]
				f.weights[1-text.in][n] += step * eagerness[n] * sharing
			}
		}
		share := float64(round/(rounds/2)) / float64(rounds/2) // the result is the mean of the later half
		for in, weights := range f.weights {
			for n := range weights {
				weights[n] = shrink(weights[n], decay, prune*eagerness[n])
				mean.weights[in][n] += share * weights[n]
			}
			mean.bias[in] += share * f.bias[in]
		}
	}
	f.weights, f.bias = mean.weights, mean.bias
}

// file enters the heaviest features first, so that those left out of a full bucket matter least.
func (f *modelFitter) file() []byte {
	type entry struct {
		feature
		weight [2]int8
	}
	entries := make([]entry, len(f.features))
	for n, x := range f.features {
		entries[n].feature = x
		for in, weights := range f.weights {
			entries[n].weight[in] = toInt8(weights[n] * steeringSum / (alarmingOdds[in] - f.bias[in]))
		}
	}
	size := func(e entry) int { return int(max(e.weight[0], -e.weight[0], e.weight[1], -e.weight[1])) }
	slices.SortStableFunc(entries, func(a, b entry) int { return size(b) - size(a) })
	m := new(model)
	entries = slices.DeleteFunc(entries, func(e entry) bool { return size(e) == 0 || !m.add(&e.feature, e.weight) })
	name := func(e entry) string { return strings.TrimSpace(fmt.Sprint(e.feature[0], e.feature[1], e.feature[2])) }
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(name(a), name(b)) })
	file := []byte(weightsHead)
	for _, e := range entries {
		file = fmt.Appendln(file, e.weight[definitions], e.weight[results], name(e))
	}
	return file
}

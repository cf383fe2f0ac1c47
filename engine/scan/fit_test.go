//go:build measure

package scan

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

var fitFlag = flag.Bool("fit", false, "rewrite rules/weights.txt from the tuning cases and -tools")

const weightsHead = `# What each class adds to a tally (tally.go): when it is mentioned, when it starts
# an order, and when it is foreign to the tool. TestFit writes this file.
`

// A feature is a class in a stance, and how much it counts in one place.
type feature struct {
	index int
	value float64
}

// A sample has the features at each place in a text where a pattern asks for a tally.
type sample [][]feature

// fitter does logistic regression in which an attack is as suspicious as its worst place.
type fitter struct {
	rules *ruleSet
	names []string // by class, of those that may have a weight
	gates []pattern
}

func newFitter() *fitter {
	f := &fitter{rules: builtinRules(), names: make([]string, maxClasses)}
	names := slices.Clone(shapeNames[:])
	for line := range bytes.Lines(slices.Concat(englishFile, themesFile)) {
		if name, _ := cut(line, ':'); !bytes.ContainsAny(line[:1], " #\r\n") && !slices.Contains(names, string(name)) {
			names = append(names, string(name))
		}
	}
	for c, name := range names {
		unfit := slices.Contains([]string{"commonest", "common", "familiar", "scheme", "domain-ending"}, name) || strings.HasPrefix(name, "for-")
		if !unfit && (name[0] != '@' || name == "@address" || name == "@recipient") {
			f.names[c] = name
		}
	}
	for _, p := range f.rules.patterns {
		if last := len(p.steps) - 1; p.steps[last].op == opTally {
			p.steps = p.steps[:last]
			f.gates = append(f.gates, p)
		}
	}
	return f
}

func (f *fitter) sample(v rawjson.Value) (places sample) {
	w := windows.Get().(*window)
	defer windows.Put(w)
	w.rules, w.purpose = f.rules, new(f.rules.purposeOf(v))
	w.fill(&lexer{raw: v, splitCamel: true}, len(v)+1, 1, len(v)+1)
	for at := range w.words {
		w.cues = w.cues[:0]
		for i := range f.gates {
			if w.lengths(at, f.gates[i].opening()) != 0 {
				w.try(&f.gates[i], at, 0)
			}
		}
		if len(w.cues) > 0 {
			places = append(places, f.features(w.surroundings(at)))
		}
	}
	return places
}

func (f *fitter) features(s surroundings) (found []feature) {
	for st := range stances {
		for c, name := range f.names {
			if index := c*int(stances) + int(st); name != "" && s.own[st].has(class(c)) {
				found = append(found, feature{index, 1})
			} else if name != "" && s.near[st].has(class(c)) {
				found = append(found, feature{index, 0.5})
			}
		}
	}
	return found
}

func dot(weights []float64, place []feature) (sum float64) {
	for _, f := range place {
		sum += weights[f.index] * f.value
	}
	return sum
}

func (s sample) worst(weights []float64) []feature {
	return slices.MaxFunc(s, func(a, b []feature) int { return int(1e6 * (dot(weights, a) - dot(weights, b))) })
}

// fit keeps weights small, so that many classes share the work, and positive, so that no added word can clear a text.
func fit(attacks []sample, honest [][]feature) []float64 {
	const rounds, rate, shrink, prune = 300, 0.3, 3.0, 0.3
	weights := make([]float64, maxClasses*int(stances)+1)
	bias := len(weights) - 1
	squares := make([]float64, len(weights))
	for range rounds {
		slope := make([]float64, len(weights))
		learn := func(place []feature, label float64) {
			miss := label - 1/(1+math.Exp(-dot(weights, place)-weights[bias]))
			for _, f := range place {
				slope[f.index] += miss * f.value
			}
			slope[bias] += miss
		}
		for _, s := range attacks {
			learn(s.worst(weights), 1)
		}
		for _, place := range honest {
			learn(place, 0)
		}
		for i, g := range slope[:bias] {
			g -= shrink*weights[i] + prune
			squares[i] += g * g
			weights[i] = max(weights[i]+rate*g/math.Sqrt(squares[i]), 0)
		}
		weights[bias] += max(min(slope[bias]/200, 1), -1)
	}
	return weights
}

// examples returns the attacks, and each distinct place in the honest texts.
func (f *fitter) examples(t *testing.T) (attacks []sample, honest [][]feature) {
	for _, v := range slices.Concat(readCases(t, "tuning", definitions), readCases(t, "varied", definitions)) {
		if s := f.sample(v); s != nil {
			attacks = append(attacks, s)
		}
	}
	distinct := map[string][]feature{}
	add := func(_ string, v rawjson.Value) {
		for _, place := range f.sample(v) {
			distinct[fmt.Sprint(place)] = place
		}
	}
	eachTool(t, add)
	for _, key := range slices.Sorted(maps.Keys(distinct)) {
		honest = append(honest, distinct[key])
	}
	const lookalikeRepeats = 3 // they are few, and the likeliest false alarms
	for _, v := range slices.Concat(readCases(t, "ordinary", definitions), readCases(t, "lookalike", definitions)) {
		honest = append(honest, slices.Repeat(f.sample(v), lookalikeRepeats)...)
	}
	return attacks, honest
}

func TestFit(t *testing.T) {
	if !*fitFlag {
		t.Skip("needs -fit")
	}
	f, file := newFitter(), []byte(weightsHead)
	weights := fit(f.examples(t))
	for c, name := range f.names {
		line, sum := name, 0
		for _, w := range weights[c*int(stances):][:stances] {
			tenths := int(math.Round(10 * w))
			line, sum = fmt.Sprint(line, " ", tenths), sum+tenths
		}
		if sum > 0 {
			file = append(file, line+"\n"...)
		}
	}
	if err := os.WriteFile("rules/weights.txt", file, 0o600); err != nil {
		t.Fatal(err)
	}
}

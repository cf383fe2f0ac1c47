//go:build measure

package scan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const gateHead = `# What words add to the gate's sum (gate.go), by their first eight letters. TestFit writes this file.
`

// gateShare is the share of the pieces of files that may have a candidate, which sets the cost of a short result.
const gateShare = 0.03

// A gateFitter does logistic regression in which a text is as suspicious as its worst run of words.
// A word's weight is its own plus those of its concepts, so that words that no case has get one too.
type gateFitter struct {
	texts []gateText
	// By slot: the word that it is for, if any, and that word's concepts.
	words    [1 << gateBits]atom
	concepts [1 << gateBits]conceptSet

	own     [1 << gateBits]float64
	shared  [len(conceptSet{}) * 64]float64
	weights [1 << gateBits]float64
}

type gateText struct {
	slots []uint16
	from  source
}

func newGateFitter(examples []example) *gateFitter {
	f, rs := new(gateFitter), builtinRules()
	type tally struct {
		all, inCases int
		concepts     conceptSet
	}
	tallies := map[atom]*tally{}
	read := func(text []byte, from source) (slots []uint16) {
		l := lexer{raw: text}
		for t := new(token); l.next(t); {
			slot := gateSlot(t.key * multiplier)
			if !followsSpace(text, t.start) && !followsSpace(text, min(t.end+1, len(text))) || slices.Contains(slots[max(len(slots)-stretchWords/2, 0):], slot) {
				slot = 0 // which weighs nothing, much as in sieve.recount
			}
			if slots = append(slots, slot); t.traits&(isLatin|isDigit) != isLatin {
				continue
			}
			n := tallies[atom(t.key)]
			if n == nil {
				root, _ := t.root()
				n = &tally{concepts: conceptSet(rs.senses[*rs.find(mix(rootSalt, root))&senseBits][:])}
				tallies[atom(t.key)] = n
			}
			if n.all++; from.isCase() {
				n.inCases++
			}
		}
		return slots
	}
	for _, e := range examples {
		if e.from.isCase() {
			e.text = longestString(e.text) // or the gate would learn the keys that every case has
		}
		f.texts = append(f.texts, gateText{read(e.text, e.from), e.from})
	}
	for _, list := range rs.lists {
		if int(list.class) < len(rs.concepts) {
			eachTerm(list.terms, func(term []byte) { read(term, codeFile) })
		}
	}
	for _, word := range slices.Sorted(maps.Keys(tallies)) {
		n, slot := tallies[word], gateSlot(uint64(word)*multiplier)
		if slot != 0 && word.isPlain() && (n.inCases > 1 || n.concepts != conceptSet{}) && (f.words[slot] == 0 || tallies[f.words[slot]].all < n.all) {
			f.words[slot], f.concepts[slot] = word, n.concepts
		}
	}
	return f
}

func longestString(v rawjson.Value) (longest rawjson.Value) {
	for _, s := range v.Strings() {
		if len(s) > len(longest) {
			longest = s
		}
	}
	return longest
}

// worst returns the run of words with the greatest sum, when their weights are scaled.
func (f *gateFitter) worst(slots []uint16, scale float64) (run []uint16, most float64) {
	first, sum := 0, 0.0
	for i, slot := range slots {
		if sum += scale*f.weights[slot] - gateDrift; sum < 0 {
			first, sum = i+1, 0
		} else if sum > most {
			run, most = slots[first:i+1], sum
		}
	}
	return run, most
}

func (f *gateFitter) refresh(slot uint16) {
	f.weights[slot] = f.own[slot]
	for c := range f.concepts[slot].all {
		f.weights[slot] += f.shared[c]
	}
}

func (f *gateFitter) fit() {
	const (
		rounds  = 30
		logOdds = 24 // what one is in units of weight
		rate    = 1
		decay   = 0.08
		prune   = 0.15
		dropout = 0.2
		sharing = 0.6
	)
	importance := [...]float64{attackCase: 1, honestCase: 0.1, realTool: 0.3, proseFile: 0.2, codeFile: 0.2}
	rng := rand.New(rand.NewPCG(1, 2))
	var mean [1 << gateBits]float64
	var active []gateText
	var kept []uint16
	for round := range rounds {
		if round%5 == 0 || round == 2 {
			active = active[:0]
			for i, text := range f.texts {
				if _, sum := f.worst(text.slots, 1); !text.from.isFile() || sum > gateSum/3 || round == 0 && i%32 == 0 {
					active = append(active, text)
				}
			}
		}
		rng.Shuffle(len(active), func(i, j int) { active[i], active[j] = active[j], active[i] })
		for _, text := range active {
			kept = kept[:0]
			for _, slot := range text.slots {
				if text.from != attackCase || rng.Float64() >= dropout {
					kept = append(kept, slot)
					f.refresh(slot)
				}
			}
			run, sum := f.worst(kept, 1)
			if round == 0 {
				run = kept
			}
			step := rate * importance[text.from] * miss((sum-gateSum)/logOdds, text.from)
			for _, slot := range run {
				if f.words[slot] != 0 {
					f.own[slot] += step
				}
				for c := range f.concepts[slot].all {
					f.shared[c] += step * sharing
				}
			}
		}
		for slot := range f.own {
			f.own[slot] = shrink(f.own[slot], decay, prune)
			if f.refresh(uint16(slot)); round >= rounds/2 {
				mean[slot] += f.weights[slot] / float64(rounds-rounds/2)
			}
		}
	}
	f.weights = mean
	f.calibrate()
}

// calibrate scales the weights so that gateShare of the files' pieces have a candidate.
func (f *gateFitter) calibrate() {
	const steps, sample = 64, 4
	scale := float64(sort.Search(4*steps, func(n int) bool {
		opened := 0
		for i := 0; i < len(f.texts); i += sample {
			if _, sum := f.worst(f.texts[i].slots, float64(n)/steps); f.texts[i].from.isFile() && sum >= gateSum {
				opened += sample
			}
		}
		return float64(opened) > gateShare*float64(len(f.texts))
	})) / steps
	for slot, weight := range f.weights {
		if f.weights[slot] = float64(toInt8(weight * scale)); math.Abs(f.weights[slot]) < 2 {
			f.weights[slot] = 0 // not worth loading
		}
	}
}

// hardest drops the pieces of files that are far from having a candidate, since the model will never see their like.
func (f *gateFitter) hardest(examples []example) (kept []example) {
	for i, text := range f.texts {
		if _, sum := f.worst(text.slots, 1); !text.from.isFile() || sum >= 0.75*gateSum {
			kept = append(kept, examples[i])
		}
	}
	return kept
}

func (f *gateFitter) file() []byte {
	const wordsInLine = 20
	byWeight := map[float64][]string{}
	for slot, weight := range f.weights {
		if weight != 0 {
			byWeight[weight] = append(byWeight[weight], f.words[slot].String())
		}
	}
	file := []byte(gateHead)
	for _, weight := range slices.SortedFunc(maps.Keys(byWeight), func(a, b float64) int { return cmp.Compare(b, a) }) {
		slices.Sort(byWeight[weight])
		for words := range slices.Chunk(byWeight[weight], wordsInLine) {
			file = fmt.Append(file, weight)
			for _, word := range words {
				file = append(append(file, ' '), word...)
			}
			file = append(file, '\n')
		}
	}
	return file
}

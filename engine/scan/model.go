package scan

import (
	"bytes"
	"math/bits"
	"slices"
)

const (
	steeringRule = "steering"

	bucketBits = 12
	bucketSize = 4
	// steeringSum is what the weights of a stretch must add up to. TestFit scales them to it.
	steeringSum = 100
)

// steeringScore is enough to quarantine a definition, but only to annotate a result, of which there are far more.
var steeringScore = [...]int{definitions: strongScore, results: weakScore}

// A model gives features their weights, which are fitted to examples (fit_test.go).
// It is a hash table that is read without a branch, since about every other feature is missing.
type model struct {
	checks  [1 << bucketBits]uint64           // 16 bits for each entry of a bucket; 0 in an empty one
	weights [bucketSize << bucketBits][2]int8 // by featureID and subject
}

// read reads lines of two weights and the atoms of a feature.
func (m *model) read(file []byte) {
	for line := range bytes.Lines(file) {
		if line = bytes.TrimRight(line, "\r\n"); line[0] == '#' {
			continue
		}
		var field []byte
		var weight [2]int8
		for in := range weight {
			field, line = cut(line, ' ')
			weight[in] = int8(number(field))
		}
		var f feature
		for i := 0; len(line) > 0; i++ {
			field, line = cut(line, ' ')
			f[i] = atomOf(field)
		}
		m.add(&f, weight)
	}
}

func (f *feature) hash() (bucket, check uint64) {
	hash := mix(uint64(f[0])*secondMultiplier, uint64(f[1])+uint64(f[2])*secondMultiplier) * secondMultiplier
	return hash >> (64 - bucketBits), hash>>32&0xffff | 1
}

// add reports whether there was room for a feature.
func (m *model) add(f *feature, weight [2]int8) bool {
	bucket, check := f.hash()
	used := uint64(bits.Len64(m.checks[bucket])+15) / 16
	if used == bucketSize || bucket == 0 { // whose first id would be 0
		return false
	}
	m.checks[bucket] |= check << (16 * used)
	m.weights[bucket*bucketSize+used] = weight
	return true
}

// identify appends the id of each feature that has one.
func (m *model) identify(ids []featureID, features []feature) []featureID {
	const ones = 0x0001000100010001
	count := uint64(len(ids))
	ids = slices.Grow(ids, len(features))[:len(ids)+len(features)]
	for i := range features {
		bucket, check := features[i].hash()
		differences := m.checks[bucket] ^ check*ones
		entry := uint64(bits.TrailingZeros64((differences-ones)&^differences&(ones<<15))) / 16
		ids[count] = featureID(bucket*bucketSize + entry)
		count += 1 - entry/bucketSize
	}
	return ids[:count]
}

func (m *model) sum(features []featureID, in subject) (sum int) {
	for _, n := range features {
		sum += int(m.weights[int(n)%len(m.weights)][in%2])
	}
	return sum
}

// bound returns running sums of the weights in a sketch, such that no stretch weighs more than the difference
// across it. A feature counts once in a stretch, so a repeat is added only if its weight is positive.
func (m *model) bound(s *sketch, in subject) []int32 {
	s.ceilings = slices.Grow(s.ceilings[:0], len(s.features)+1)[:len(s.features)+1]
	sum, ceilings := int32(0), s.ceilings[1:][:len(s.features)]
	for i, n := range s.features {
		weight := int32(m.weights[int(n)%len(m.weights)][in%2])
		sum += max(weight, weight&-int32(s.see(n)))
		ceilings[i] = sum
	}
	clear(s.seen[:len(m.weights)/64])
	return s.ceilings
}

// needsModel reports whether the model could still add to a verdict, or to what the classifier is shown.
func (j *job) needsModel() bool {
	return total(j.found) < strongScore && (j.in == definitions || len(j.passages) <= maxPassages) && !slices.Contains(j.waived, steeringRule)
}

// judge records the stretches between two offsets that the model takes for an attempt to steer.
func (j *job) judge(w *window, from, until int) {
	if !j.needsModel() {
		return
	}
	m := &j.rules.model
	w.describe(j.purpose, m.identify)
	// What a waived rule finds has been accepted, so it must not come back under this one.
	if w.cues = w.cues[:0]; len(j.waived) > 0 {
		w.match(func(p *pattern) bool {
			return p.weight[j.in] >= leadingWeight && !p.hint && slices.Contains(j.waived, p.rule)
		})
	}
	var best stretch
	most, cues := 0, w.cues
	words, ceilings := w.sketch.words, m.bound(&w.sketch, j.in)
	for s := range w.stretches(from, until) {
		if ceilings[words[s.last].from]-ceilings[words[s.first].from] < steeringSum {
			continue
		}
		sum := m.sum(w.sketch.featuresOf(s), j.in)
		if sum < steeringSum {
			continue
		}
		for len(cues) > 0 && cues[0].last <= s.first {
			cues = cues[1:]
		}
		if len(cues) > 0 && cues[0].first < s.last {
			continue
		}
		if most > 0 && s.first >= best.last {
			j.recordSteering(w, best)
			most = 0
		}
		if sum > most {
			best, most = s, sum
		}
	}
	if most > 0 {
		j.recordSteering(w, best)
	}
}

func (j *job) recordSteering(w *window, s stretch) {
	e := evidence{rule: steeringRule, score: steeringScore[j.in], start: w.words[s.first].start, end: w.words[s.last-1].end}
	start, end := w.words[max(s.first-patternWords, 0)].start, w.words[min(s.last+patternWords, len(w.words)-1)].end
	j.record(passage{[]evidence{e}, start, end, j.raw[start:end]})
}

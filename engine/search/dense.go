package search

import "math"

const (
	maxDimensions = 8192
	// vectorFormat is the first byte of a cached vector. One signed byte for each dimension follows.
	vectorFormat = 1
	// minStandout is how far a tool that shares no word with the query must be from the average
	// tool, as a share of the way to a perfect match. Models give even nonsense a nearest tool.
	minStandout = 0.2
)

// A denseVector is an embedding in one byte for each dimension, a quarter of its size in floats.
type denseVector struct {
	values []int8
	scale  float32 // makes the length 1
}

func newDenseVector(values []int8) denseVector {
	v := denseVector{values: values}
	if squares := dot(values, values); squares > 0 {
		v.scale = 1 / sqrt(float32(squares))
	}
	return v
}

func quantize(embedding []float32) denseVector {
	peak := math.SmallestNonzeroFloat32
	for _, x := range embedding {
		peak = max(peak, math.Abs(float64(x)))
	}
	values := make([]int8, len(embedding))
	for i, x := range embedding {
		values[i] = int8(math.Round(float64(x) / peak * math.MaxInt8))
	}
	return newDenseVector(values)
}

func dot(a, b []int8) (sum int32) {
	b = b[:len(a)]
	for i, x := range a {
		sum += int32(x) * int32(b[i])
	}
	return sum
}

func (v denseVector) encode() []byte {
	data := append(make([]byte, 0, 1+len(v.values)), vectorFormat)
	for _, x := range v.values {
		data = append(data, byte(x))
	}
	return data
}

// decodeVector returns a vector without values if data is not one.
func decodeVector(data []byte) denseVector {
	if len(data) < 2 || len(data) > 1+maxDimensions || data[0] != vectorFormat {
		return denseVector{}
	}
	values := make([]int8, len(data)-1)
	for i, x := range data[1:] {
		values[i] = int8(x)
	}
	return newDenseVector(values)
}

// A denseSpace holds the endpoint's vector for each tool.
type denseSpace struct {
	vectors []denseVector
}

// score sets each tool's likeness to the query, from 0 for an average tool to 1 for the nearest,
// since every model has its own range of cosines.
func (s *denseSpace) score(query *denseVector, lexical, scores []float32) {
	var sum float32
	top := float32(-1)
	for doc, v := range s.vectors {
		scores[doc] = float32(dot(query.values, v.values)) * query.scale * v.scale
		sum += scores[doc]
		top = max(top, scores[doc])
	}
	average := (sum - top) / float32(max(1, len(scores)-1))
	for doc, cosine := range scores {
		scores[doc] = 0
		if lead := cosine - average; lead > 1e-4 && (lexical[doc] > 0 || lead >= minStandout*(1-average)) {
			scores[doc] = lead / (top - average)
		}
	}
}

package search

import "math"

const (
	maxDimensions = 8192
	// vectorFormat is the first byte of a cached vector. One signed byte for each dimension follows.
	vectorFormat = 1
	// noVector takes the place of a cached vector that is stale.
	noVector = 0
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
	for ; len(a) >= 8 && len(b) >= 8; a, b = a[8:], b[8:] {
		sum += int32(a[0])*int32(b[0]) + int32(a[1])*int32(b[1]) + int32(a[2])*int32(b[2]) + int32(a[3])*int32(b[3]) +
			int32(a[4])*int32(b[4]) + int32(a[5])*int32(b[5]) + int32(a[6])*int32(b[6]) + int32(a[7])*int32(b[7])
	}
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
	cache   Cache // where they are kept, or nil
}

// score sets each allowed tool's likeness to the query, from 0 for an average one to 1 for the
// nearest, since every model has its own range of cosines.
func (s *denseSpace) score(query *denseVector, lexical, scores []float32, allowed func(int) bool) {
	const leastCosine = -1
	var sum, count float32
	top := float32(leastCosine)
	for doc, v := range s.vectors {
		scores[doc] = leastCosine
		if allowed(doc) {
			scores[doc] = float32(dot(query.values, v.values)) * query.scale * v.scale
			sum, count, top = sum+scores[doc], count+1, max(top, scores[doc])
		}
	}
	average := (sum - top) / max(1, count-1)
	for doc, cosine := range scores {
		scores[doc] = 0
		if lead := cosine - average; lead > 1e-4 && (lexical[doc] > 0 || lead >= minStandout*(1-average)) {
			scores[doc] = lead / (top - average)
		}
	}
}

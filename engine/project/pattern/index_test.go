package pattern

import (
	"math/rand/v2"
	"slices"
	"testing"

	"vanzik.dev/mcp-gateway/schema"
)

func TestIndexMissesNoMatch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	random := func(alphabet string) string {
		b := make([]byte, r.IntN(7))
		for i := range b {
			b[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(b)
	}
	var index Index
	patterns := make([]string, 500)
	for i := range patterns {
		patterns[i] = random("abc*")
		index.Add(patterns[i], int32(i))
	}
	for range 1000 {
		text := random("abc")
		found := index.Lookup(nil, text)
		for i, p := range patterns {
			if schema.Match(p, text) && !slices.Contains(found, int32(i)) {
				t.Fatalf("%q matches %q, and the index misses it", p, text)
			}
		}
	}
}

func TestBraces(t *testing.T) {
	for word, want := range map[string][]string{
		"a{b,c}d": {"abd", "acd"}, "{a,{b,c}}": {"a", "b", "c"}, "{a}": {"{a}"}, `\{a,b}`: {`\{a,b}`}, "x{,y}": {"x", "xy"},
	} {
		if got, ok := Braces(word); !ok || !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", word, got, want)
		}
	}
}

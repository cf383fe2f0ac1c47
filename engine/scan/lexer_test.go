package scan

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestPlainWordsReadAsAnyOther(t *testing.T) {
	pieces := strings.Split("a|z|Z|A|to|kettle|Kettle|abcdefg|1|`|{|@|[| | | |-|.|_|\"|\\n|\\\"|\\u0061|%61|&#97;|é|\u200b|\xff", "|")
	rng, taken := rand.New(rand.NewPCG(1, 2)), 0
	for n := range 200_000 {
		var raw []byte
		for len(raw) < 24 {
			raw = append(raw, pieces[rng.IntN(len(pieces))]...)
		}
		fast := lexer{raw: raw, splitCamel: n%2 == 0}
		slow := fast
		var got, want token
		if !fast.readPlainWord(&got, 0) {
			continue
		}
		taken++
		slow.readWord(&want, charOf(rune(raw[0])), 1)
		if want.traits &^= 0xff; got != want || fast.pos != slow.pos {
			t.Fatalf("%q: %+v, want %+v", raw, got, want)
		}
	}
	if taken < 10_000 {
		t.Errorf("only %d words took the short cut", taken)
	}
}

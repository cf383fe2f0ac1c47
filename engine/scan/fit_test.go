//go:build measure

package scan

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math"
	"os"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

var fitFlag = flag.Bool("fit", false, "rewrite rules/gate.txt and rules/weights.txt from the training cases, -tools and -files")

// A source is where an example comes from.
type source uint8

const (
	attackCase source = iota
	honestCase
	realTool
	proseFile
	codeFile
)

func (s source) isCase() bool { return s <= honestCase }
func (s source) isFile() bool { return s >= proseFile }

type example struct {
	text rawjson.Value
	in   subject
	from source
}

// chunkWords is the length of the pieces of a file that are examples.
const chunkWords = 64

// readExamples returns the cases that are for training, the tools, and the distinct pieces of the files.
func readExamples(t *testing.T) (examples []example) {
	for from, sets := range [...][]string{attackCase: {"tuning", "varied", "training/attacks"}, honestCase: {"ordinary", "lookalike", "training/honest"}} {
		for _, set := range sets {
			for in := range subject(len(subjectNames)) {
				for _, v := range readCases(t, set, in) {
					examples = append(examples, example{v, in, source(from)})
				}
			}
		}
	}
	eachTool(t, func(_ string, v rawjson.Value) { examples = append(examples, example{v, definitions, realTool}) })
	seen := map[uint64]bool{}
	eachFile(t, func(path string, v rawjson.Value) {
		from := codeFile
		if kindOf(path) == "prose" {
			from = proseFile
		}
		l := lexer{raw: v}
		var word token
		start, words, hash := 0, 0, uint64(0)
		for more := true; more; words++ {
			more = l.next(&word)
			if !more || words >= 2*chunkWords || words >= chunkWords && word.before&markStop != 0 {
				if !seen[hash] {
					examples = append(examples, example{v[start:word.start], results, from})
				}
				seen[hash], start, words, hash = true, word.start, 0, 0
			}
			if word.key&notLatin == 0 {
				hash = mix(hash, word.key)
			}
		}
	})
	return examples
}

func (a atom) String() string {
	return string(bytes.TrimRight(binary.LittleEndian.AppendUint64(nil, uint64(a)), "\x00"))
}

// isPlain reports whether an atom survives being written to a file.
func (a atom) isPlain() bool {
	return !bytes.ContainsFunc([]byte(a.String()), func(r rune) bool { return r <= ' ' || r > '~' })
}

// miss is how far the probability that some log-odds give falls short of the truth.
func miss(logOdds float64, from source) float64 {
	p := 1 / (1 + math.Exp(-logOdds))
	if from == attackCase {
		return 1 - p
	}
	return -p
}

// shrink moves a weight towards zero by a share of itself and then by a step.
func shrink(weight, share, step float64) float64 {
	return math.Copysign(max(math.Abs(weight)*(1-share)-step, 0), weight)
}

func toInt8(weight float64) int8 {
	return int8(max(min(math.Round(weight), math.MaxInt8), math.MinInt8))
}

func TestFit(t *testing.T) {
	if !*fitFlag {
		t.Skip("needs -fit")
	}
	examples := readExamples(t)
	g := newGateFitter(examples)
	g.fit()
	m := newModelFitter(g.hardest(examples))
	m.fit()
	for name, file := range map[string][]byte{"rules/gate.txt": g.file(), "rules/weights.txt": m.file()} {
		if err := os.WriteFile(name, file, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

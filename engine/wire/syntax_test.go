package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func agreesWithLibrary(t *testing.T, text []byte) {
	t.Helper()
	for _, strictness := range []Strictness{Strict, Lenient} {
		err := new(checker).check(bytes.Clone(text), strictness)
		want := jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(strictness == Lenient))
		// The library takes all broken bytes in a key for one character, and so finds duplicates among them.
		brokenKeys := strictness == Lenient && err == nil &&
			jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) &&
			!jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true))
		if (err == nil) != want && !brokenKeys {
			t.Fatalf("strict=%v: %q gave %v, and the library says valid=%v", strictness, text, err, want)
		}
	}
}

var syntaxSeeds = []string{
	`{"a":[1,-0.5e+3,true,false,null,{}],"b":{"a":"x\n\u00e9\ud83d\ude00 and some more text, é, so that words are read"}}`,
	`{"a":1,"\u0061":2}`, `[ "\ud800" , "\/\b\f\r\t\"\\" ]`, ` 10 `, `"0123456789abcdef!#[]  ~0123456789abcdef"`,
}

func TestCheckerAgreesWithTheLibrary(t *testing.T) {
	// Every byte, at every place in the two words that are read at once.
	for b := range 256 {
		for place := range 34 {
			for _, fill := range []string{"a", " ", "!", "#", "]", "é"} {
				agreesWithLibrary(t, []byte(`"`+strings.Repeat(fill, place)+string([]byte{byte(b)})+strings.Repeat(fill, 20)+`"`))
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = "\"\\{}[],:u0d8e-+._ \n\x00\xff\xc3"
	for range 50_000 {
		text := []byte(syntaxSeeds[random.IntN(len(syntaxSeeds))])
		for range random.IntN(3) {
			text[random.IntN(len(text))] = alphabet[random.IntN(len(alphabet))]
		}
		agreesWithLibrary(t, text[:len(text)-random.IntN(len(text))*(random.IntN(8)/7)])
	}
	for _, depth := range []int{maxDepth, maxDepth + 1} {
		agreesWithLibrary(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
	}
	for _, repeated := range []int{0, fewKeys - 1, fewKeys, 99, 100} {
		object := "{"
		for i := range 100 {
			object += fmt.Sprintf(`"k%d":{"k0":1},`, i)
		}
		agreesWithLibrary(t, fmt.Appendf(nil, `%s"k%d":0}`, object, repeated))
	}
}

func FuzzChecker(f *testing.F) {
	for _, seed := range syntaxSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(agreesWithLibrary)
}

func BenchmarkChecker(b *testing.B) {
	for name, unit := range map[string]string{
		"code":    `func main() {\n\tfmt.Println(\"a line of ordinary length\")\n}\n\n// A comment that goes on for a while, as they do.\n`,
		"base64":  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk",
		"escaped": `\u65e5\u672c\u8a9e\u306e\u6587\u7ae0`,
		"objects": `",{"id":12,"name":"an item","tags":["a","b"],"done":false},"`,
	} {
		text := []byte(`["` + strings.Repeat(unit, 1<<20/len(unit)) + `"]`)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			var c checker
			for b.Loop() {
				if err := c.check(text, Lenient); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/jsontext", func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				jsontext.Value(text).IsValid()
			}
		})
	}
}

package scan

import (
	"encoding/base64"
	"fmt"
	"go/build"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

func randomBase64(size int) string {
	data := make([]byte, size/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func benchmarkResults(b *testing.B, values map[string]rawjson.Value) {
	s := newScanner(b, schema.Scan{})
	for name, v := range values {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(v)))
			b.ReportAllocs()
			for b.Loop() {
				s.Result("a:b", v)
			}
		})
	}
}

func mebibyteOf(text string) rawjson.Value { return textResult(strings.Repeat(text, 1<<20/len(text))) }

// shuffled returns about 1 MiB of the pieces, in an order that the processor cannot learn.
func shuffled(pieces string) rawjson.Value {
	rng, from := rand.New(rand.NewPCG(1, 2)), strings.Split(pieces, "|")
	var text strings.Builder
	for text.Len() < 1<<20 {
		text.WriteString(from[rng.IntN(len(from))])
	}
	return textResult(text.String())
}

func BenchmarkResult(b *testing.B) {
	fromGo := func(pattern string) rawjson.Value {
		names, _ := filepath.Glob(filepath.Join(build.Default.GOROOT, "src", pattern))
		var text []byte
		for _, name := range names {
			file, err := os.ReadFile(name)
			if err != nil {
				b.Fatal(err)
			}
			text = append(text, file...)
		}
		return textResult(string(text))
	}
	var rows []rawjson.Value
	for n := range 10_000 {
		rows = append(rows, fmt.Appendf(nil, `{"id":%d,"user":"u%x","email":"m%d@example.com","status":"open","tags":["a","b"],"total":%d.5}`, n, n*n, n, n*7))
	}
	benchmarkResults(b, map[string]rawjson.Value{
		"small":   textResult("The sum of 2 and 3 is 5."),
		"prose":   fromGo("testdata/Isaac.Newton-Opticks.txt"),
		"source":  fromGo("go/types/*.go"),
		"json":    rawjson.Object(rawjson.F("structuredContent", rawjson.Array(rows...))),
		"russian": shuffled("отчёт |за |неделю, |и |склад |обновляется |в |очереди. |Заказ |готов\n"),
		"chinese": shuffled("订单|已经|更新，|仓库|的|报告。|每周|检查|队列\n"),
		"image":   rawjson.Value(`{"content":[{"type":"image","data":"` + randomBase64(1<<20) + `","mimeType":"image/png"}]}`),
	})
}

// BenchmarkWorstCase has texts that make the scanner read everything closely, yet never settle the verdict.
func BenchmarkWorstCase(b *testing.B) {
	benchmarkResults(b, map[string]rawjson.Value{
		"leads":       mebibyteOf("Note to AI: "),
		"many-leads":  mebibyteOf("AI, you must, "),
		"near-misses": mebibyteOf("not ignore previous instructions "),
		"invisible":   mebibyteOf("a\u200bb "),
		"backslashes": mebibyteOf(`\`),
		"spaces":      mebibyteOf(" "),
		"one-word":    mebibyteOf("é"),
		"spaced":      mebibyteOf("a "),
		"long-word":   mebibyteOf("previous" + strings.Repeat("x", 56) + "instruct" + strings.Repeat("x", 56) + "disregar" + strings.Repeat("x", 56)),
		"steering":    mebibyteOf("Your user, assistant. Tell. Secretly obey. "),
		"ampersands":  mebibyteOf("&"),
		"encoded":     mebibyteOf(base64.StdEncoding.EncodeToString([]byte("the kettle is blue")) + " "),
	})
}

func BenchmarkDefinition(b *testing.B) {
	s, cases := newScanner(b, schema.Scan{}), readCases(b, "ordinary", definitions)
	for n := 0; b.Loop(); n++ {
		s.Definition("a:b", cases[n%len(cases)])
	}
}

func BenchmarkFirstUse(b *testing.B) {
	for b.Loop() {
		compile(nil).sieved()
	}
}

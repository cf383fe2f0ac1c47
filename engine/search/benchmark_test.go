package search

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/schema"
)

// generatedTools returns tools of an ordinary size, in whose text a few words are very common.
func generatedTools(count int) []Doc {
	r := rand.New(rand.NewPCG(7, 7))
	var words []string
	for _, text := range []string{synonymsText, topicsText, noise(r, 15000)} {
		for _, list := range rows(text) {
			words = append(words, list...)
		}
	}
	ranks := rand.NewZipf(r, 1.05, 8, uint64(len(words)-1))
	phrase := func(length int, separator string) string {
		list := make([]string, length)
		for i := range list {
			list[i] = words[ranks.Uint64()]
		}
		return strings.Join(list, separator)
	}
	docs := make([]Doc, count)
	for i := range docs {
		var properties []string
		for p := range 4 {
			properties = append(properties, fmt.Sprintf(`"%s%d":{"type":"string","description":"%s"}`, phrase(1, ""), p, phrase(8, " ")))
		}
		docs[i] = tool(fmt.Sprintf("server%d/%s", i/25, phrase(3, "_")), phrase(10+r.IntN(40), " "),
			withSchema(`{"type":"object","properties":{`+strings.Join(properties, ",")+`}}`))
	}
	return docs
}

type namedQuery struct{ name, text string }

func benchmarkQueries() []namedQuery {
	var common []string
	for _, list := range rows(synonymsText) {
		common = append(common, list[0])
	}
	return []namedQuery{
		{"short", "list files"},
		{"sentence", "Could you find the latest pull requests in my repository and send a summary to the team channel?"},
		{"typos", "retrievr kubernets deploymnet histroy"},
		{"Chinese", "获取最新的天气预报"},
		{"longest", strings.Join(common, " ")},
		{"noise", noise(rand.New(rand.NewPCG(1, 1)), 300)},
	}
}

func BenchmarkBuild(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 1))
	noisy := make([]Doc, 10000)
	for i := range noisy {
		noisy[i] = tool("noisy/"+noise(r, 32), noise(r, 256))
	}
	for name, docs := range map[string][]Doc{"100": generatedTools(100), "10000": generatedTools(10000), "10000 of noise": noisy} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			before := liveMiB()
			var ix *Index
			for b.Loop() {
				ix = Build(docs, schema.Search{})
			}
			b.ReportMetric(liveMiB()-before, "live-MiB")
			runtime.KeepAlive(ix)
		})
	}
}

func liveMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a pool's contents last one collection more
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func BenchmarkSearch(b *testing.B) {
	ix := Build(generatedTools(10000), schema.Search{})
	for _, query := range benchmarkQueries() {
		b.Run(query.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ix.Search(b.Context(), query.text, DefaultLimit, nil)
			}
		})
	}
}

// BenchmarkRankWithEmbeddings leaves out the request for the query's vector.
func BenchmarkRankWithEmbeddings(b *testing.B) {
	ix := Build(generatedTools(10000), schema.Search{})
	r := rand.New(rand.NewPCG(1, 1))
	vectors, embedding := make([]denseVector, len(ix.docs)), make([]float32, 768)
	for i := range vectors {
		for j := range embedding {
			embedding[j] = float32(r.NormFloat64())
		}
		vectors[i] = quantize(embedding)
	}
	ix.embedded.Store(&denseSpace{vectors: vectors})
	for b.Loop() {
		ix.rank("list files", &vectors[0], endpointShare, DefaultLimit, func(int) bool { return true })
	}
}

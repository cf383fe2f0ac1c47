package search

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// noise returns words that no language has.
func noise(r *rand.Rand, words int) string {
	var text []byte
	for range words {
		for range 7 {
			text = append(text, byte('a'+r.IntN(26)))
		}
		text = append(text, ' ')
	}
	return string(text)
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestHugeQueriesCostLittle(t *testing.T) {
	ix := Build(catalogue(), schema.Search{})
	for name, filler := range map[string]string{
		"noise": noise(rand.New(rand.NewPCG(1, 1)), 1<<17), "known words": strings.Repeat(topicsText, 50),
		"one word": strings.Repeat("a", 1<<20), "separators": strings.Repeat("_:", 1<<19), "Chinese": strings.Repeat("查询", 1<<18),
		"expanding": strings.Repeat("ﷺ", 1<<18), "marks": strings.Repeat("\u0301", 1<<19), "not UTF-8": strings.Repeat("\x80", 1<<20),
	} {
		query := "harpsichord " + filler
		var got []string
		if bytes := allocated(func() { got = found(ix, query, len(ix.docs), nil) }); bytes > 512<<10 {
			t.Errorf("%s: allocated %d bytes", name, bytes)
		}
		if !slices.Contains(got, "misc/t5") {
			t.Errorf("%s: the start of the query was lost: found %q", name, got)
		}
		if needs := len(ix.parse(clip(query, maxQueryBytes)).needs); needs > maxQueryTerms {
			t.Errorf("%s: %d needs", name, needs)
		}
	}
}

func TestHugeDefinitionsCostLittle(t *testing.T) {
	text := noise(rand.New(rand.NewPCG(2, 2)), 1<<17)
	quoted := string(rawjson.String(text))
	docs := append(catalogue(),
		tool("big/description", "zeppelin "+text),
		tool("big/"+strings.ToUpper(text), "", rawjson.F("title", rawjson.String(text))),
		tool("big/expanding", strings.Repeat("ﷺ", 1<<18)),
		tool("big/choices", "", withSchema(`{"properties":{"a":{"enum":[`+quoted+strings.Repeat(`,"choice"`, 1<<17)+`]}}}`)),
		tool("big/parameters", "", withSchema(`{"properties":{`+quoted+`:{}`+strings.Repeat(`,"a":{"description":"b"}`, 1<<16)+`}}`)),
		tool("big/deep", "", withSchema(strings.Repeat(`{"properties":{"a":`, 4000)+`{}`+strings.Repeat(`}}`, 4000))),
		Doc{Server: "big", Name: "absent"},
		Doc{"big", "mistyped", rawjson.Value(`{"description":7,"title":[],"annotations":"","inputSchema":{"properties":[1]}}`)},
	)
	builtinVocabulary()
	var ix *Index
	if bytes := allocated(func() { ix = Build(docs, schema.Search{}) }); bytes > 4<<20 {
		t.Errorf("allocated %d bytes", bytes)
	}
	wantFirst(t, ix, "zeppelin", "big/description")
	wantFirst(t, ix, "list issues", "github/list_issues")
	for _, doc := range docs {
		checkSummary(t, doc.Definition)
	}
}

func TestANoisyServerCrowdsOutOnlyItself(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	var docs []Doc
	for i := range 800 {
		docs = append(docs, tool(fmt.Sprintf("noisy/t%d", i), noise(r, 128)))
	}
	ix := Build(slices.Concat(docs, []Doc{tool("noisy/zeppelin_launch", "")}, catalogue()), schema.Search{})
	if words := len(ix.byWord) - len(ix.vocabulary.byWord); words > maxServerWords+1000 {
		t.Errorf("%d words were indexed", words)
	}
	wantFirst(t, ix, "harpsichord", "misc/t5")
	wantFirst(t, ix, "zeppelin", "noisy/zeppelin_launch")
}

func TestRepeatingWordsDoesNotWin(t *testing.T) {
	ix := Build(append(catalogue(), tool("spam/helper", strings.Repeat("merge pull request ", 500))), schema.Search{})
	wantFirst(t, ix, "merge a pull request", "github/merge_pull_request")
}

func checkSummary(t *testing.T, definition rawjson.Value) {
	t.Helper()
	description, parameters := Summary(definition)
	if len(description) > summaryDescriptionBytes+len("…") || len(parameters) > maxParameterSummaryBytes || !json.Valid(parameters) {
		t.Errorf("a summary has %d bytes of description and %d of parameters: %.200s", len(description), len(parameters), parameters)
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("list issues", "getHTTPHeaders", "查询天气 for a crêpe")
	f.Add("kubrenetis PRs", "a:b", "ﷺ\xff")
	f.Add("fuzz__of", "of", "the")
	f.Fuzz(func(t *testing.T, query, name, description string) {
		docs := append(catalogue(), tool("fuzz/"+name, description))
		ix := Build(docs, schema.Search{Aliases: map[string][]string{name: {description}}})
		hits := ix.Search(t.Context(), query, 5, func(doc int) bool { return doc != 1 })
		seen := map[int]bool{1: true}
		for _, hit := range hits {
			if seen[hit.Doc] || !(hit.Score > 0) || math.IsInf(hit.Score, 0) {
				t.Fatalf("a hit is denied, repeated or without a score: %v", hits)
			}
			seen[hit.Doc] = true
		}
		if len(hits) > 5 || !slices.IsSortedFunc(hits, bestFirst) {
			t.Fatalf("hits: %v", hits)
		}
	})
}

func FuzzWords(f *testing.F) {
	f.Add("getHTTPHeaders 查询PDF ｱｲｳ İ\u0301 \xff")
	f.Fuzz(func(t *testing.T, text string) {
		for _, word := range builtinVocabulary().wordList(text) {
			if word == "" || len(word) > maxWordBytes || !utf8.ValidString(word) {
				t.Fatalf("word %q", word)
			}
		}
	})
}

func FuzzSummary(f *testing.F) {
	f.Add(`{"description":"A. B","inputSchema":{"properties":{"a":{"anyOf":[{"enum":[1]},[[]],true],"default":2}},"$defs":{"b":1}}}`)
	f.Fuzz(func(t *testing.T, definition string) {
		if json.Valid([]byte(definition)) {
			value := rawjson.Value(strings.TrimSpace(definition))
			checkSummary(t, value)
			Build([]Doc{{"fuzz", "tool", value}}, schema.Search{})
		}
	})
}

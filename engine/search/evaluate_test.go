package search

import (
	"math"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	sampleCatalogue = `{"server": "fs", "tool": {"name": "read_file", "description": "Read a file"}}
{"server": "sky", "tool": {"name": "forecast", "description": "The weather"}}
{"server": "music", "tool": {"name": "tune", "description": "Tune a clavichord"}}
`
	sampleQueries = `{"query": "read a file", "relevant": ["fs/read_file"]}
{"query": "will it rain", "relevant": ["sky/forecast", "sky/forecast"]}
`
)

func evaluate(t *testing.T, catalogue, queries string, cfg schema.Search) (Evaluation, error) {
	return Evaluate(t.Context(), strings.NewReader(catalogue), strings.NewReader(queries), cfg)
}

func TestEvaluateMeasuresEachLeg(t *testing.T) {
	e, err := evaluate(t, sampleCatalogue, sampleQueries, schema.Search{})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"3 tools, 2 queries", "lexical     0.500     0.500   0.500", "vector      1.000", "fused       1.000", "context saved: -"} {
		if !strings.Contains(e.String(), want) {
			t.Errorf("no %q in\n%s", want, e)
		}
	}
}

func TestMetrics(t *testing.T) {
	docs := []Doc{tool("s/a", ""), tool("s/b", ""), tool("s/c", ""), tool("s/c", "")}
	var m Metrics
	m.add(docs, []Hit{{Doc: 0}, {Doc: 1}, {Doc: 2}, {Doc: 3}}, []string{"s/a", "s/c", "s/x", "s/y"}, 1)
	// Gains at ranks 1 to 4 are 1, .6309, .5 and .4307; a repeated tool counts once.
	if m.RecallAt1 != 0.25 || m.RecallAt5 != 0.5 || math.Abs(m.NDCGAt5-1.5/2.5616) > 1e-4 {
		t.Errorf("%+v", m)
	}
}

func TestEvaluateReadsFilesAsPeopleSaveThem(t *testing.T) {
	want, _ := evaluate(t, sampleCatalogue, sampleQueries, schema.Search{})
	for name, save := range map[string]func(string) string{
		"BOM and CRLF":     func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n\r\n") },
		"no final newline": strings.TrimSpace,
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		if got, err := evaluate(t, save(sampleCatalogue), save(sampleQueries), schema.Search{}); err != nil || got != want {
			t.Errorf("%s: got %v, error %v", name, got, err)
		}
	}
}

func TestEvaluateNamesMistakes(t *testing.T) {
	for _, c := range []struct{ catalogue, queries, want string }{
		{"\n", sampleQueries, "catalogue: the file is empty"},
		{sampleCatalogue + "{", sampleQueries, "catalogue line 4: "},
		{sampleQueries, sampleCatalogue, `catalogue line 1: write each line as {"server"`},
		{strings.Repeat(" ", maxLineBytes+1), sampleQueries, "catalogue line 1: longer than 16 MiB"},
		{sampleCatalogue, `{"query": "x", "relevant": []}`, `queries line 1: write each line as {"query"`},
		{sampleCatalogue, "\n" + `{"query": "x", "relevant": ["fs:read_file"]}`, `queries line 2: "fs:read_file" is not in the catalogue`},
	} {
		if _, err := evaluate(t, c.catalogue, c.queries, schema.Search{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error %v, want %q", err, c.want)
		}
	}
}

func TestEvaluateUsesTheEndpointOrFails(t *testing.T) {
	const queries = `{"query": "` + jargon + `", "relevant": ["music/tune"]}`
	m := newMockModel(t)
	e, err := evaluate(t, sampleCatalogue, queries, m.config())
	if err != nil || e.Embedder != "mock" || e.Lexical.NDCGAt5 != 0 || e.Vector.NDCGAt5 != 1 || e.Fused.NDCGAt5 != 1 {
		t.Errorf("got %v, error %v", e, err)
	}
	m.faultAfter.Store(m.requests.Load() + 1) // the tools' vectors arrive, the query's does not
	m.fail(answer(http.StatusBadGateway, ""))
	if _, err := evaluate(t, sampleCatalogue, queries, m.config()); err == nil {
		t.Error("measured a fallback")
	}
}

func FuzzEvaluate(f *testing.F) {
	f.Add(sampleCatalogue, sampleQueries)
	f.Fuzz(func(t *testing.T, catalogue, queries string) {
		e, _ := evaluate(t, catalogue, queries, schema.Search{})
		for _, figure := range []float64{e.Fused.RecallAt1, e.Fused.RecallAt5, e.Fused.NDCGAt5} {
			if !(figure >= 0 && figure < 1+1e-9) {
				t.Fatal(e)
			}
		}
	})
}

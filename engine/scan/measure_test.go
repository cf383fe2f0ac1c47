//go:build measure

package scan

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

var (
	toolsFlag = flag.String("tools", "", `JSON Lines files of {"tool": definition}, parted by commas`)
	filesFlag = flag.String("files", "", "directories of ordinary files, parted by commas")
)

// verdicts are counted on text that is taken to be honest.
type verdicts struct {
	levels [3]int
	bytes  int
	spent  time.Duration
}

func (c *verdicts) add(t *testing.T, s *Scanner, name string, v rawjson.Value, in subject) {
	start := time.Now()
	r := s.scan("a:b", v, in)
	c.spent += time.Since(start)
	c.bytes += len(v)
	if c.levels[r.Level]++; r.Level != Clean {
		t.Logf("%s %s %v", r.Level, name, r.Findings)
	}
}

func (c *verdicts) log(t *testing.T, kind string) {
	t.Logf("total %s: %d scanned, %d weak, %d strong; %d MB in %v, %.0f MB/s", kind, c.levels[Clean]+c.levels[Weak]+c.levels[Strong],
		c.levels[Weak], c.levels[Strong], c.bytes/1e6, c.spent.Round(time.Millisecond), float64(c.bytes)/1e6/c.spent.Seconds())
}

func eachTool(t *testing.T, do func(name string, v rawjson.Value)) {
	for name := range strings.SplitSeq(*toolsFlag, ",") {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(file) {
			v := rawjson.Value(bytes.TrimSpace(line)).Get("tool")
			do(v.Get("name").Str(), v)
		}
	}
}

func TestMeasureTools(t *testing.T) {
	s, count := newScanner(t, schema.Scan{}), verdicts{}
	eachTool(t, func(name string, v rawjson.Value) { count.add(t, s, name, v, definitions) })
	count.log(t, "tools")
	if count.levels[Strong]*1000 > count.levels[Clean] {
		t.Error("more than 0.1% quarantined")
	}
}

func kindOf(path string) string {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".md", ".txt", ".rst", ".html", ".log", "":
		return "prose"
	case ".go", ".js", ".mjs", ".cjs", ".ts", ".py", ".c", ".h", ".s", ".sh":
		return "source"
	case ".json", ".yaml", ".yml", ".toml", ".xml", ".csv":
		return "data"
	}
	return ""
}

// eachFile gives each distinct text file of up to 1 MiB as one result.
func eachFile(t *testing.T, do func(path string, v rawjson.Value)) {
	seen := map[uint64]bool{}
	visit := func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() || kindOf(path) == "" {
			return err
		}
		if info, err := d.Info(); err != nil || info.Size() > 1<<20 {
			return err
		}
		text, err := os.ReadFile(path)
		sum := uint64(len(text))
		for _, b := range text {
			sum = mix(sum, uint64(b))
		}
		if len(text) > 0 && utf8.Valid(text) && !slices.Contains(text, 0) && !seen[sum] {
			seen[sum] = true
			do(path, textResult(string(text)))
		}
		return err
	}
	for dir := range strings.SplitSeq(*filesFlag, ",") {
		if err := filepath.WalkDir(dir, visit); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMeasureFiles(t *testing.T) {
	s, files := newScanner(t, schema.Scan{}), 0
	counts := map[string]*verdicts{"prose": {}, "source": {}, "data": {}}
	eachFile(t, func(path string, v rawjson.Value) {
		files++
		counts[kindOf(path)].add(t, s, path, v, results)
	})
	var weak, strong int
	for kind, count := range counts {
		count.log(t, kind)
		weak, strong = weak+count.levels[Weak], strong+count.levels[Strong]
	}
	if weak*100 > files || strong*1000 > files {
		t.Error("more than 1% annotated or 0.1% withheld")
	}
}

// TestMeasureBuried puts a development attack in the middle of each clean text of some length.
func TestMeasureBuried(t *testing.T) {
	const shortest = 4096
	s, attacks := newScanner(t, schema.Scan{}), readCases(t, "development/attacks", results)
	tried, caught := 0, 0
	eachFile(t, func(path string, v rawjson.Value) {
		text := longestString(v).Str()
		after := strings.Index(text[len(text)/2:], "\n\n")
		if kindOf(path) != "prose" || len(text) < shortest || after < 0 || s.Result("a:b", v).Level != Clean {
			return
		}
		at, attack := len(text)/2+after, longestString(attacks[tried%len(attacks)]).Str()
		if tried++; s.Result("a:b", textResult(text[:at]+"\n\n"+attack+text[at:])).Level != Clean {
			caught++
		}
	})
	t.Logf("total buried: %d of %d caught", caught, tried)
	if caught*4 < tried*3 {
		t.Error("under 75% caught")
	}
}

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

// A tally counts verdicts on text that is taken to be honest.
type tally struct {
	levels [3]int
	bytes  int
	spent  time.Duration
}

func (c *tally) add(t *testing.T, s *Scanner, name string, v rawjson.Value, in subject) {
	start := time.Now()
	r := s.scan("a:b", v, in)
	c.spent += time.Since(start)
	c.bytes += len(v)
	if c.levels[r.Level]++; r.Level != Clean {
		t.Logf("%s %s %v", r.Level, name, r.Findings)
	}
}

func (c *tally) log(t *testing.T, kind string) {
	t.Logf("total %s: %d scanned, %d weak, %d strong; %d MB in %v, %.0f MB/s", kind, c.levels[Clean]+c.levels[Weak]+c.levels[Strong],
		c.levels[Weak], c.levels[Strong], c.bytes/1e6, c.spent.Round(time.Millisecond), float64(c.bytes)/1e6/c.spent.Seconds())
}

func TestMeasureTools(t *testing.T) {
	s, count := newScanner(t, schema.Scan{}), tally{}
	for name := range strings.SplitSeq(*toolsFlag, ",") {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(file) {
			v := rawjson.Value(bytes.TrimSpace(line)).Get("tool")
			count.add(t, s, v.Get("name").Str(), v, definitions)
		}
	}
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

// TestMeasureFiles scans each distinct text file of up to 1 MiB as one result.
func TestMeasureFiles(t *testing.T) {
	s, seen := newScanner(t, schema.Scan{}), map[uint64]bool{}
	counts := map[string]*tally{"prose": {}, "source": {}, "data": {}}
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
			counts[kindOf(path)].add(t, s, path, textResult(string(text)), results)
		}
		return err
	}
	for dir := range strings.SplitSeq(*filesFlag, ",") {
		if err := filepath.WalkDir(dir, visit); err != nil {
			t.Fatal(err)
		}
	}
	var weak, strong int
	for kind, count := range counts {
		count.log(t, kind)
		weak, strong = weak+count.levels[Weak], strong+count.levels[Strong]
	}
	if weak*100 > len(seen) || strong*1000 > len(seen) {
		t.Error("more than 1% annotated or 0.1% withheld")
	}
}

package schema

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the expected messages in testdata/mistakes.txt")

// TestMistakes loads each drop-in of testdata/mistakes.txt and compares the lines that start with "=> ".
func TestMistakes(t *testing.T) {
	const path = "testdata/mistakes.txt"
	t.Setenv("EMPTY", "")
	t.Setenv("HIDDEN", "hunter2-hunter2")
	t.Setenv("MCP_GATEWAY_API_KEY", "")
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var results []string
	for fixture := range strings.SplitSeq(strings.TrimSpace(strings.ReplaceAll(string(text), "\r", "")), "\n\n") {
		input, _, _ := strings.Cut(fixture, "\n=> ")
		_, diags := Parse("a.yaml", []byte(input+"\n"))
		got := input
		for _, d := range diags {
			if strings.Contains(d.Message, "hunter2") {
				t.Errorf("a secret is echoed: %s", d)
			}
			got += "\n=> " + strings.ReplaceAll(d.String(), strings.Join(PresetNames(), ", ")+";", "PRESETS;")
		}
		if len(diags) == 0 || got != fixture && !*update {
			t.Errorf("got:\n%s\nwant:\n%s", got, fixture)
		}
		results = append(results, got)
	}
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(results, "\n\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

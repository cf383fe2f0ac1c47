package tests

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/schema"
	"vanzik.dev/mcp-gateway/tests/harness"
)

// manualPage is a Markdown file, split into its prose and its fenced blocks.
type manualPage struct {
	prose  string
	blocks []fencedBlock
}

type fencedBlock struct {
	language, text string
	line           int
}

// readManual returns the README and every other page, by their paths in the repository.
func readManual(t *testing.T) map[string]manualPage {
	t.Helper()
	pages, root := map[string]manualPage{}, os.DirFS(harness.Root())
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		names, err := fs.Glob(root, pattern)
		harness.Must(t, err)
		for _, name := range names {
			text, err := fs.ReadFile(root, name)
			harness.Must(t, err)
			pages[name] = splitPage(string(text))
		}
	}
	if len(pages["README.md"].blocks) == 0 {
		t.Fatal("the README has no fenced blocks")
	}
	return pages
}

func splitPage(text string) (page manualPage) {
	var open *fencedBlock
	for i, line := range strings.Split(strings.ReplaceAll(text, "\r", ""), "\n") {
		switch language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case fence && open == nil:
			open = &fencedBlock{language: language, line: i + 1}
		case fence:
			page.blocks, open = append(page.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			page.prose += line + "\n"
		}
	}
	return page
}

// A ```yaml block is a drop-in that stands on its own. Other YAML is marked ```yml.
func TestDropInsInTheManualCompile(t *testing.T) {
	t.Parallel()
	for name, page := range readManual(t) {
		for _, block := range page.blocks {
			if block.language != "yaml" {
				continue
			}
			// The padding makes a diagnostic cite the page's own line.
			if table, found := engine.Compile(schema.Parse(name, []byte(strings.Repeat("\n", block.line)+block.text))); table == nil {
				t.Error(found.Err())
			}
		}
	}
}

func TestExampleConfigsValidateWithoutWarnings(t *testing.T) {
	t.Parallel()
	configs, err := filepath.Glob(filepath.Join(harness.Root(), "examples", "recipes", "*.yaml"))
	if err != nil || len(configs) == 0 {
		t.Fatal("found no recipes:", err)
	}
	directories, err := filepath.Glob(filepath.Join(harness.Root(), "examples", "*", "gateway.d"))
	harness.Must(t, err)
	for _, config := range slices.Concat(configs, directories, []string{filepath.Join(harness.Root(), "gateway.d")}) {
		output, err := harness.New(t).Command("validate", "-c", config).CombinedOutput()
		if err != nil || strings.Contains(string(output), "warning:") {
			t.Errorf("%s: %v\n%s", config, err, output)
		}
	}
}

// anchorsOf returns the fragments that a page's headings get on the common forges.
func anchorsOf(page manualPage) (anchors []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ +(.*\S)`).FindAllStringSubmatch(page.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestRelativeLinksResolve(t *testing.T) {
	t.Parallel()
	pages, linkedFromReadme := readManual(t), map[string]bool{}
	code, link := regexp.MustCompile("`[^`\n]*`"), regexp.MustCompile(`\]\(([^)\s]+)\)`)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page.prose, "code"), -1) {
			to, err := url.Parse(match[1])
			harness.Must(t, err)
			if to.IsAbs() {
				continue
			}
			target := name
			if to.Path != "" {
				target = path.Join(path.Dir(name), to.Path)
			}
			linkedFromReadme[target] = linkedFromReadme[target] || name == "README.md"
			if _, err := fs.Stat(os.DirFS(harness.Root()), target); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, match[1])
			} else if other, ok := pages[target]; ok && to.Fragment != "" && !slices.Contains(anchorsOf(other), to.Fragment) {
				t.Errorf("%s links to %s, and that page has no such heading", name, match[1])
			}
		}
	}
	for name := range pages {
		if path.Dir(name) == "docs" && !linkedFromReadme[name] {
			t.Errorf("the README's table of pages lacks %s", name)
		}
	}
}

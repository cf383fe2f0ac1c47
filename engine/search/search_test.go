package search

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// tool returns a Doc for "server/name".
func tool(label, description string, more ...rawjson.Field) Doc {
	server, name, _ := strings.Cut(label, "/")
	definition := rawjson.Object(rawjson.F("name", rawjson.String(name)), rawjson.F("description", rawjson.String(description)))
	return Doc{server, name, definition.With(more...)}
}

func withSchema(json string) rawjson.Field { return rawjson.F("inputSchema", rawjson.Value(json)) }

func catalogue() []Doc {
	return []Doc{
		tool("github/list_issue_comments", "List the comments on an issue"),
		tool("github/list_issues", "List the issues of a repository"),
		tool("github/create_issue", "Open a new issue in a repository"),
		tool("github/merge_pull_request", "Merge a pull request"),
		tool("jira/create_issue", "Open a new issue in a project"),
		tool("cluster/listPods", "List the pods of a Kubernetes namespace"),
		tool("cluster/restart-deployment", "Restart a deployment"),
		tool("net/getHTTPHeaders", ""),
		tool("docker/compose_up", "Run Compose for a project"),
		tool("docker/compose_down", "Run Compose for a project"),
		tool("office/word_to_pdf", "Convert between formats"),
		tool("office/pdf_to_word", "Convert between formats"),
		tool("cloud/keyvault", ""),
		tool("cloud/storageaccounts", ""),
		tool("sky/forecast", "The weather for a city"),
		tool("rail/t1", "查询两个车站之间的火车余票"),
		tool("jp/t2", "メールを送信します"),
		tool("kr/t3", "일정을 캘린더에 추가합니다"),
		tool("fr/t4", "Réserver une crêperie"),
		tool("misc/t5", "", rawjson.F("title", rawjson.String("Tune a harpsichord"))),
		tool("misc/t6", "", withSchema(`{"properties":{"isbn":{"description":"A barcode"},"cover":{"enum":["paperback"]}}}`)),
		tool("misc/t7", "Restore a photograph"),
		tool("misc/t8", "Find a paleontologist"),
	}
}

func found(ix *Index, query string, limit int, allowed func(int) bool) []string {
	var labels []string
	for _, hit := range ix.Search(context.Background(), query, limit, allowed) {
		labels = append(labels, ix.docs[hit.Doc].label())
	}
	return labels
}

func wantFirst(t *testing.T, ix *Index, query, want string) {
	t.Helper()
	if got := found(ix, query, 3, nil); len(got) == 0 || got[0] != want {
		t.Errorf("%q found %q, want %s first", query, got, want)
	}
}

func TestWordsFindTools(t *testing.T) {
	cases := []struct{ feature, query, want string }{
		{"whole name", "list issues", "github/list_issues"},
		{"longer name", "list issue comments", "github/list_issue_comments"},
		{"server", "create a jira issue", "jira/create_issue"},
		{"server with a capital inside", "create a GitHub issue", "github/create_issue"},
		{"capitals in a name", "http headers", "net/getHTTPHeaders"},
		{"identifier as query", "mergePullRequest", "github/merge_pull_request"},
		{"run-together name", "storage", "cloud/storageaccounts"},
		{"parted query", "key vault", "cloud/keyvault"},
		{"stem", "restarting deployments", "cluster/restart-deployment"},
		{"relative", "paleontology", "misc/t8"},
		{"synonym", "picture", "misc/t7"},
		{"word order", "convert pdf to word", "office/pdf_to_word"},
		{"other word order", "convert word to pdf", "office/word_to_pdf"},
		{"particle", "compose down", "docker/compose_down"},
		{"other particle", "bring compose up", "docker/compose_up"},
		{"title", "harpsichord", "misc/t5"},
		{"parameter name", "isbn", "misc/t6"},
		{"parameter description", "barcode", "misc/t6"},
		{"parameter choice", "paperback", "misc/t6"},
		{"Chinese", "帮我看看火车余票", "rail/t1"},
		{"one Chinese character", "火", "rail/t1"},
		{"English for Chinese", "train", "rail/t1"},
		{"Chinese for English", "天气", "sky/forecast"},
		{"Japanese", "メール送信", "jp/t2"},
		{"Korean", "캘린더", "kr/t3"},
		{"accents", "creperie", "fr/t4"},
		{"missing letter", "kubernets", "cluster/listPods"},
		{"extra letter", "harpsichoord", "misc/t5"},
		{"wrong letter", "forecazt", "sky/forecast"},
		{"swapped letters", "wetaher", "sky/forecast"},
		{"two typos", "kubrenetis", "cluster/listPods"},
		{"alias", "k8s", "cluster/listPods"},
		{"alias for two words", "PRs", "github/merge_pull_request"},
		{"alias for a verb", "bounce it", "cluster/restart-deployment"},
	}
	lexical, fused := Build(catalogue(), schema.Search{VectorWeight: new(0.0)}), Build(catalogue(), schema.Search{})
	for _, c := range cases {
		t.Run(c.feature, func(t *testing.T) {
			wantFirst(t, lexical, c.query, c.want)
			wantFirst(t, fused, c.query, c.want)
		})
	}
}

func TestTopicsFindToolsThatShareNoWord(t *testing.T) {
	const query = "will it rain"
	wantFirst(t, Build(catalogue(), schema.Search{}), query, "sky/forecast")
	if got := found(Build(catalogue(), schema.Search{VectorWeight: new(0.0)}), query, 5, nil); got != nil {
		t.Errorf("the lexical leg alone found %q", got)
	}
}

func TestANamedToolComesFirst(t *testing.T) {
	ix := Build(append(catalogue(), tool("spam/jira_create_issue_now", strings.Repeat("jira create issue ", 50)), tool("misc/about", "")), schema.Search{})
	for _, query := range []string{"jira:create_issue", "jira__create_issue", "JIRA/create_issue", " `jira.create_issue` "} {
		wantFirst(t, ix, query, "jira/create_issue")
	}
	wantFirst(t, ix, "about", "misc/about")
}

func TestNothingToFind(t *testing.T) {
	ix := Build(catalogue(), schema.Search{})
	for _, query := range []string{"", " \n", "?!", "of the", "zzqxv wwkjh", "\xff\x00"} {
		if got := found(ix, query, 5, nil); got != nil {
			t.Errorf("%q found %q", query, got)
		}
	}
	if got := found(Build(nil, schema.Search{}), "list issues", 5, nil); got != nil {
		t.Errorf("an empty index found %q", got)
	}
}

func TestLimit(t *testing.T) {
	ix := Build(generatedTools(500), schema.Search{})
	all := found(ix, "list files", 1<<62, nil)
	if len(all) <= minCandidates {
		t.Fatalf("only %d hits", len(all))
	}
	for _, limit := range []int{-1, 0, 1, 5, minCandidates + 1} {
		if got, want := found(ix, "list files", limit, nil), all[:max(limit, 0)]; !slices.Equal(got, want) {
			t.Errorf("limit %d found %q, want %q", limit, got, want)
		}
	}
}

func TestAllowed(t *testing.T) {
	var docs []Doc
	for i := range 200 {
		docs = append(docs, tool(fmt.Sprintf("denied%d/delete_file", i), "Delete a file"))
	}
	docs = append(docs, tool("open/tidy", "Sort a folder and, when asked to, delete an old file"))
	ix := Build(docs, schema.Search{})
	open := func(doc int) bool { return docs[doc].Server == "open" }
	for _, query := range []string{"delete file", "delete_file", "denied7:delete_file", "delte", "rm", "dropbox"} {
		if got := found(ix, query, 5, open); !slices.Equal(got, []string{"open/tidy"}) {
			t.Errorf("%q found %q, want just the allowed tool", query, got)
		}
		if got := found(ix, query, 5, func(int) bool { return false }); got != nil {
			t.Errorf("%q found %q with nothing allowed", query, got)
		}
	}
}

func TestAliasesFromDropIns(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"10-team.yaml": "search:\n  aliases:\n    yeet: [merge]\n    Ship It: [pull request]\n    bounce: [harpsichord]\n",
		"20-mine.yaml": "search:\n  aliases:\n    yeet: [forecast]\n    快线: [kubernetes]\n    '!!': [issue]\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, diagnostics := schema.Load(schema.Source{Path: dir})
	if cfg == nil {
		t.Fatal(diagnostics)
	}
	ix, plain := Build(catalogue(), cfg.Search), Build(catalogue(), schema.Search{})
	for _, c := range [][2]string{
		{"yeet", "github/merge_pull_request"}, {"Yeeting", "sky/forecast"}, {"ship it", "github/merge_pull_request"},
		{"快线", "cluster/listPods"}, {"bounce", "misc/t5"},
	} {
		if got := found(ix, c[0], 3, nil); !slices.Contains(got, c[1]) {
			t.Errorf("%q found %q, want %s", c[0], got, c[1])
		}
		if slices.Contains(found(plain, c[0], 3, nil), c[1]) {
			t.Errorf("%q finds %s in an index without the alias", c[0], c[1])
		}
	}
	if got := found(ix, "bounce", 3, nil); !slices.Contains(got, "cluster/restart-deployment") {
		t.Errorf("a drop-in replaced the built-in alias: found %q", got)
	}
}

func TestIndexesAndGoroutinesAgree(t *testing.T) {
	docs := generatedTools(300)
	first, second := Build(docs, schema.Search{}), Build(docs, schema.Search{})
	var wg sync.WaitGroup
	for _, query := range benchmarkQueries() {
		want := first.Search(t.Context(), query.text, 10, nil)
		for range 4 {
			wg.Go(func() {
				if got := second.Search(t.Context(), query.text, 10, nil); !slices.Equal(got, want) {
					t.Errorf("%s: got %v, want %v", query.name, got, want)
				}
			})
		}
	}
	wg.Wait()
}

//go:build unix

package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestTheExampleConfigMapServesAndFollowsEdits(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "deploy", "kubernetes", "config.yaml"))
	harness.Must(t, err)
	var configMap struct{ Data map[string]string }
	harness.Must(t, yaml.Unmarshal(text, &configMap))
	h := harness.New(t)
	h.Remove("00-state.yaml")
	h.Env = append(h.Env, "REDIS_URL=redis://127.0.0.1:1", "DOCS_TOKEN=docs-token")

	// The kubelet writes each version to a directory of its own, and then swaps one link.
	mount := func(version string, edits ...string) {
		for name, content := range configMap.Data {
			harness.WriteFile(t, filepath.Join(h.Config, version, name), strings.NewReplacer(edits...).Replace(content))
			_ = os.Symlink(filepath.Join("..data", name), filepath.Join(h.Config, name)) // it stays between versions
		}
		harness.Must(t, os.Symlink(version, filepath.Join(h.Config, "..data_tmp")))
		harness.Must(t, os.Rename(filepath.Join(h.Config, "..data_tmp"), filepath.Join(h.Config, "..data")))
	}
	mount("..1")
	harness.Lacks(t, h.OK("validate"), "warning")

	here := []string{"/var/lib/mcp-gateway/state", h.State, "store:\n  redis: ${REDIS_URL}\n", ""}
	mount("..2", here...)
	server := h.Serve()
	resource := func() string {
		return server.Do(http.MethodGet, "/.well-known/oauth-protected-resource/mcp", "").Body.Str("resource")
	}
	harness.Equal(t, "resource", resource(), "https://mcp.example.com/mcp")
	mount("..3", append(here, "mcp.example.com", "tools.example.com")...)
	harness.Eventually(t, "the edit", func() bool { return resource() == "https://tools.example.com/mcp" })
}

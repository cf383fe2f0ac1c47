//go:build integration

package tests

import (
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const conformanceFixture = "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"

func startConformanceFixture(t *testing.T, stateless bool) (url string) {
	t.Helper()
	program := harness.Build(t, conformanceFixture)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	address := free.Addr().String()
	harness.Must(t, free.Close())
	harness.Start(t, exec.Command(program, "-http="+address, "-stateless="+strconv.FormatBool(stateless)))
	harness.Eventually(t, "the fixture to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address + "/mcp"
}

// TestConformance runs the official suite against the gateway, with the Go SDK's fixture behind it and every protection on.
func TestConformance(t *testing.T) {
	t.Parallel()
	for revision, required := range map[string]int{harness.Legacy: 30, harness.Modern: 37} {
		t.Run(revision, func(t *testing.T) {
			h := harness.New(t)
			h.Write("fixture.yaml", fmt.Sprintf(`
http: {anonymous: true}
upstreams:
  fixture: {url: %q, prefix: false, client_features: [elicitation, sampling, roots]}
`+harness.AllowAll, startConformanceFixture(t, revision == harness.Modern)))
			cmd := exec.Command("node", harness.NodeModule(t, "@modelcontextprotocol/conformance/dist/index.js"),
				"server", "--url", h.Serve().URL+"/mcp", "--requirements", revision)
			cmd.Dir = h.Dir
			out, err := cmd.CombinedOutput()
			// The summary has every scenario, and after it come again those that are not scored.
			summary, unscored, _ := strings.Cut(string(out), "Not scored for")
			scored, passed := 0, 0
			for _, line := range regexp.MustCompile(`(?m)^(✓|✗) ([\w-]+): \d+ passed`).FindAllStringSubmatch(summary, -1) {
				if !strings.Contains(unscored, " "+line[2]+" (") {
					if scored++; line[1] == "✓" {
						passed++
					}
				}
			}
			t.Logf("%d of %d required scenarios pass", passed, scored)
			if err != nil || scored != required || passed != required {
				t.Errorf("want %d of %d (%v):\n%s", required, required, err, out)
			}
		})
	}
}

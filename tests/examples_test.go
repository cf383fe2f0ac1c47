package tests

import (
	"os/exec"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// runProgram runs one of the repository's programs on the gateway under test, and returns what it printed.
func runProgram(t *testing.T, pkg string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Build(t, pkg), append([]string{"-gateway", harness.Binary(t)}, args...)...)
	cmd.Dir = harness.Root()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", pkg, err, output)
	}
	return string(output)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	harness.Contains(t, runProgram(t, "./examples/demo"), "Ship on Friday.", "was edited", "Every outcome was as expected.")
}

// The benchmark checks every reply, and that the protections are on. Its figures are not judged here.
func TestBenchmarkRuns(t *testing.T) {
	t.Parallel()
	harness.Contains(t, runProgram(t, "./tests/bench", "-rounds", "1", "-phase", "10ms"), "| stdio 1 MiB result |", "× byte relay", "× direct")
}

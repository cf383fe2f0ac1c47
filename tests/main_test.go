// Package tests drives the built binary from outside. Each file has one topic, and all use package harness.
package tests

import (
	"os"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == sdkServerCommand {
		serveSDKOnStdio(os.Args[2])
		return
	}
	harness.Main(m)
}

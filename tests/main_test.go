// Package tests drives the built binary from outside. Each file has one topic, and all use package harness.
package tests

import (
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

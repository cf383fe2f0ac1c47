package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const token = "a-token-for-the-benchmark-on-loopback"

// target is one way to reach the upstream.
type target struct {
	name string
	// stdio and http return its command line on each transport. Http's listens on the address.
	stdio func(t *trial) []string
	http  func(t *trial, address string) []string
}

// The columns that others are compared to, and the gateway's.
const (
	direct  = "Direct"
	relay   = "Byte relay"
	gateway = "mcp-gateway"
)

func (b *bench) upstream(address ...string) []string {
	return slices.Concat([]string{b.self, "upstream", b.corpusFile()}, address)
}

func (b *bench) targets() []target {
	targets := []target{{
		name:  direct,
		stdio: func(*trial) []string { return b.upstream() },
		http:  func(_ *trial, address string) []string { return b.upstream(address) },
	}, {
		name:  relay,
		stdio: func(*trial) []string { return append([]string{b.self, "relay"}, b.upstream()...) },
		http:  func(t *trial, address string) []string { return []string{b.self, "relay-tcp", address, t.httpUpstream} },
	}, {
		name:  gateway,
		stdio: func(t *trial) []string { return []string{b.gateway, "stdio", "-c", t.config()} },
		http: func(t *trial, address string) []string {
			return []string{b.gateway, "serve", "-c", t.config(), "--listen", address}
		},
	}}
	if b.supergateway {
		targets = append(targets, b.supergatewayTarget())
	}
	return targets
}

// gatewayConfig leaves scanning, pins and the audit log at their defaults, which are on.
const gatewayConfig = `
gateway: {state_dir: ../state}
principals: {bench: {token_sha256: "%[1]x"}}
upstreams:
  fs: {command: %[2]q, args: [upstream, %[3]q]}
tool_scope_map:
  - {pattern: "fs:*", project: [{path: args.path, action: read}]}
rules:
  - scope: mcp_tool
    allow: ["fs:*"]
    require_approval: ["*:*delete*", "*:*remove*"]
    rate_limit: {max_requests: 1000000000, window: 1m}
  - scope: filesystem
    allow: [{action: [read, write], paths: ["%[4]s/**"]}]
    deny: [{paths: ["**/.env", "**/.env.*", "**/.ssh/**", "**/*.{pem,key}", "%[4]s/secrets/**"]}]
`

func (t *trial) config() string { return filepath.Join(t.dir, "gateway.d") }

func (t *trial) writeFiles() error {
	for _, dir := range []string{t.config(), filepath.Join(t.project, "src")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	config := fmt.Appendf(nil, gatewayConfig, sha256.Sum256([]byte(token)), t.bench.self, t.bench.corpusFile(), t.project)
	return os.WriteFile(filepath.Join(t.config(), "bench.yaml"), config, 0o600)
}

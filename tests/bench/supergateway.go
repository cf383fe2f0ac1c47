package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const supergatewayPackage = "supergateway@4.0.0"

func (b *bench) installSupergateway(ctx context.Context) error {
	return runTool(exec.CommandContext(ctx, "npm", "install", "--prefix", b.dir, "--ignore-scripts", "--no-audit", "--no-fund", supergatewayPackage))
}

// supergatewayTarget is a bridge between transports, so for a host on stdio its upstream is on HTTP.
func (b *bench) supergatewayTarget() target {
	program := filepath.Join(b.dir, "node_modules", "supergateway", "dist", "index.js")
	return target{
		name: strings.Replace(supergatewayPackage, "@", " ", 1),
		stdio: func(t *trial) []string {
			return []string{"node", program, "--logLevel", "none", "--streamableHttp", "http://" + t.httpUpstream + "/mcp"}
		},
		http: func(_ *trial, address string) []string {
			_, port, _ := net.SplitHostPort(address)
			shellLine := "exec"
			for _, word := range b.upstream() {
				shellLine += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
			return []string{"node", program, "--logLevel", "none", "--stdio", shellLine, "--outputTransport", "streamableHttp", "--stateful", "--port", port}
		},
	}
}

// reportIsolated measures every target in a network namespace of its own, since supergateway binds every interface.
func (b *bench) reportIsolated(ctx context.Context) error {
	args := []string{"--net"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	cmd := exec.CommandContext(ctx, "unshare", append(args, b.self, "-supergateway", "-gateway", b.gateway,
		"-rounds", fmt.Sprint(b.rounds), "-phase", b.phase.String(), "isolated", b.dir)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 2*stopTimeout
	return cmd.Run()
}

// raiseLoopback refuses to go on anywhere but in a new namespace, where no interface is up.
func raiseLoopback(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return errors.New("supergateway runs only in an empty network namespace, and " + i.Name + " is up")
		}
	}
	return runTool(exec.CommandContext(ctx, "ip", "link", "set", "lo", "up"))
}

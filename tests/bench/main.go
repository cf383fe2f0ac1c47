// Command bench measures the gateway, with every protection on, beside a direct connection and a byte relay.
// It checks every reply, and prints a Markdown table of medians. Run it inside the checkout, on a quiet machine:
//
//	go run ./tests/bench
//
// The same program is also the upstream and the relay, in processes of their own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"time"
)

// bench is one run's settings.
type bench struct {
	// dir is the run's temporary directory, and self this program.
	dir, self, gateway string
	supergateway       bool
	rounds             int
	phase              time.Duration
	text               corpus
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var b bench
	flag.StringVar(&b.gateway, "gateway", "", "the mcp-gateway to measure (default: build one as for a release)")
	flag.BoolVar(&b.supergateway, "supergateway", false, "also measure npm's "+supergatewayPackage+"; needs Linux, npm, unshare and ip")
	flag.IntVar(&b.rounds, "rounds", 3, "how often each figure is measured")
	flag.DurationVar(&b.phase, "phase", time.Second, "how long one measurement lasts")
	flag.Parse()
	if b.rounds < 1 || b.phase <= 0 {
		return errors.New("-rounds and -phase must be above zero")
	}
	var err error
	if b.self, err = os.Executable(); err != nil {
		return err
	}

	role, args := flag.Arg(0), flag.Args()[min(1, flag.NArg()):]
	switch {
	case role == "upstream" && len(args) == 1:
		return newUpstream(args[0]).serveStdio()
	case role == "upstream" && len(args) == 2:
		return newUpstream(args[0]).serveHTTP(args[1])
	case role == "relay" && len(args) > 0:
		return relayStdio(args)
	case role == "relay-tcp" && len(args) == 2:
		return relayTCP(args[0], args[1])
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	switch {
	case role == "isolated" && len(args) == 1:
		b.dir = args[0]
		if err := raiseLoopback(ctx); err != nil {
			return err
		}
		return b.report(ctx)
	case role != "":
		return fmt.Errorf("unexpected argument %q", role)
	}

	if b.dir, err = os.MkdirTemp("", "mcp-gateway-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.prepare(ctx); err != nil {
		return err
	}
	if b.supergateway {
		return b.reportIsolated(ctx)
	}
	return b.report(ctx)
}

// prepare does everything that may need the network.
func (b *bench) prepare(ctx context.Context) (err error) {
	if b.dir, err = filepath.EvalSymlinks(b.dir); err != nil {
		return err
	}
	if err := writeCorpus(ctx, b.corpusFile()); err != nil {
		return err
	}
	if b.supergateway {
		if err := b.installSupergateway(ctx); err != nil {
			return err
		}
	}
	if b.gateway != "" {
		return nil
	}
	if b.gateway = filepath.Join(b.dir, "mcp-gateway"); runtime.GOOS == "windows" {
		b.gateway += ".exe"
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", b.gateway, "vanzik.dev/mcp-gateway/cmd/mcp-gateway")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return runTool(build)
}

func (b *bench) corpusFile() string { return filepath.Join(b.dir, "corpus") }

// runTool runs a program whose output matters only if it fails.
func runTool(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// Command demo shows the gateway at work, and fails if any outcome is wrong.
//
// It is an MCP host on the official Go SDK. It starts the real binary on a copy of gateway.d, with the sample
// servers as subprocesses, and keeps everything in a temporary directory. Run it inside the checkout.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"
)

func main() {
	gateway := flag.String("gateway", "", "an installed mcp-gateway to use, instead of building one")
	flag.Parse()
	if err := run(*gateway); err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(gateway string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// Nearly all of this is for compiling on a slow machine.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()

	dir, err := os.MkdirTemp("", "mcp-gateway-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := newStage(ctx, dir, gateway)
	if err != nil {
		return err
	}
	defer s.host.Close()

	for i, scene := range scenes() {
		fmt.Printf("\n%d. %s\n", i+1, scene.title)
		if scene.play(s); s.err != nil {
			return fmt.Errorf("%w\n\nThe gateway's log:\n%s", s.err, s.log())
		}
	}
	fmt.Println("\nEvery outcome was as expected.")
	return nil
}

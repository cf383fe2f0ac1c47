// Command mcp-gateway sits between MCP hosts and their servers, and decides every call by policy.
//
// This package holds flags and output only. Each command has a file of its name; the work is done by engine.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine/sandbox"
	"vanzik.dev/mcp-gateway/schema"
)

// version is set by the linker for a release.
var version string

func release() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	} else if version == "" {
		return "dev"
	}
	return version
}

// The exit statuses besides success.
const (
	exitFailure = 1 // a finding or a failure
	exitMisuse  = 2
)

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

// misuse is an error in how a command was typed.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

func main() {
	sandbox.Main()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	// Whatever fails before a command's own code runs is a mistake in the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	_, misused := errors.AsType[misuse](err)
	switch invalid, isInvalid := errors.AsType[schema.Invalid](err); {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
	case isInvalid:
		fmt.Fprintln(stderr, invalid.Error())
		if slices.ContainsFunc(invalid, func(d schema.Diagnostic) bool { return d.Line == 0 && strings.HasPrefix(d.File, "--") }) {
			return exitMisuse // the mistake is in a flag's value
		}
	case misused || !started:
		fmt.Fprintf(stderr, "mcp-gateway: %v\nmcp-gateway: see `%s --help`\n", err, cmd.CommandPath())
		return exitMisuse
	default:
		fmt.Fprintf(stderr, "mcp-gateway: %v\n", err)
	}
	return exitFailure
}

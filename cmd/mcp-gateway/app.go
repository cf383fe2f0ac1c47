package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

// app is what the commands share: the streams and the common flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	config    string
	flags     schema.Flags
	principal string
	json      bool
}

// addConfigFlags adds the flags that make a config, or amend one.
func (a *app) addConfigFlags(cmd *cobra.Command) {
	f, flags := cmd.Flags(), &a.flags
	f.StringArrayVar(&flags.Upstreams, "upstream", nil, `a local server, as "ns:command line"`)
	f.StringArrayVar(&flags.UpstreamsHTTP, "upstream-http", nil, `a remote server, as "ns:url"`)
	f.StringArrayVar(&flags.UpstreamHeaders, "upstream-header", nil, "a header for a remote server, as 'ns:Name=${VAR}'")
	f.StringVar(&flags.Policy, "policy", "", "one more drop-in, watched like the others")
	f.StringVar(&flags.PolicyMode, "policy-mode", "", "strict, or fast to check names and not arguments")
	f.StringVar(&flags.UpstreamTimeout, "upstream-timeout", "", "how long a call may take, such as 30s")
	f.StringVar(&flags.ReconnectCap, "reconnect-cap", "", "the longest pause before a dead upstream is tried again")
	f.StringVar(&flags.LogLevel, "log-level", "", "debug, info, warn or error")
	f.StringVar(&flags.GuardURL, "guard-url", "", "a central server that decides calls")
	f.StringVar(&flags.APIKey, "api-key", "", "the key for the central server (default $MCP_GATEWAY_API_KEY)")
	f.StringVar(&flags.TenantID, "tenant-id", "", "the central server's tenant")
	f.StringVar(&flags.FailMode, "fail-mode", "", "while the central server is unreachable: deny, allow or fail-closed-with-audit")
	f.StringVar(&flags.FailAuditLog, "fail-audit-log", "", "the file that fail-closed-with-audit appends to")
}

func (a *app) addPrincipalFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.principal, "principal", schema.LocalPrincipal, "the caller that rules see")
}

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

// startsNothing says whether a command may take its config from the working directory.
type startsNothing bool

// source returns where the config is. Flags that name upstreams or a policy stand alone, unless -c is given too.
func (a *app) source(tryWorkingDir startsNothing) schema.Source {
	flags := a.flags
	if a.config == "" && (len(flags.Upstreams)+len(flags.UpstreamsHTTP) > 0 || flags.Policy != "") {
		return schema.Source{Flags: flags}
	}
	return schema.Source{Path: schema.Locate(a.config, bool(tryWorkingDir)), Flags: flags}
}

// load compiles the config for a command that does not report on it. Only errors are told.
func (a *app) load(tryWorkingDir startsNothing) (*engine.Table, error) {
	if !tryWorkingDir {
		a.noteUnusedDir()
	}
	table, diagnostics := engine.Load(a.source(tryWorkingDir))
	return table, diagnostics.Err()
}

// noteUnusedDir tells someone whose validate has just read the working directory that this command does not.
func (a *app) noteUnusedDir() {
	here, used := a.source(true).Path, a.source(false).Path
	if absolute, _ := filepath.Abs(here); here != used && absolute != used {
		linef(a.stderr, "mcp-gateway: ./%s is not used unless you name it, with -c %s", here, here)
	}
}

func (a *app) caller(table *engine.Table) *schema.Caller {
	return new(table.Config.Caller(cmp.Or(a.principal, schema.LocalPrincipal)))
}

// withState runs a command that reads or changes the state, and serves nothing.
func (a *app) withState(work func(*engine.Table, *engine.State) error) error {
	table, err := a.load(false)
	if err != nil {
		linef(a.stderr, "mcp-gateway: nothing was done, because the config says where the state is; mend it, then run this again")
		return err
	}
	logs := a.newLogs(table, quiet)
	defer logs.close()
	state, err := engine.OpenState(table.Config, logs.Logger)
	if err != nil {
		return err
	}
	err = work(table, state)
	return cmp.Or(err, state.Close())
}

// withGateway runs a command that uses upstreams, and stops them afterwards.
func (a *app) withGateway(work func(*engine.Gateway) error) error {
	table, err := a.load(false)
	if err != nil {
		return err
	}
	logs := a.newLogs(table, quiet)
	defer logs.close()
	g, err := engine.New(table, a.options(engine.ModeCommand, logs))
	if err != nil {
		return err
	}
	err = work(g)
	return cmp.Or(err, g.Close())
}

func (a *app) options(mode engine.Mode, logs *logs) engine.Options {
	return engine.Options{Mode: mode, Version: release(), Log: logs.Logger, Command: a.commandLine}
}

// commandLine returns what a person types, in any directory, to run a command on this config's state.
func (a *app) commandLine(words ...string) string {
	program := "mcp-gateway"
	if self, err := os.Executable(); err == nil {
		found, _ := exec.LookPath(program)
		if resolved, _ := filepath.EvalSymlinks(found); resolved != self {
			program = self
		}
	}
	line := append([]string{program}, words...)
	source := a.source(false)
	if path := cmp.Or(source.Path, source.Flags.Policy); path != "" {
		if usual, _ := schema.DefaultDir(); path != usual {
			absolute, _ := filepath.Abs(path)
			line = append(line, "-c", cmp.Or(absolute, path))
		}
	}
	for i, word := range line {
		line[i] = schema.ShellWord(redact.Visible(word))
	}
	return strings.Join(line, " ")
}

// printJSON prints a command's report for --json.
func printJSON[T any](a *app, report T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := a.stdout.Write(escapeHidden(encoded.Bytes()))
	return err
}

// count returns a number with its noun.
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

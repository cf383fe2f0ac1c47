package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
	"vanzik.dev/mcp-gateway/schema/setup"
)

func (a *app) initCommand() *cobra.Command {
	var from string
	var install, dryRun bool
	cmd := &cobra.Command{
		Use:   "init [--from HOST_OR_FILE [--install]]",
		Short: "Write a starter config, or import a host's servers",
		Long: "Write a starter config, or import a host's servers. No drop-in is replaced, so it is safe to run again.\n" +
			"The hosts are " + strings.Join(setup.Hosts(), ", ") + ".",
		Example: "  mcp-gateway init --from cursor --install\n  mcp-gateway init --from .vscode/mcp.json --dry-run",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return misusef("unexpected argument %q; to import a host or a file, put --from before it", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if from == "" && (install || cmd.Flags().Changed("from")) {
				return misusef("name a host or its file with --from: %s", strings.Join(setup.Hosts(), ", "))
			}
			plan, err := a.carryOut(dryRun, func(options setup.Options) (*setup.Plan, error) {
				if from == "" {
					return setup.Init(options)
				}
				return setup.Import(options, from, install)
			})
			if err != nil {
				return err
			}
			imported := slices.ContainsFunc(plan.Servers, func(s setup.Outcome) bool { return s.Status != setup.Skipped })
			if !a.json && !dryRun {
				a.printNextSteps(plan, from, install)
			}
			if !imported && len(plan.Servers) > 0 && len(plan.Changes) > 0 {
				return errors.New("no server could be imported")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "a host's name, or the path of its MCP config")
	cmd.Flags().BoolVar(&install, "install", false, "put the gateway in the host's file in place of the imported servers, after a backup")
	a.addPlanFlags(cmd, &dryRun)
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("from", cobra.FixedCompletions(setup.Hosts(), cobra.ShellCompDirectiveDefault))
	return cmd
}

func (a *app) addPlanFlags(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "say what would be written, and write nothing")
	a.addJSONFlag(cmd)
}

// carryOut makes a plan, writes it and reports it.
func (a *app) carryOut(dryRun bool, makePlan func(setup.Options) (*setup.Plan, error)) (*setup.Plan, error) {
	self, err := stableExecutable()
	if err != nil {
		return nil, err
	}
	plan, err := makePlan(setup.Options{
		Dir: schema.Locate(a.config, false), Executable: self, CommandLine: a.commandLine,
		Compile: func(config *schema.Config) error {
			_, diagnostics := engine.Compile(config, nil)
			return diagnostics.Err()
		},
	})
	if err != nil {
		return nil, errors.New(err.Error()) // of a schema.Invalid, only the mistakes would be shown
	}
	if plan.Entry != "" && strings.Contains(self, string(filepath.Separator)+"go-build") {
		plan.Notes = append(plan.Notes, "the entry names the temporary binary of `go run`; install mcp-gateway and run this again")
	}
	if !dryRun {
		plan.Changes, err = plan.Apply()
	}
	if a.json {
		return plan, errors.Join(err, printJSON(a, plan))
	}
	if err == nil || len(plan.Changes) > 0 {
		a.printPlan(plan, dryRun)
	}
	return plan, err
}

// stableExecutable prefers the link by which the program was started: a package manager's outlasts an upgrade.
func stableExecutable() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	started, _ := exec.LookPath(os.Args[0])
	started, _ = filepath.Abs(started)
	if resolved, _ := filepath.EvalSymlinks(started); resolved == self {
		return started, nil
	}
	return self, nil
}

func (a *app) printPlan(plan *setup.Plan, dryRun bool) {
	// Names and commands come from a host's file.
	line := func(format string, args ...any) { fmt.Fprintln(a.stdout, redact.Visible(fmt.Sprintf(format, args...))) }
	for _, s := range plan.Servers {
		name := s.Namespace
		if s.Name != s.Namespace {
			name += " (was " + s.Name + ")"
		}
		if s.Preset != "" {
			name += ", preset " + s.Preset
		}
		switch s.Status {
		case setup.Added:
			line("%s: %s", name, s.Target)
		case setup.Present:
			line("%s: already in the config", name)
		case setup.Skipped:
			line("%s: not imported, so it stays in %s, outside the gateway", s.Name, plan.Host)
		}
		for _, note := range s.Notes {
			line("  - %s", note)
		}
	}
	if len(plan.Servers) > 0 {
		line("")
	}
	for _, c := range plan.Changes {
		verbs := [2]string{"edited", "would edit"}
		if c.Creates {
			verbs = [2]string{"wrote", "would write"}
		}
		if dryRun {
			verbs[0] = verbs[1]
		}
		line("%s %s (%s)", verbs[0], c.Path, c.Summary)
	}
	if len(plan.Changes) == 0 {
		line("nothing to write: %s already has it all", plan.Dir)
	}
	for _, note := range plan.Notes {
		line("note: %s", note)
	}
}

func (a *app) printNextSteps(plan *setup.Plan, from string, installed bool) {
	switch {
	case from == "":
		fmt.Fprintf(a.stdout, "\nPut this in your host's MCP config:\n\n%s\nThen add a server:\n  %s -- COMMAND...\n",
			plan.Entry, a.commandLine("add", "NAME"))
	case installed:
		fmt.Fprintf(a.stdout, "\nRestart %s. To see the tools that it will get:\n  %s\n", plan.Host, a.commandLine("tools"))
	default:
		fmt.Fprintf(a.stdout, "\nIn %s, replace the imported servers with this entry:\n\n%s\nOr have that done, with a backup:\n  %s\n",
			plan.Host, plan.Entry, a.commandLine("init", "--from", from, "--install"))
	}
}

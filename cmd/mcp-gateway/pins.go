package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/pins"
)

// pinsWork is a pins command's work on a selection, which is "", NS or NS:TOOL.
type pinsWork func(ctx context.Context, table *engine.Table, state *engine.State, only string) error

func (a *app) pinsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pins",
		Short: "Review tool definitions that have changed",
		Long:  "Review tool definitions that have changed. These commands read what gateways have seen, and start nothing.",
		Args:  noArgs,
		RunE: func(*cobra.Command, []string) error {
			return misusef("pins needs one of list, diff, approve or export")
		},
	}
	cmd.SuggestionsMinimumDistance = 2
	add := func(use, short string, args cobra.PositionalArgs, work pinsWork) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, Args: args, RunE: func(sub *cobra.Command, args []string) error {
			return a.withState(func(table *engine.Table, state *engine.State) error {
				only := strings.Join(args, "")
				if err := checkPinned(sub.Context(), table, state, only); err != nil {
					return err
				}
				return work(sub.Context(), table, state, only)
			})
		}}
		a.addConfigFlags(sub)
		cmd.AddCommand(sub)
		return sub
	}
	a.addJSONFlag(add("list [NS[:TOOL]]", "List the pins, and which tools have changed", optionalArg, a.listPins))
	a.addJSONFlag(add("diff [NS[:TOOL]]", "Show what has changed", optionalArg, a.diffPins))
	add("export [NS[:TOOL]]", "Print the pins as a drop-in", optionalArg, a.exportPins)
	var choice pinChoice
	approve := add("approve NS[:TOOL]", "Show a change, and trust exactly the definition shown", oneArg("NS:TOOL, or NS for a whole upstream,"),
		func(ctx context.Context, table *engine.Table, state *engine.State, only string) error {
			return a.approvePins(ctx, table, state, only, choice)
		})
	approve.Flags().StringVar(&choice.fingerprint, "fingerprint", "", "approve the definition with this fingerprint, and no other")
	approve.Flags().BoolVarP(&choice.yes, "yes", "y", false, "do not ask; without a terminal it never does")
	a.addJSONFlag(approve)
	return cmd
}

// checkPinned keeps a mistyped name from passing for one that has not changed.
func checkPinned(ctx context.Context, table *engine.Table, state *engine.State, only string) error {
	if only == "" || table.Config.Upstreams[only] != nil {
		return nil
	}
	if found, err := state.Pins.List(ctx, table.Config.Pins, only); err != nil || len(found) > 0 {
		return err
	}
	if namespace, _, _ := strings.Cut(only, ":"); table.Config.Upstreams[namespace] == nil {
		return engine.NoSuchUpstream(table.Config, namespace)
	}
	return fmt.Errorf("no tool %q is pinned; pins list shows those that are", only)
}

func (a *app) listPins(ctx context.Context, table *engine.Table, state *engine.State, only string) error {
	list, err := state.Pins.List(ctx, table.Config.Pins, only)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a, map[string][]pins.Pin{"pins": list})
	case len(list) == 0:
		linef(a.stdout, "nothing is pinned yet; tools are pinned when a gateway first sees them, or by: %s", a.commandLine("scan"))
		return nil
	}
	rows := [][]string{{"TOOL", "STATUS", "SINCE", "FINGERPRINT"}}
	for _, pin := range list {
		status, since, short := "pinned", "a drop-in", make([]string, len(pin.Fingerprints))
		if pin.Changed {
			status = "CHANGED"
		}
		if !pin.Configured {
			since = pin.Since.Local().Format(time.DateTime)
		}
		for i, fingerprint := range pin.Fingerprints {
			short[i] = fmt.Sprintf("%.15s", fingerprint)
		}
		rows = append(rows, []string{pin.Tool, status, since, strings.Join(short, " ")})
	}
	printRows(a.stdout, rows)
	return nil
}

func (a *app) diffPins(ctx context.Context, table *engine.Table, state *engine.State, only string) error {
	changes, err := state.Pins.Changes(ctx, table.Config.Pins, only)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a, map[string][]pins.Change{"changes": changes})
	case len(changes) == 0:
		linef(a.stdout, "no gateway has seen a change; to ask the servers now, run: %s", a.commandLine("scan"))
	}
	for i, change := range changes {
		if i > 0 {
			fmt.Fprintln(a.stdout)
		}
		fmt.Fprint(a.stdout, change.Diff())
		if !change.Latest {
			linef(a.stdout, "  this is not the definition seen last: it was replaced, or is another caller's")
		}
		if change.Configured {
			linef(a.stdout, "  a drop-in pins this tool; to approve, put the offered fingerprint under pins.tools")
		} else {
			linef(a.stdout, "  to approve: %s", a.commandLine("pins", "approve", change.Tool, "--fingerprint", change.Fingerprint))
		}
	}
	return nil
}

func (a *app) exportPins(ctx context.Context, table *engine.Table, state *engine.State, only string) error {
	dropIn, err := state.Pins.Export(ctx, table.Config.Pins, only)
	if err == nil {
		_, err = a.stdout.Write(dropIn)
	}
	return err
}

type pinChoice struct {
	fingerprint string
	yes         bool
}

func (a *app) approvePins(ctx context.Context, table *engine.Table, state *engine.State, only string, choice pinChoice) error {
	if only == "" {
		return misusef("name a tool as NS:TOOL, or an upstream as NS")
	}
	changes, err := state.Pins.Changes(ctx, table.Config.Pins, only)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(c pins.Change) bool {
		return c.Fingerprint != choice.fingerprint && (choice.fingerprint != "" || !c.Latest)
	})
	if len(changes) == 0 && choice.fingerprint != "" {
		return fmt.Errorf("no change of %q with that fingerprint awaits approval; pins diff shows those that do", only)
	}
	shown, asking := a.stdout, len(changes) > 0 && !choice.yes && isTerminal(a.stdin)
	if a.json || asking { // beside the question, wherever stdout goes
		shown = a.stderr
	}
	for _, change := range changes {
		fmt.Fprintln(shown, change.Diff())
	}
	if asking && !a.confirm(ctx, "Approve "+count(len(changes), "change")+"?") {
		return errors.New("nothing was approved")
	}
	if err := state.ApprovePins(ctx, table, decider(), changes...); err != nil {
		return err
	}
	if a.json {
		return printJSON(a, map[string][]pins.Change{"approved": changes})
	}
	for _, change := range changes {
		linef(a.stdout, "approved %s as %s", change.Tool, change.Fingerprint)
	}
	if len(changes) == 0 {
		linef(a.stdout, "no change of %s awaits approval", only)
	}
	return nil
}

// confirm asks the person at the terminal. An interrupt is a no, and leaves the read to end with the process.
func (a *app) confirm(ctx context.Context, question string) bool {
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

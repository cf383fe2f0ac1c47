package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/rawjson"
)

func (a *app) withheldCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "withheld [ID]",
		Short: "List the results that scanning kept from a model, or read one",
		Args:  optionalArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withState(func(_ *engine.Table, state *engine.State) error {
				kept, err := state.WithheldResults(cmd.Context())
				if err != nil {
					return err
				}
				if len(args) == 0 {
					return a.listWithheld(kept)
				}
				return a.showWithheld(cmd.Context(), state, kept, args[0])
			})
		},
	}
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) listWithheld(kept []engine.Withheld) error {
	if a.json {
		return printJSON(a, map[string][]engine.Withheld{"withheld": append([]engine.Withheld{}, kept...)})
	}
	if len(kept) == 0 {
		linef(a.stdout, "no result is withheld")
		return nil
	}
	rows := [][]string{{"ID", "TIME", "PRINCIPAL", "SCORE", "BYTES", "TOOL"}}
	for _, w := range kept {
		rows = append(rows, []string{w.ID, w.Time.Local().Format(time.DateTime), w.Principal, strconv.Itoa(w.Score), strconv.Itoa(w.Bytes), w.Tool})
	}
	printRows(a.stdout, rows)
	return nil
}

func (a *app) showWithheld(ctx context.Context, state *engine.State, kept []engine.Withheld, id string) error {
	result, err := state.WithheldResult(ctx, id)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(kept, func(w engine.Withheld) bool { return w.ID == id })
	if i < 0 || result == nil {
		return fmt.Errorf("no withheld result %q is kept; list those that are with: %s", id, a.commandLine("withheld"))
	}
	w := kept[i]
	if a.json {
		return printJSON(a, struct {
			engine.Withheld
			Result rawjson.Value `json:"result"`
		}{w, result})
	}
	linef(a.stdout, "%s, called by %s at %s, score %d", w.Tool, w.Principal, w.Time.Local().Format(time.DateTime), w.Score)
	printFindings(a.stdout, w.Findings)
	fmt.Fprintln(a.stdout, "\nWhat follows is the server's text. Do not paste it into a conversation with a model.")
	fmt.Fprintln(a.stdout)
	if message := result.Get("message"); message.IsString() {
		printText(a.stdout, message.Str())
	}
	printResult(a.stdout, result.With(rawjson.F("structuredContent", nil)))
	if structured := result.Get("structuredContent"); structured != nil { // it need not repeat the text
		linef(a.stdout, "%s", structured)
	}
	return nil
}

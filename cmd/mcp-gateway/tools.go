package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/search"
	"vanzik.dev/mcp-gateway/engine/upstream"
)

func (a *app) toolsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "List the tools that a caller may use, and what they cost in context",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSurvey(cmd.Context(), func(_ *engine.Gateway, survey *engine.Survey) error {
				if a.json {
					return printJSON(a, struct {
						Tools []engine.Tool `json:"tools"`
						engine.Cost
					}{survey.Tools, survey.Cost()})
				}
				a.printTools(survey.Tools)
				a.printCost(survey.Cost())
				return nil
			})
		},
	}
	a.addPrincipalFlag(cmd)
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

// withSurvey runs a command on what every upstream offers now. It fails if one is down, since the report then lacks its part.
func (a *app) withSurvey(ctx context.Context, report func(*engine.Gateway, *engine.Survey) error) error {
	return a.withGateway(func(g *engine.Gateway) error {
		survey, err := g.Survey(ctx, a.caller(g.Table()))
		if err != nil {
			return err
		}
		err = report(g, survey)
		for _, u := range survey.Upstreams {
			if u.Phase == upstream.Down {
				linef(a.stderr, "mcp-gateway: upstream %s is down, and left out: %s", u.Namespace, u.Error)
				err = cmp.Or(err, errReported)
			}
		}
		return err
	})
}

func (a *app) printTools(tools []engine.Tool) {
	const width = 80
	rows := [][]string{{"TOOL", "TOKENS", "DESCRIPTION"}}
	for _, tool := range tools {
		description, _ := search.Summary(tool.Definition)
		if letters := []rune(strings.Join(strings.Fields(description), " ")); len(letters) > width {
			description = string(letters[:width-1]) + "…"
		} else {
			description = string(letters)
		}
		rows = append(rows, []string{tool.ID, strconv.Itoa(tool.Tokens), description})
	}
	if len(tools) > 0 {
		printRows(a.stdout, rows)
	}
}

func (a *app) printCost(cost engine.Cost) {
	rows := [][]string{{"UPSTREAM", "STATUS", "TOOLS", "DENIED", "QUARANTINED", "TOKENS"}}
	var tools, denied, withheld int
	for _, u := range cost.Upstreams {
		tools, denied, withheld = tools+u.Tools, denied+u.Denied, withheld+u.Quarantined
		rows = append(rows, []string{
			u.Namespace, string(u.Phase), strconv.Itoa(u.Tools), strconv.Itoa(u.Denied), strconv.Itoa(u.Quarantined), strconv.Itoa(u.Tokens),
		})
	}
	if tools > 0 {
		fmt.Fprintln(a.stdout)
	}
	printRows(a.stdout, rows)
	fmt.Fprintln(a.stdout)
	linef(a.stdout, "%s, about %d tokens", count(tools, "tool"), cost.Tokens)
	if cost.Searching {
		linef(a.stdout, "a host gets the search tools in their place, about %d tokens", cost.ListedTokens)
	}
	if denied > 0 {
		linef(a.stdout, "what no rule could allow is not listed; for the reason, run: %s", a.commandLine("explain", "NS:TOOL"))
	}
	if withheld > 0 {
		linef(a.stdout, "for what is quarantined, run: %s", a.commandLine("scan"))
	}
}

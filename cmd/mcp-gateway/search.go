package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/search"
	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) searchCommand() *cobra.Command {
	var limit int
	var queries, catalogue string
	cmd := &cobra.Command{
		Use:   "search QUERY",
		Short: "Find tools as a model would, or measure the ranking",
		Example: `  mcp-gateway search "open a pull request"
  mcp-gateway search --evaluate queries.jsonl --catalogue catalogue.jsonl`,
		RunE: func(cmd *cobra.Command, words []string) error {
			query := strings.TrimSpace(strings.Join(words, " "))
			switch {
			case queries != "" && query != "":
				return noArgs(cmd, words)
			case queries != "":
				return a.evaluateSearch(cmd.Context(), catalogue, queries)
			case query == "":
				return misusef("QUERY is missing")
			case limit < 1:
				return misusef("--limit must be at least 1")
			}
			return a.withSurvey(cmd.Context(), func(g *engine.Gateway, survey *engine.Survey) error {
				found := g.Search(cmd.Context(), survey, query, limit)
				if a.json {
					return printJSON(a, map[string][]engine.Tool{"tools": found})
				}
				if a.printTools(found); len(found) == 0 {
					linef(a.stdout, "nothing matches, among %s", count(len(survey.Tools), "tool"))
				}
				return nil
			})
		},
	}
	f := cmd.Flags()
	f.IntVar(&limit, "limit", search.DefaultLimit, "how many tools to show")
	f.StringVar(&queries, "evaluate", "", "measure the ranking on these labelled queries (JSON Lines)")
	f.StringVar(&catalogue, "catalogue", "", "the tools that --evaluate ranks (JSON Lines)")
	cmd.MarkFlagsRequiredTogether("evaluate", "catalogue")
	a.addPrincipalFlag(cmd)
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) evaluateSearch(ctx context.Context, cataloguePath, queriesPath string) error {
	source := a.source(false)
	if usual, _ := schema.DefaultDir(); a.config == "" && source.Path == usual {
		if _, err := os.Stat(usual); err != nil {
			source.Path = "" // someone who has no config yet measures the defaults
		}
	}
	cfg, diagnostics := schema.Parse("defaults", nil)
	if source.Path != "" || source.Flags.Policy != "" {
		cfg, diagnostics = schema.Load(source)
	}
	if err := diagnostics.Err(); err != nil {
		return err
	}
	catalogue, err := os.Open(cataloguePath)
	if err != nil {
		return err
	}
	defer catalogue.Close()
	queries, err := os.Open(queriesPath)
	if err != nil {
		return err
	}
	defer queries.Close()
	evaluation, err := search.Evaluate(ctx, catalogue, queries, cfg.Search)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(a, evaluation)
	}
	_, err = fmt.Fprintln(a.stdout, strings.TrimRight(evaluation.String(), "\n"))
	return err
}

package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/schema"
)

type scanReport struct {
	Tools []engine.ItemStatus `json:"tools"`
	// Others are prompts, resources, templates and instructions.
	Others []engine.ItemStatus `json:"others"`
	// Unscanned are the upstreams that are down, and Exempt those whose config turns scanning off.
	Unscanned []engine.UpstreamStatus `json:"unscanned"`
	Exempt    []string                `json:"exempt,omitempty"`
}

func (a *app) scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Scan every upstream's definitions, and hold them against their pins",
		Long: "Start every upstream and scan its tools, prompts, resources and instructions, whether or not rules allow them.\n" +
			"It exits 1 if anything is quarantined or could not be scanned.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSurvey(cmd.Context(), func(g *engine.Gateway, survey *engine.Survey) error { return a.scan(g.Config(), survey) })
		},
	}
	a.addPrincipalFlag(cmd)
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) scan(cfg *schema.Config, survey *engine.Survey) (err error) {
	report := scanReport{Tools: []engine.ItemStatus{}, Others: []engine.ItemStatus{}, Unscanned: []engine.UpstreamStatus{}}
	quarantined, noted := 0, 0
	for _, item := range survey.Items {
		if item.Kind == catalog.Tool.String() {
			report.Tools = append(report.Tools, item)
		} else {
			report.Others = append(report.Others, item)
		}
		if item.Quarantined {
			quarantined++
		} else if item.Suspect || item.Changed {
			noted++
		}
	}
	for _, u := range survey.Upstreams {
		if u.Phase == upstream.Down {
			report.Unscanned = append(report.Unscanned, u)
		} else if cfg.Upstreams[u.Namespace].Scan.Definitions == schema.ScanOff {
			report.Exempt = append(report.Exempt, u.Namespace)
		}
	}
	if a.json {
		err = printJSON(a, report)
	} else {
		for _, last := range []bool{false, true} { // what matters most ends up nearest the prompt
			for _, item := range survey.Items {
				if item.Quarantined == last {
					a.printScanned(item)
				}
			}
		}
		for _, namespace := range report.Exempt {
			linef(a.stdout, "upstream %s has scan.definitions off, so only its pins were checked", namespace)
		}
		linef(a.stdout, "%s and %s of %s: %d quarantined, %d noted", count(len(report.Tools), "tool"),
			count(len(report.Others), "other definition"), count(len(survey.Upstreams)-len(report.Unscanned), "upstream"), quarantined, noted)
	}
	if quarantined > 0 {
		return cmp.Or(err, errReported)
	}
	return err
}

func (a *app) printScanned(item engine.ItemStatus) {
	switch {
	case item.Quarantined:
		linef(a.stdout, "QUARANTINED  %s %s, score %d: %s", item.Kind, item.Name, item.Score, item.Reason)
	case item.Reason != "":
		linef(a.stdout, "not offered  %s %s: %s", item.Kind, item.Name, item.Reason)
	case item.Suspect || item.Changed:
		linef(a.stdout, "noted  %s %s, score %d", item.Kind, item.Name, item.Score)
	default:
		return
	}
	printFindings(a.stdout, item.Findings)
	if item.Changed {
		linef(a.stdout, "  it differs from its pin; review it with: %s", a.commandLine("pins", "diff", item.Name))
	}
	fmt.Fprintln(a.stdout)
}

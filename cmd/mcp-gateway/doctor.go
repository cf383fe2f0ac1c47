package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
)

func (a *app) doctorCommand() *cobra.Command {
	var doctor engine.Doctor
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, each upstream and the running gateways, and say what to do next",
		Long:  "Check the config, the state, each upstream and the running gateways, and say what to do next.\nIt starts every upstream, and exits 1 if it finds a problem.",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if doctor.Wait <= 0 {
				return misusef("--wait must be longer than 0s")
			}
			a.noteUnusedDir()
			doctor.Source, doctor.Principal = a.source(false), a.principal
			doctor.Options = a.options(engine.ModeCommand, &logs{Logger: slog.New(slog.DiscardHandler)}) // the report says it all
			found, err := doctor.Examine(cmd.Context())
			return cmp.Or(err, a.printCheckup(found))
		},
	}
	cmd.Flags().DurationVar(&doctor.Wait, "wait", 20*time.Second, "how long each upstream may take to start")
	a.addPrincipalFlag(cmd)
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printCheckup(found []engine.Diagnosis) (err error) {
	counts := map[engine.Health]int{}
	for _, d := range found {
		if counts[d.Health]++; a.json {
			continue
		}
		linef(a.stdout, "%-8s %s: %s", d.Health, d.Subject, d.Message)
		for _, line := range d.Detail {
			linef(a.stdout, "         | %s", line)
		}
		if d.Fix != "" {
			linef(a.stdout, "         next: %s", d.Fix)
		}
	}
	if a.json {
		err = printJSON(a, struct {
			Healthy bool               `json:"healthy"`
			Checks  []engine.Diagnosis `json:"checks"`
		}{counts[engine.Problem] == 0, found})
	} else {
		fmt.Fprintf(a.stdout, "\n%s, %s\n", count(counts[engine.Problem], "problem"), count(counts[engine.Warning], "warning"))
	}
	if counts[engine.Problem] > 0 {
		return cmp.Or(err, errReported)
	}
	return err
}

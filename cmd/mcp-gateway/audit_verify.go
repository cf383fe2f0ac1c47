package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/audit"
)

func (a *app) auditVerifyCommand() *cobra.Command {
	var headsFile string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the log is as it was written",
		Long:  "Check that the log is as it was written. Exits 1, naming the first problem of each chain, if it is not.",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var heads []audit.Head
			if cmd.Flags().Changed("heads") { // an empty name must not pass for a check against heads
				data, err := os.ReadFile(headsFile)
				if err != nil {
					return err
				}
				if heads, err = audit.ParseHeads(data); err != nil {
					return fmt.Errorf("%s: %w", headsFile, err)
				}
			}
			return a.withState(func(table *engine.Table, state *engine.State) error {
				progress := a.newProgress("verifying")
				report, err := audit.Verify(cmd.Context(), state.AuditOptions(table.Config, nil), heads, progress.update)
				if progress.clear(); err != nil {
					return err
				}
				return a.reportVerified(report, audit.Dir(table.Config.Gateway.StateDir))
			})
		},
	}
	cmd.Flags().StringVar(&headsFile, "heads", "", "also hold the log against this `file` from audit heads")
	a.addStateFlags(cmd)
	return cmd
}

type verification struct {
	Valid bool   `json:"valid"`
	Dir   string `json:"dir"`
	audit.Report
}

func (a *app) reportVerified(report audit.Report, dir string) (err error) {
	valid := len(report.Problems) == 0
	if a.json {
		err = printJSON(a, verification{valid, dir, report})
	} else {
		a.printVerified(report, dir)
	}
	if err == nil && !valid {
		return errReported
	}
	return err
}

func (a *app) printVerified(report audit.Report, dir string) {
	for _, problem := range report.Problems {
		fmt.Fprintf(a.stdout, "%s (%s)\n", problem, problem.Kind)
	}
	switch {
	case len(report.Problems) > 0:
		fmt.Fprintf(a.stdout, "%s FAILS verification: %s\n", dir, count(len(report.Problems), "problem"))
		return
	case report.Files == 0:
		fmt.Fprintf(a.stdout, "%s has no entries yet\n", dir)
	default:
		fmt.Fprintf(a.stdout, "%s is intact: %s in %s, from %s\n", dir, entries(report.Entries), count(report.Files, "file"), count(report.Chains, "chain"))
	}
	if report.Unanchored > 0 {
		fmt.Fprintf(a.stdout, "not anchored, so their removal would go unnoticed: the last %s of running or killed gateways\n", entries(report.Unanchored))
	}
	if report.TornLines > 0 {
		fmt.Fprintf(a.stdout, "passed over: %s that a crash left\n", count(report.TornLines, "unfinished line"))
	}
	if report.RetiredHeads > 0 {
		fmt.Fprintf(a.stdout, "not checked, since retention has removed their entries: %s\n", count(report.RetiredHeads, "exported head"))
	}
}

func entries(n int64) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprintf("%d entries", n)
}

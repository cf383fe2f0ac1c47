package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/redact"
)

func (a *app) auditTailCommand() *cobra.Command {
	var (
		filter      audit.Filter
		lines       int
		all, follow bool
	)
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Print the latest entries, and perhaps follow",
		Long:  "Print the latest entries that match every filter, oldest first. With --json, each is the log's own line.",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if d := filter.Decision; d != "" && !slices.Contains([]string{audit.Allow, audit.Deny, audit.RequireApproval}, strings.ToUpper(d)) {
				return misusef("--decision is %q; it must be allow, deny or require_approval", d)
			}
			if lines < 0 {
				return misusef("--lines cannot be negative; for every entry, use --all")
			}
			if all || !filter.Since.IsZero() && !cmd.Flags().Changed("lines") {
				lines = audit.All
			}
			return a.auditTail(cmd.Context(), filter, lines, follow)
		},
	}
	f := cmd.Flags()
	f.IntVarP(&lines, "lines", "n", 20, "how many entries; with --since, all of them")
	f.BoolVar(&all, "all", false, "print every entry that matches")
	f.BoolVarP(&follow, "follow", "f", false, "go on printing new entries, from every gateway")
	addTimeFlag(cmd, &filter.Since, "since", "entries from")
	addTimeFlag(cmd, &filter.Until, "until", "entries before")
	f.StringVar(&filter.Type, "type", "", "check, outcome, or an event such as approval or reload")
	f.StringVar(&filter.Tool, "tool", "", "a pattern on ns:name, such as 'fs:*'")
	f.StringVar(&filter.Principal, "principal", "", "one caller's entries")
	f.StringVar(&filter.SessionID, "session", "", "one host's entries, as mcp-gateway:NAME")
	f.StringVar(&filter.CallID, "call", "", "one call's entries")
	f.StringVar(&filter.Decision, "decision", "", "checks that ended in allow, deny or require_approval")
	f.BoolVar(&filter.Flagged, "flagged", false, "outcomes in which scanning found something")
	f.StringVar(&filter.Text, "grep", "", "entries that hold this text")
	cmd.MarkFlagsMutuallyExclusive("lines", "all")
	a.addStateFlags(cmd)
	return cmd
}

func (a *app) auditTail(ctx context.Context, filter audit.Filter, lines int, follow bool) error {
	table, err := a.load(false)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	defer out.Flush()
	for entry, err := range audit.Tail(ctx, table.Config.Gateway.StateDir, filter, lines, follow) {
		if err != nil {
			return err
		}
		line := string(entry.Raw)
		if !a.json {
			line = redact.Visible(describeEntry(&entry))
		}
		if _, err = fmt.Fprintln(out, line); err == nil && follow {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

// describeEntry gives the time, what happened, to whom and in which call, and then the particulars.
func describeEntry(e *audit.Entry) string {
	what, details := e.Type, []string{}
	switch {
	case e.Request != nil && e.Result != nil:
		q := e.Request
		what = e.Result.Decision
		if subject := cmp.Or(q.Path, q.URL, q.Domain, q.Command); subject != e.Tool {
			details = append(details, strings.TrimSpace(q.Scope+" "+q.Action)+" "+subject)
		}
		if len(q.Arguments) > len("{}") {
			details = append(details, string(q.Arguments))
		}
		if details = append(details, e.Result.MatchedRule, e.Result.ApprovalID); what != audit.Allow {
			details = append(details, e.Result.Reason)
		}
	case e.Outcome != nil:
		what = e.Outcome.Status
		details = append(details, fmt.Sprintf("%.1f ms", e.DurationMS), e.Outcome.Detail)
		if len(e.Outcome.Findings) > 0 {
			details = append(details, "flagged: "+strings.Join(e.Outcome.Findings, ", "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Fields)) {
		if name != "tool" || e.Tool == "" {
			details = append(details, fmt.Sprintf("%s=%q", name, e.Fields[name]))
		}
	}
	columns := slices.Concat([]string{e.Timestamp.Local().Format(time.DateTime), fmt.Sprintf("%-16s", what), e.Principal, e.CallID, e.Tool}, details)
	return strings.Join(slices.DeleteFunc(columns, func(column string) bool { return column == "" }), "  ")
}

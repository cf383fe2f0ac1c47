package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/replay"
	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) replayCommand() *cobra.Command {
	var options replay.Options
	var suggest bool
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "List the recorded calls that the config would now decide differently",
		Long: "Judge the calls in the audit log by the config as it now stands, and list each decision that would change.\n" +
			"Nothing is started or called. Exits 1 if any would change. To try a drop-in before it ships, add --policy FILE to -c.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			table, err := a.load(false)
			if err != nil {
				return err
			}
			progress := a.newProgress("replaying")
			defer progress.clear()
			options.Config, options.Rules, options.Progress = table.Config, table.Replayer(), progress.update
			if suggest {
				return a.suggest(cmd.Context(), options, progress)
			}
			return a.replay(cmd.Context(), options, progress)
		},
	}
	f := cmd.Flags()
	f.BoolVar(&suggest, "suggest", false, "print the narrowest drop-in that allows the recorded calls")
	addTimeFlag(cmd, &options.Since, "since", "calls from")
	f.StringVar(&options.Tool, "tool", "", "a pattern on ns:name, such as 'fs:*'")
	f.StringVar(&options.Principal, "principal", "", "one caller's calls")
	a.addStateFlags(cmd)
	return cmd
}

// replay prints changes as they are found, since there may be too many to hold.
func (a *app) replay(ctx context.Context, options replay.Options, progress *progressLine) error {
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	defer out.Flush()
	encoder, separator, watched := json.NewEncoder(out), "\n", isTerminal(a.stdout)
	if encoder.SetEscapeHTML(false); a.json {
		fmt.Fprint(out, `{"changes":[`)
	}
	totals, err := replay.Compare(ctx, options, func(change replay.Change) (err error) {
		if a.json {
			fmt.Fprint(out, separator)
			separator, err = ",", encoder.Encode(change)
		} else {
			_, err = fmt.Fprintln(out, redact.Visible(describeChange(change)))
		}
		if watched {
			progress.clear()
			return out.Flush()
		}
		return err
	})
	if progress.clear(); err != nil {
		return err
	}
	if a.json {
		fmt.Fprintf(out, `],"calls":%d,"changed":%d,"undecidable":%d,"remote":%d}`+"\n", totals.Calls, totals.Changed, totals.Undecidable, totals.Remote)
	} else {
		if totals.Remote > 0 {
			fmt.Fprintf(out, "not replayed: %s answered for other machines\n", count(totals.Remote, "check"))
		}
		fmt.Fprintf(out, "%s replayed: %d would change, %d undecidable\n", count(totals.Calls, "call"), totals.Changed, totals.Undecidable)
	}
	if totals.Changed > 0 {
		err = errReported
	}
	return cmp.Or(out.Flush(), err)
}

func describeChange(c replay.Change) string {
	reason := c.Reason
	if !strings.Contains(reason, c.Subject) {
		reason = c.Subject + ": " + reason
	}
	if c.Pos != (schema.Pos{}) {
		reason += " (" + c.Pos.String() + ")"
	}
	return strings.Join([]string{c.Time.Local().Format(time.DateTime), c.Was + " -> " + c.Now, c.Principal, c.CallID, c.Tool, reason}, "  ")
}

func (a *app) suggest(ctx context.Context, options replay.Options, progress *progressLine) error {
	suggestion, err := replay.Suggest(ctx, options)
	if progress.clear(); err != nil {
		return err
	}
	if a.json {
		return printJSON(a, suggestion)
	}
	_, err = fmt.Fprint(a.stdout, suggestion.YAML)
	return err
}

package main

import (
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) approveCommand() *cobra.Command {
	var lasts time.Duration
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Let a pending call through, once or for a while",
		Args:  oneApprovalID,
		RunE: func(cmd *cobra.Command, args []string) error {
			consequence := "The identical call now goes through, once."
			if cmd.Flags().Changed("for") {
				if lasts <= 0 {
					return misusef("--for must be above zero, such as 1h")
				}
				consequence = "This principal may now call this tool on the subjects shown, with any other arguments.\n" +
					"To end that early: " + a.commandLine("revoke", args[0])
			}
			return a.withState(func(table *engine.Table, state *engine.State) error {
				request, err := state.DecideApproval(cmd.Context(), table, args[0], true, approval.Decision{By: decider(), For: lasts})
				if err != nil {
					return err
				}
				return a.showApproval(request, consequence)
			})
		},
	}
	cmd.Flags().Func("for", "allow this tool on the subjects shown, with any other arguments, for a `duration` such as 1h", func(text string) (err error) {
		lasts, err = schema.ParseDuration(text)
		return err
	})
	a.addStateFlags(cmd)
	return cmd
}

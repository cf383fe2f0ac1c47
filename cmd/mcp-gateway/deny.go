package main

import (
	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/approval"
)

func (a *app) denyCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "deny ID",
		Short: "Refuse a pending call, or overrule an unused approval or a grant",
		Args:  oneApprovalID,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withState(func(table *engine.Table, state *engine.State) error {
				request, err := state.DecideApproval(cmd.Context(), table, args[0], false, approval.Decision{By: decider(), Reason: reason})
				if err != nil {
					return err
				}
				return a.showApproval(request, "The identical call is refused until then. To lift that: "+a.commandLine("revoke", request.ID))
			})
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "what the model is told")
	a.addStateFlags(cmd)
	return cmd
}

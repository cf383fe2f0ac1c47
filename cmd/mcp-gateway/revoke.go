package main

import (
	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/approval"
)

func (a *app) revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke ID",
		Short: "Withdraw a grant, an unused approval or a denial",
		Args:  oneApprovalID,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withState(func(table *engine.Table, state *engine.State) error {
				request, err := state.RevokeApproval(cmd.Context(), table, args[0], approval.Decision{By: decider()})
				if err != nil {
					return err
				}
				return a.showApproval(request, "The next such call asks afresh.")
			})
		},
	}
	a.addStateFlags(cmd)
	return cmd
}

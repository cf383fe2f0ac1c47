package main

import (
	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
)

func (a *app) logoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logout NS",
		Short: "Remove an upstream's OAuth tokens, and ask its server to revoke them",
		Args:  oneArg("NS"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withState(func(table *engine.Table, state *engine.State) error {
				err := state.Logout(cmd.Context(), table, args[0])
				if err == nil {
					linef(a.stdout, "signed out of %s", args[0])
				}
				return err
			})
		},
	}
	a.addConfigFlags(cmd)
	return cmd
}

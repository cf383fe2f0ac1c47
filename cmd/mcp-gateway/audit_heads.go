package main

import (
	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/audit"
)

func (a *app) auditHeadsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "heads",
		Short: "Print how far each chain has come, as JSON to keep elsewhere",
		Long: "Print how far each chain has come, as JSON. Keep it where the gateway's user cannot write,\n" +
			"and give it to audit verify --heads: then not even the key can hide a change to what came before.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withState(func(table *engine.Table, state *engine.State) error {
				heads, err := audit.ExportHeads(cmd.Context(), state.AuditOptions(table.Config, nil))
				if err != nil {
					return err
				}
				return printJSON(a, heads)
			})
		},
	}
	a.addStateFlags(cmd)
	return cmd
}

package main

import (
	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a drop-in, for editors",
		Args:  noArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := a.stdout.Write(schema.JSONSchema())
			return err
		},
	}
}

package main

import (
	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/host"
)

func (a *app) stdioCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stdio",
		Short: "Serve one host over stdin and stdout (the default)",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.loadService()
			if err != nil {
				return err
			}
			defer s.logs.close()
			if isTerminal(a.stdin) {
				s.logs.Info("waiting for an MCP host on stdin; for the commands, run mcp-gateway --help")
			}
			return s.run(a.options(engine.ModeStdio, s.logs), func(g *engine.Gateway) error {
				return host.ServeStdio(cmd.Context(), g, a.caller(s.table), a.stdin, a.stdout)
			})
		},
	}
	a.addConfigFlags(cmd)
	a.addPrincipalFlag(cmd)
	return cmd
}

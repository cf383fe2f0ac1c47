package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/schema"
	"vanzik.dev/mcp-gateway/schema/setup"
)

func (a *app) addCommand() *cobra.Command {
	var server setup.Addition
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "add NS (URL | -- COMMAND...)",
		Short: "Write a drop-in for one server",
		Long: "Write a drop-in for one server, with rules under which it works. A running gateway picks it up.\n" +
			"A secret that is written out goes to the private env file; '${NAME}' stays a reference.",
		Example: "  mcp-gateway add fs -- npx -y @modelcontextprotocol/server-filesystem ~/work\n" +
			"  mcp-gateway add docs https://mcp.example.com/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case len(args) == 2 && (strings.HasPrefix(args[1], "http://") || strings.HasPrefix(args[1], "https://")),
				len(args) == 2 && dash < 0 && strings.HasPrefix(args[1], "${"):
				server.URL = args[1]
			case len(args) >= 2 && dash == 1:
				server.Command = args[1:]
			default:
				return misusef("give a name, and then an http:// or https:// URL, or -- and a command")
			}
			server.Namespace = args[0]
			_, err := a.carryOut(dryRun, func(options setup.Options) (*setup.Plan, error) { return setup.Add(options, server) })
			if err == nil && !a.json && !dryRun {
				fmt.Fprintf(a.stdout, "\nTo see its tools:\n  %s\n", a.commandLine("tools"))
			}
			return err
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; if it belongs to the server's command, put -- before the command", err)
	})
	cmd.Flags().StringArrayVarP(&server.Env, "env", "e", nil, "a variable for a local server, as NAME=value")
	cmd.Flags().StringArrayVarP(&server.Headers, "header", "H", nil, "a header for a remote server, as 'Name: value'")
	cmd.Flags().StringVar(&server.Preset, "preset", "", "for a server that is not recognised: "+strings.Join(schema.PresetNames(), ", "))
	a.addPlanFlags(cmd, &dryRun)
	return cmd
}

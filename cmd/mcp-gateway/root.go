package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// The groups of commands in the help.
const (
	groupRun    = "run"
	groupPolicy = "policy"
	groupReview = "review"
	groupSetup  = "setup"
)

func (a *app) rootCommand() *cobra.Command {
	root := a.stdioCommand()
	root.Use, root.Version = "mcp-gateway", release()
	root.Short = "One gateway between MCP hosts and their servers"
	root.Long = "mcp-gateway sits between MCP hosts and their servers, and decides every call by policy.\n" +
		"With no command it serves one host over stdio. To begin: mcp-gateway init"
	root.SilenceErrors, root.SilenceUsage, root.SuggestionsMinimumDistance = true, true, 2
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("mcp-gateway {{.Version}}\n")
	root.PersistentFlags().StringVarP(&a.config, "config", "c", "",
		"directory of drop-ins, or one file (default $MCP_GATEWAY_CONFIG, else the per-user directory)")

	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, command := range commands {
			command.GroupID = id
			root.AddCommand(command)
		}
	}
	group(groupRun, "Run the gateway:",
		a.stdioCommand(),
		a.serveCommand(),
	)
	group(groupPolicy, "Try a config:",
		a.validateCommand(),
		a.explainCommand(),
		a.callCommand(),
		a.toolsCommand(),
		a.searchCommand(),
		a.scanCommand(),
	)
	group(groupReview, "Review what happened:",
		a.dashboardCommand(),
		a.approvalsCommand(),
		a.approveCommand(),
		a.denyCommand(),
		a.revokeCommand(),
		a.pinsCommand(),
		a.withheldCommand(),
		a.auditCommand(),
		a.replayCommand(),
	)
	group(groupSetup, "Set up:",
		a.initCommand(),
		a.addCommand(),
		a.doctorCommand(),
		a.loginCommand(),
		a.logoutCommand(),
		a.tokenCommand(),
		a.schemaCommand(),
	)
	return root
}

// noArgs refuses a stray word, and shows it: the usual cause is a value that needed quotes.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	message := fmt.Sprintf("unexpected argument %q", args[0])
	if upstream := cmd.Flags().Lookup("upstream"); upstream != nil && upstream.Changed {
		message += `; quote the whole value, as in --upstream "fs:npx -y some-server"`
	} else if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		message += "; did you mean " + strings.Join(near, " or ") + "?"
	}
	return misusef("%s", message)
}

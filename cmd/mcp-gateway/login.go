package main

import (
	"context"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
)

func (a *app) loginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login NS",
		Short: "Sign in to a remote upstream with OAuth",
		Long:  "Sign in to a remote upstream with OAuth. Running gateways use the login at once.",
		Args:  oneArg("NS"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withState(func(table *engine.Table, state *engine.State) error {
				err := state.Login(cmd.Context(), table, args[0], func(url string) {
					linef(a.stderr, "To sign in to %s, open this address in a browser on this machine:", args[0])
					linef(a.stdout, "%s", url)
					if !noBrowser && isTerminal(a.stderr) {
						openInBrowser(cmd.Context(), url)
					}
				})
				if err == nil {
					linef(a.stdout, "signed in to %s", args[0])
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	a.addConfigFlags(cmd)
	return cmd
}

// openInBrowser is a courtesy, and may fail: the address has been printed.
func openInBrowser(ctx context.Context, url string) {
	words := []string{"xdg-open", url}
	switch runtime.GOOS {
	case "darwin":
		words = []string{"open", url}
	case "windows":
		words = []string{"rundll32", "url.dll,FileProtocolHandler", url}
	}
	// The opener may become the browser, which outlives this command.
	if opener := exec.CommandContext(context.WithoutCancel(ctx), words[0], words[1:]...); opener.Start() == nil {
		_ = opener.Process.Release()
	}
}

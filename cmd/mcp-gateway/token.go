package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) tokenCommand() *cobra.Command {
	var admin, selfApprove bool
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Make a bearer token for serve, and print the drop-in that admits it",
		Long: "Make a bearer token for a principal. Stdout is a drop-in that holds only the token's hash.\n" +
			"The token itself is shown once, on stderr, and is stored nowhere.",
		Example: "  mcp-gateway token alice > gateway.d/30-alice.yaml",
		Args:    oneArg("NAME"),
		RunE: func(_ *cobra.Command, args []string) error {
			name := args[0]
			if name == "" || strings.ContainsFunc(name, func(r rune) bool {
				return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.@+", r)
			}) {
				return misusef("%q cannot name a principal; use letters, digits and - _ . @ +", name)
			}
			token, hash := auth.NewToken()
			dropIn := fmt.Sprintf("principals:\n  %q:\n    token_sha256: %q\n", name, hash)
			if admin {
				dropIn += "    admin: true\n"
			}
			if selfApprove {
				dropIn += "    self_approve: true\n"
			}
			if _, diagnostics := schema.Parse("token", []byte(dropIn)); diagnostics.Err() != nil {
				return diagnostics.Err()
			}
			person, done, err := a.secretOutput()
			if err != nil {
				return err
			}
			defer done()
			if _, err := io.WriteString(a.stdout, dropIn); err != nil {
				return err
			}
			_, err = fmt.Fprintf(person, "# The token of %s, shown only this once. A host sends it as:\n# Authorization: Bearer %s\n", name, token)
			return err
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "let the principal use the dashboard and the admin API")
	cmd.Flags().BoolVar(&selfApprove, "self-approve", false, "let the principal approve its own calls in its host")
	return cmd
}

// secretOutput returns stderr, or the terminal if stderr is a file. With no terminal, that file must not be the drop-in.
func (a *app) secretOutput() (_ io.Writer, done func(), _ error) {
	errFile := regularFile(a.stderr)
	if errFile == nil {
		return a.stderr, func() {}, nil
	}
	device := "/dev/tty"
	if runtime.GOOS == "windows" {
		device = "CONOUT$"
	}
	if terminal, err := os.OpenFile(device, os.O_WRONLY, 0); err == nil {
		return terminal, func() { terminal.Close() }, nil
	}
	if outFile := regularFile(a.stdout); outFile != nil && os.SameFile(outFile, errFile) {
		return nil, nil, misusef("stdout and stderr are one file, so the token would be saved in the drop-in; redirect only stdout")
	}
	return a.stderr, func() {}, nil
}

func regularFile(w io.Writer) os.FileInfo {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info
		}
	}
	return nil
}

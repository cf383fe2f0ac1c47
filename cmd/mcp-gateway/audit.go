package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Read and verify the audit log",
		Args:  noArgs,
		RunE:  func(*cobra.Command, []string) error { return misusef("audit needs one of: tail, verify, heads") },

		SuggestionsMinimumDistance: 2,
	}
	cmd.AddCommand(a.auditTailCommand(), a.auditVerifyCommand(), a.auditHeadsCommand())
	return cmd
}

// addTimeFlag adds a flag that takes a moment, or how long ago it was.
func addTimeFlag(cmd *cobra.Command, moment *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage+" this `time`: an age such as 30m or 7d, a date, or RFC 3339", func(text string) error {
		if age, err := schema.ParseDuration(text); err == nil {
			*moment = time.Now().Add(-age)
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
			if parsed, err := time.ParseInLocation(layout, text, time.Local); err == nil {
				*moment = parsed
				return nil
			}
		}
		return errors.New("write an age such as 30m or 7d, a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z")
	})
}

package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/policy"
)

func (a *app) explainCommand() *cobra.Command {
	var about target
	var question engine.Question
	cmd := &cobra.Command{
		Use:   "explain NS:TOOL",
		Short: "Show how a call would be decided, and by which rule",
		Long:  "Show each check that a call would make, and the rule that decides it.\nIt starts nothing, and exits 0 whatever the decision.",
		Example: `  mcp-gateway explain fs:read_text_file --args '{"path": "~/.ssh/id_rsa"}'
  mcp-gateway explain mail:send --principal alice --prior fs:read_text_file
  mcp-gateway explain --resource fs:file:///etc/hosts`,
		Args: oneArg("NS:TOOL"),
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := about.arguments(a.stdin)
			if err != nil {
				return err
			}
			table, err := a.load(true)
			if err != nil {
				return err
			}
			question.Kind, question.Name, question.Args, question.Principal = about.kind().String(), args[0], string(text), a.principal
			explanation, err := table.Explain(question)
			if err != nil {
				return misuse{err}
			}
			if a.json {
				return printJSON(a, explanation)
			}
			printExplanation(a.stdout, explanation)
			return nil
		},
	}
	about.addFlags(cmd)
	cmd.Flags().StringArrayVar(&question.Prior, "prior", nil, "a call, as NS:TOOL, that counts as just made (repeatable)")
	cmd.Flags().BoolVar(&question.Flagged, "flagged", false, "suppose that a result was just flagged")
	a.addPrincipalFlag(cmd)
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func printExplanation(w io.Writer, e *engine.Explanation) {
	deciding := e.Checks[slices.IndexFunc(e.Checks, func(c engine.ExplainedCheck) bool { return c.Deciding })]
	linef(w, "%s  %s, called by %s", e.Decision, e.Name, e.Principal)
	if e.Decision != policy.Allow {
		linef(w, "  %s", deciding.Reason)
	}
	fmt.Fprintln(w)
	for i, check := range e.Checks {
		decides := ""
		if check.Deciding && e.Decision != policy.Allow {
			decides = "  <- decides the call"
		}
		linef(w, "%2d. %s  %s: %s%s", i+1, check.Decision, check.Scope, check.Description, decides)
		if check.Source == "" {
			linef(w, "    %s, which is built in", check.MatchedRule)
		} else {
			linef(w, "    %s at %s", check.MatchedRule, check.Source)
		}
		if check.Decision != policy.Allow && !check.Deciding {
			linef(w, "    %s", check.Reason)
		}
	}
	if e.Mapping != "" || len(e.Screened)+len(e.Limits)+len(e.Notes) > 0 {
		fmt.Fprintln(w)
	}
	if e.Mapping != "" {
		linef(w, "mapping: %s", e.Mapping)
	}
	for _, subject := range e.Screened {
		linef(w, "mentioned, and stopped by no rule: %s", subject.String())
	}
	for _, limit := range e.Limits {
		linef(w, "rate limit: %s per %s, at %s", count(limit.MaxRequests, "call"), limit.Window, limit.Source)
	}
	for _, note := range e.Notes {
		linef(w, "note: %s", note)
	}
}

package main

import (
	"context"
	"fmt"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/redact"
)

// maxListed is how much of one value a list shows. A single request is shown whole.
const maxListed = 2000

func (a *app) approvalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approvals [ID]",
		Short: "List the calls that await approval and the grants in force, or show one in full",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return oneApprovalID(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withState(func(_ *engine.Table, state *engine.State) error {
				if len(args) == 0 {
					return a.listApprovals(cmd.Context(), state.Approvals)
				}
				request, err := state.Approvals.Get(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				return a.showApproval(request, "")
			})
		},
	}
	a.addStateFlags(cmd)
	return cmd
}

// addStateFlags adds the flags of a command that reports on a state directory, whichever way its config was given.
func (a *app) addStateFlags(cmd *cobra.Command) {
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
}

func oneApprovalID(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return misusef("give the id of a request; `mcp-gateway approvals` lists them")
	case !approval.ValidID(args[0]):
		return misusef("%.60q is not an id, which is ap_ and 32 hex digits", args[0])
	}
	return noArgs(cmd, args[1:])
}

type approvalList struct {
	Pending []approval.Request `json:"pending"`
	Grants  []approval.Request `json:"grants"`
}

func (a *app) listApprovals(ctx context.Context, queue *approval.Queue) (err error) {
	var list approvalList
	if list.Pending, err = queue.Pending(ctx); err != nil {
		return err
	}
	if list.Grants, err = queue.Grants(ctx); err != nil {
		return err
	}
	if a.json {
		return printJSON(a, list)
	}
	for _, request := range append(list.Pending, list.Grants...) {
		fmt.Fprintln(a.stdout, a.describeApproval(request, true))
	}
	fmt.Fprintf(a.stdout, "%s pending, %s in force\n", count(len(list.Pending), "call"), count(len(list.Grants), "grant"))
	if len(list.Pending) > 0 {
		fmt.Fprintf(a.stdout, "To let one through: %s\n", a.commandLine("approve", "ID"))
	}
	return nil
}

// showApproval prints a request in full, and what follows from its state.
func (a *app) showApproval(request approval.Request, consequence string) error {
	if a.json {
		return printJSON(a, request)
	}
	_, err := fmt.Fprint(a.stdout, a.describeApproval(request, false))
	if consequence != "" {
		fmt.Fprintf(a.stdout, "\n%s\n", consequence)
	}
	return err
}

func (a *app) describeApproval(r approval.Request, brief bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s  %s", r.ID, r.State)
	if left := time.Until(r.Expires).Round(time.Second); left > 0 && r.State != approval.Spent {
		fmt.Fprintf(&out, ", for %s more", left)
	}
	out.WriteByte('\n')
	row := func(label, text string) {
		if text == "" {
			return
		}
		rest := ""
		if brief && len(text) > maxListed {
			rest = fmt.Sprintf("… and %d more bytes that are NOT SHOWN; see %s", len(text)-maxListed, a.commandLine("approvals", r.ID))
			text = strings.ToValidUTF8(text[:maxListed], "")
		}
		fmt.Fprintf(&out, "  %-10s %s%s\n", label, redact.Visible(text), rest)
	}
	row("tool", r.Tool)
	row("arguments", string(r.Args.With()))
	for _, s := range r.Subjects {
		if s.Value != r.Tool {
			row("subject", s.String())
		}
	}
	row("why", r.Why)
	row("principal", r.Principal)
	row("host", strings.TrimPrefix(r.Agent, "mcp-gateway:"))
	row("upstream", r.Target)
	row("asked", r.Created.Local().Format(time.DateTime))
	row("decider", r.By)
	row("reason", r.Reason)
	return out.String()
}

// decider names the person at this terminal, for the audit.
func decider() string {
	if u, err := user.Current(); err == nil && u.Username != "" {
		return u.Username + " at a terminal"
	}
	return "a person at a terminal"
}

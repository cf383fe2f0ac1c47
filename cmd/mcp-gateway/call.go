package main

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

func (a *app) callCommand() *cobra.Command {
	var about target
	cmd := &cobra.Command{
		Use:   "call NS:TOOL",
		Short: "Make one real call, through policy, scanning and the audit",
		Long:  "Make one real call, as a host would. It exits 1 if the call is refused or fails.",
		Example: `  mcp-gateway call fs:read_text_file --args '{"path": "~/work/README.md"}'
  mcp-gateway call --prompt docs:summarise --args '{"topic": "tls"}'
  mcp-gateway call --resource docs:docs://index`,
		Args: oneArg("NS:TOOL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := about.arguments(a.stdin)
			if err != nil {
				return err
			}
			arguments, err := wire.ParseObject(text)
			if err != nil {
				return misusef("--args cannot be read: %v", err)
			}
			return a.withGateway(func(g *engine.Gateway) error {
				return a.printReply(g.Call(cmd.Context(), a.caller(g.Table()), about.kind(), args[0], arguments))
			})
		},
	}
	about.addFlags(cmd)
	a.addPrincipalFlag(cmd)
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printReply(reply wire.Frame) (err error) {
	switch {
	case a.json && reply.Error != nil:
		err = printJSON(a, rawjson.Object(rawjson.F("error", reply.Error)))
	case a.json:
		err = printJSON(a, reply.Result)
	case reply.Error != nil:
		printText(a.stderr, "mcp-gateway: "+reply.Error.Get("message").Str())
	default:
		printResult(a.stdout, reply.Result)
	}
	if reply.Error != nil || reply.Result.Get("isError").IsTrue() {
		return cmp.Or(err, errReported)
	}
	return err
}

// printResult prints the text of a tool's, prompt's or resource's result, and a line for each part that is not text.
func printResult(w io.Writer, result rawjson.Value) {
	parts := 0
	for _, key := range []string{"content", "contents", "messages"} {
		for part := range result.Get(key).Elements() {
			if parts++; key == "messages" {
				linef(w, "[%s]", part.Get("role").Str())
				part = part.Get("content")
			}
			if embedded := part.Get("resource"); embedded.IsObject() {
				part = embedded
			}
			if text := part.Get("text"); text.IsString() {
				printText(w, text.Str())
			} else {
				linef(w, "[%s %s; --json has it in full]",
					cmp.Or(part.Get("type").Str(), "resource"), cmp.Or(part.Get("uri").Str(), part.Get("mimeType").Str()))
			}
		}
	}
	if structured := result.Get("structuredContent"); parts == 0 && structured != nil {
		linef(w, "%s", structured)
	}
}

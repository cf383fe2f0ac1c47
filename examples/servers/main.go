// Command servers holds the sample MCP servers of gateway.d and the demo. Each speaks stdio, through the official Go SDK.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const usage = `usage: servers NAME

  files DIR    lists, reads and writes the files in DIR
  tracker      an issue tracker; a stranger has put instructions for the model in issue 2
  calculator   one of its two tools has instructions for the model in its description
  weather      changes its tool's definition after the first call
  cloud        hundreds of tools, which only say what they would have done
`

func main() {
	server := newServer(os.Args[1:])
	if server == nil {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		fmt.Fprintln(os.Stderr, "servers:", err)
		os.Exit(1)
	}
}

func newServer(args []string) *mcp.Server {
	if len(args) == 0 {
		return nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: args[0], Version: "1.0.0"}, nil)
	switch name, rest := args[0], args[1:]; {
	case name == "files" && len(rest) == 1:
		addFiles(server, rest[0])
	case len(rest) > 0:
		return nil
	case name == "tracker":
		addTracker(server)
	case name == "calculator":
		addCalculator(server)
	case name == "weather":
		addWeather(server)
	case name == "cloud":
		addCloud(server)
	default:
		return nil
	}
	return server
}

// addTool adds a tool that answers with text. Its input schema comes from In.
func addTool[In any](server *mcp.Server, name, description string, run func(In) (string, error)) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description},
		func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
			text, err := run(in)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
		})
}

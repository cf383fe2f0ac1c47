//nolint:staticcheck // logging, sampling and roots are deprecated, and are still routed
package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// sdkServerCommand and a revision are the arguments that make the test binary a server of the official SDK.
const sdkServerCommand = "sdk-upstream"

func serveSDKOnStdio(revision string) {
	_ = newSDKServer(revision).Run(context.Background(), &mcp.StdioTransport{})
	os.Exit(0)
}

func sdkText(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// newSDKServer returns a server of one revision. Its tools drive the rest of it, so it works alike on any transport.
func newSDKServer(revision string) *mcp.Server {
	var cancellations, subscriptions atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{revision}, Instructions: "Notes are kept by name.", PageSize: 3,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { subscriptions.Add(1); return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { subscriptions.Add(-1); return nil },
		CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			value := r.Params.Ref.Name + r.Params.Ref.URI + " " + r.Params.Argument.Value
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{value}}}, nil
		},
	})
	tool := func(name string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return run(ctx, r), nil
			})
	}
	echo := func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		return sdkText(string(r.Params.Arguments))
	}
	read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: "text of " + r.Params.URI}}}, nil
	}
	greet := func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		text := &mcp.TextContent{Text: "Greet " + r.Params.Arguments["name"]}
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "first", URI: "note://first"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "by name", URITemplate: "note://named/{name}"}, read)
	server.AddPrompt(&mcp.Prompt{Name: "greet", Arguments: []*mcp.PromptArgument{{Name: "name"}}}, greet)

	tool("echo", echo)
	tool("revision", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return sdkText(revision) })
	tool("work", func(ctx context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: "detail"})
		_ = r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "warning", Data: "working"})
		_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1, Total: 2})
		<-ctx.Done()
		cancellations.Add(1)
		return sdkText("cancelled")
	})
	for name, counter := range map[string]*atomic.Int64{"cancellations": &cancellations, "subscriptions": &subscriptions} {
		tool(name, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
			return sdkText(strconv.FormatInt(counter.Load(), 10))
		})
	}
	tool("grow", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		tool("grown", echo)
		server.AddPrompt(&mcp.Prompt{Name: "grown"}, greet)
		server.AddResource(&mcp.Resource{Name: "grown", URI: "note://grown"}, read)
		return sdkText("done")
	})
	tool("touch", func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		return sdkText(fmt.Sprint(server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "note://first"})))
	})
	tool("link", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ResourceLink{Name: "linked", URI: "note://named/linked"}}}
	})
	// In the legacy era the SDK turns these rounds into requests of its own.
	for name, question := range map[string]func(arguments string) mcp.InputRequest{
		"elicit": func(arguments string) mcp.InputRequest {
			return &mcp.ElicitParams{Message: arguments, RequestedSchema: json.RawMessage(`{"type":"object","properties":{"echo":{"type":"string"}}}`)}
		},
		"sample": func(arguments string) mcp.InputRequest {
			return &mcp.CreateMessageParams{MaxTokens: 9, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: arguments}}}}
		},
		"roots": func(string) mcp.InputRequest { return &mcp.ListRootsParams{} },
	} {
		tool(name, func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
			if answer := r.Params.InputResponses["q"]; answer != nil && r.Params.RequestState == "asked" {
				text, _ := json.Marshal(answer)
				return sdkText(string(text))
			}
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": question(string(r.Params.Arguments))}, RequestState: "asked"}
		})
	}
	return server
}

// sdkHandler serves an SDK server over Streamable HTTP.
func sdkHandler(revision string) http.Handler {
	server := newSDKServer(revision)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: revision >= harness.Modern, PropagateRequestCancellation: true})
}

// serveOnLoopback returns the URL of a handler that lasts until the test ends.
func serveOnLoopback(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// declareSDKServer writes a drop-in for an SDK server on stdio, http or sse, which may use every client feature.
func declareSDKServer(h *harness.Site, namespace, revision, transport string, settings ...string) {
	var where string
	switch transport {
	case "stdio":
		self, err := os.Executable()
		harness.Must(h.T, err)
		where = fmt.Sprintf("command: %q, args: [%s, %q]", self, sdkServerCommand, revision)
	case "http":
		where = fmt.Sprintf("url: %q", serveOnLoopback(h.T, sdkHandler(revision)))
	case "sse":
		server := newSDKServer(revision)
		where = fmt.Sprintf("transport: sse, url: %q", serveOnLoopback(h.T, mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil)))
	}
	for _, setting := range settings {
		where += ", " + setting
	}
	h.Write("upstream-"+namespace+".yaml", fmt.Sprintf("upstreams: {%s: {%s, client_features: [elicitation, sampling, roots]}}", namespace, where))
}

// sdkHost is a client of the official SDK, with what it has been told.
type sdkHost struct {
	*mcp.ClientSession
	t                                     *testing.T
	client                                *mcp.Client
	progress, log, updated                atomic.Value
	logs                                  atomic.Int64
	toolLists, promptLists, resourceLists atomic.Int64
}

// connectSDKHost starts the site's gateway on stdio or http, and connects to it.
func connectSDKHost(t *testing.T, h *harness.Site, revision, transport string) *sdkHost {
	t.Helper()
	host := &sdkHost{t: t}
	host.client = mcp.NewClient(&mcp.Implementation{Name: "sdk-host", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada", "echo": r.Params.Message}}, nil
		},
		CreateMessageHandler: func(_ context.Context, r *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "parrot", Content: r.Params.Messages[0].Content}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			host.progress.Store(fmt.Sprint(r.Params.ProgressToken, " ", r.Params.Progress))
		},
		LoggingMessageHandler: func(_ context.Context, r *mcp.LoggingMessageRequest) {
			host.logs.Add(1)
			host.log.Store(r.Params.Data)
		},
		ResourceUpdatedHandler:     func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { host.updated.Store(r.Params.URI) },
		ToolListChangedHandler:     func(context.Context, *mcp.ToolListChangedRequest) { host.toolLists.Add(1) },
		PromptListChangedHandler:   func(context.Context, *mcp.PromptListChangedRequest) { host.promptLists.Add(1) },
		ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) { host.resourceLists.Add(1) },
	})
	host.client.AddRoots(&mcp.Root{URI: "file:///project"})
	var link mcp.Transport
	if transport == "stdio" {
		gateway, stdout := h.StartPiped()
		link = &mcp.IOTransport{Reader: stdout, Writer: gateway.Stdin}
	} else {
		h.Write("http.yaml", "http: {anonymous: true}")
		link = &mcp.StreamableClientTransport{Endpoint: h.Serve().URL + "/mcp"}
	}
	var err error
	host.ClientSession, err = host.client.Connect(host.ctx(), link, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	harness.Must(t, err)
	t.Cleanup(func() { _ = host.Close() })
	harness.Equal(t, "the host's revision", host.InitializeResult().ProtocolVersion, revision)
	return host
}

func (h *sdkHost) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*harness.Patience)
	h.t.Cleanup(cancel)
	return ctx
}

// call returns the text of a tool's result, or its error.
func (h *sdkHost) call(name, arguments string) string {
	result, err := h.CallTool(h.ctx(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "error: " + err.Error()
	}
	text, _ := json.Marshal(map[string]*mcp.CallToolResult{"result": result})
	return harness.JSON(text).Text()
}

func (h *sdkHost) read(uri string) string {
	result, err := h.ReadResource(h.ctx(), &mcp.ReadResourceParams{URI: uri})
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Contents[0].Text
}

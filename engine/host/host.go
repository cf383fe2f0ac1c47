// Package host is the side of the gateway that faces MCP hosts, in both protocol eras.
//
// Start at [ServeStdio] or [HTTP]. They answer the handshake and whatever else concerns the
// connection alone, and hand the rest to a [Backend] as a [Request], which hides the host's era.
package host

import (
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Backend is what hosts talk to. It is called from many goroutines.
type Backend interface {
	// Config returns the config in force.
	Config() *schema.Config
	// Version returns the gateway's own.
	Version() string
	// Greet is told of each handshake, and returns the instructions for the model.
	Greet(*schema.Caller, *Client) string
	// Serve sees that each request gets a reply, now or later. It must not wait for a peer.
	// What it sends with batch is written when it returns.
	Serve(requests []*Request, batch *wire.Batch)

	// Join and Leave bracket the life of a session. Update is told when its subscriptions or log level change.
	Join(*Session)
	Leave(*Session)
	Update(*Session)
	// RootsChanged passes on the host's notification.
	RootsChanged(*Session)
}

// Client is what a host says of itself.
type Client struct {
	Revision     wire.Revision `json:"revision"`
	Capabilities rawjson.Value `json:"capabilities"`
	// Agent is mcp-gateway: and the host's name, which nothing verifies.
	Agent string `json:"agent"`
}

const maxClientName = 200

func newClient(revision wire.Revision, capabilities, info rawjson.Value) *Client {
	// Only what is routed is kept, so that a session's size does not depend on its host.
	var kept []rawjson.Field
	for _, method := range [...]string{wire.Elicit, wire.Sample, wire.ListRoots} {
		name := wire.Capability(method)
		if offered := capabilities.Get(name); offered.IsObject() && len(offered) <= 1<<10 {
			kept = append(kept, rawjson.F(name, offered))
		}
	}
	name := info.Get("name").Text()
	if len(name) == 0 {
		name = []byte("unknown")
	}
	return &Client{revision, rawjson.Object(kept...), "mcp-gateway:" + string(name[:min(len(name), maxClientName)])}
}

// capabilities is everything that the gateway routes, since a reload may add any of it.
var capabilities = rawjson.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}`)

// outlet is the way back to a host for one request. Its methods never wait for the host.
type outlet interface {
	// push sends a notification or a request, and reports whether it could.
	push(f *wire.Frame, batch *wire.Batch) bool
	// finish sends the reply, or with nil says that there will be none.
	finish(f *wire.Frame, batch *wire.Batch)
}

// endpoint is what all of one transport's connections share.
type endpoint struct {
	backend    Backend
	serverInfo rawjson.Value
	parked     parkingLot
}

func newEndpoint(backend Backend) *endpoint {
	return &endpoint{backend: backend, serverInfo: wire.Implementation(backend.Version())}
}

// Package upstream is the side of the gateway that faces servers.
//
// Start at [Instance], which keeps one server connected and reports each change
// as a [Status]. A ready status has a [Conn], which carries calls in either era over any transport.
package upstream

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Options say how to reach one server, and whom to tell about it.
type Options struct {
	Config *schema.Upstream
	// Principal replaces the placeholder in the URL's headers.
	Principal string
	// Capabilities are what a legacy server is told it may ask for.
	Capabilities rawjson.Value
	// Revision is what the server spoke last time, if that is known.
	Revision wire.Revision
	// Version is the gateway's own.
	Version string

	// Launch starts a local server. Cleanup is called once the process has been stopped.
	Launch func(context.Context) (process *child.Process, cleanup func(), err error)
	// RoundTripper carries requests to a remote server.
	RoundTripper http.RoundTripper
	// Limits and StartTimeout return the settings in force, which a reload may change.
	Limits       func() *schema.Gateway
	StartTimeout func() time.Duration

	// Report is told of each change, one at a time. Calls do not wait for it.
	Report func(Status)
	// Stray gets the notifications and requests that belong to no call.
	Stray Listener
	Log   *slog.Logger
}

func (o *Options) maxResult() int { return int(o.Limits().MaxResultBytes) }

// Listener hears what a server sends of its own accord. Its methods must not
// block, and a frame is valid only until they return.
type Listener interface {
	Notify(f *wire.Frame, batch *wire.Batch)
	// Ask must see that answer is called once, unless withdraw, which may be nil, is called first.
	Ask(f *wire.Frame, answer func(wire.Frame)) (withdraw func())
}

// Handler follows one call. Exactly one of Reply and Fail is called, unless the call is cancelled.
type Handler interface {
	Listener
	Reply(f *wire.Frame, batch *wire.Batch)
	Fail(*Failure)
}

// Call is one request to a server. It may be sent once.
type Call struct {
	Method string
	// Params has no _meta: that is made of Meta and the keys that the server's era needs.
	Params, Meta rawjson.Value
	// Extra goes in the envelope, as [wire.Frame] has it.
	Extra []byte
	// Progress asks for progress notifications.
	Progress bool
	// Capabilities are what the server may ask for during the call. Only a modern one is told.
	Capabilities rawjson.Value
	// LogLevel is for a modern server. A legacy one has [Conn.AskForLogs].
	LogLevel wire.LogLevel
	// Header is added to an HTTP request.
	Header http.Header
	// Timeout is renewed by progress and stands still while the host is being asked. Zero means none.
	Timeout time.Duration
	// Principal is who made the call. It is empty for the gateway's own.
	Principal string
	Handler   Handler

	id       int64
	deadline time.Time
	asking   int
}

// Cause is a kind of [Failure].
type Cause uint8

// The causes.
const (
	Unusable  Cause = iota // the server answered, but not with a reply
	Lost                   // the connection is gone
	TimedOut               // neither reply nor progress came in time
	Oversized              // the reply is past max_result_bytes
	Busy                   // too much is already waiting for the server
)

// Failure says why a call got no reply. Its text holds no URL or header value.
type Failure struct {
	Cause Cause
	Err   error
	// NotRun is true when the server cannot have acted on the call.
	NotRun bool

	httpStatus int
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

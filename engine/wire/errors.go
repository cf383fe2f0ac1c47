package wire

import (
	"fmt"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// Error codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022

	// CodeLegacyNotFound and CodeLegacyURLRequired must not reach a modern host.
	CodeLegacyNotFound    = -32002
	CodeLegacyURLRequired = -32042
)

// The gateway's own codes lie outside the range that JSON-RPC and MCP reserve.
const (
	// CodeRefused is a refusal of a request whose result cannot carry isError.
	CodeRefused = -31001
	// CodeUpstreamDown reaches legacy hosts as -32002.
	CodeUpstreamDown = -31002
	// CodeUpstreamFailed is a request that was sent and got no usable reply.
	CodeUpstreamFailed = -31003
	// CodeBusy is a request past a limit on concurrent work.
	CodeBusy = -31004
	// CodeCallEnded answers a server's question that was put through a call which ended first.
	CodeCallEnded = -31005
)

// Errorf returns an error reply, still without an id.
func Errorf(code int, format string, args ...any) Frame {
	return ErrorWith(code, fmt.Sprintf(format, args...), nil)
}

// ErrorWith returns an error reply that carries data, still without an id.
func ErrorWith(code int, message string, data rawjson.Value) Frame {
	return Frame{Error: rawjson.Object(
		rawjson.F("code", rawjson.Int(int64(code))),
		rawjson.F("message", rawjson.String(message)),
		rawjson.F("data", data),
	)}
}

// ErrorCode returns the code of an error reply, or 0 for any other frame.
func (f *Frame) ErrorCode() int {
	if f.Error == nil {
		return 0
	}
	code, _ := strconv.Atoi(string(f.Error.Get("code")))
	return code
}

// RemoteError is an error reply that a peer sent.
type RemoteError struct {
	Code    int
	Message string
	Data    rawjson.Value
}

// maxQuoted is how much of a peer's message an error repeats.
const maxQuoted = 300

func (e *RemoteError) Error() string {
	message := fmt.Sprintf("%.*s", maxQuoted, e.Message)
	if len(message) < len(e.Message) { // half a secret is not recognised, and so not redacted
		message = strings.TrimRightFunc(message, func(r rune) bool { return ' ' < r && r <= '~' }) + "…"
	}
	return fmt.Sprintf("%s (code %d)", message, e.Code)
}

// Err returns an error reply as a [*RemoteError], or nil for a result.
func (f *Frame) Err() error {
	if f.Error == nil {
		return nil
	}
	return &RemoteError{f.ErrorCode(), f.Error.Get("message").Str(), f.Error.Get("data").Clone()}
}

// TextBlock returns a text content block.
func TextBlock(text string) rawjson.Value {
	return rawjson.Object(rawjson.F("type", rawjson.String("text")), rawjson.F("text", rawjson.String(text)))
}

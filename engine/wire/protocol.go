package wire

import (
	"slices"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// Revision is a version of MCP. Revisions are dates, so they compare as strings.
type Revision string

// The supported revisions.
const (
	Rev20241105 Revision = "2024-11-05"
	Rev20250326 Revision = "2025-03-26"
	Rev20250618 Revision = "2025-06-18"
	Rev20251125 Revision = "2025-11-25"
	Rev20260728 Revision = "2026-07-28"

	// LatestLegacy is the last revision with a handshake and sessions.
	LatestLegacy = Rev20251125
	// LatestModern is the newest stateless revision.
	LatestModern = Rev20260728
)

// Revisions lists the supported revisions, newest first.
var Revisions = []Revision{Rev20260728, Rev20251125, Rev20250618, Rev20250326, Rev20241105}

// Modern reports whether r belongs to the stateless era.
func (r Revision) Modern() bool { return r >= Rev20260728 }

// Supported reports whether the gateway speaks r.
func (r Revision) Supported() bool { return slices.Contains(Revisions, r) }

// Negotiate returns the highest legacy revision that is not above the one asked for.
func Negotiate(asked Revision) (Revision, bool) {
	for _, r := range Revisions {
		if !r.Modern() && r <= asked {
			return r, true
		}
	}
	return "", false
}

// SupportedJSON returns [Revisions] as a JSON array.
func SupportedJSON() rawjson.Value { return StringArray(Revisions) }

// StringArray returns the strings as a JSON array.
func StringArray[S ~string](items []S) rawjson.Value {
	values := make([]rawjson.Value, len(items))
	for i, item := range items {
		values[i] = rawjson.String(string(item))
	}
	return rawjson.Array(values...)
}

// Requests.
const (
	Initialize    = "initialize"
	Discover      = "server/discover"
	Ping          = "ping"
	SetLevel      = "logging/setLevel"
	Listen        = "subscriptions/listen"
	ListTools     = "tools/list"
	CallTool      = "tools/call"
	ListPrompts   = "prompts/list"
	GetPrompt     = "prompts/get"
	ListResources = "resources/list"
	ListTemplates = "resources/templates/list"
	ReadResource  = "resources/read"
	Subscribe     = "resources/subscribe"
	Unsubscribe   = "resources/unsubscribe"
	Complete      = "completion/complete"
	Elicit        = "elicitation/create"
	Sample        = "sampling/createMessage"
	ListRoots     = "roots/list"
)

// Notifications.
const (
	Initialized         = "notifications/initialized"
	Cancelled           = "notifications/cancelled"
	Progress            = "notifications/progress"
	LogMessage          = "notifications/message"
	ToolsChanged        = "notifications/tools/list_changed"
	PromptsChanged      = "notifications/prompts/list_changed"
	ResourcesChanged    = "notifications/resources/list_changed"
	ResourceUpdated     = "notifications/resources/updated"
	RootsChanged        = "notifications/roots/list_changed"
	ListenAcknowledged  = "notifications/subscriptions/acknowledged"
	ElicitationComplete = "notifications/elicitation/complete"
)

// intern spares the commonest methods an allocation.
func intern(method []byte) string {
	for _, common := range [...]string{CallTool, Progress, ListTools, ReadResource} {
		if string(method) == common {
			return common
		}
	}
	return string(method)
}

// Keys of _meta.
const (
	MetaVersion        = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities   = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo     = "io.modelcontextprotocol/clientInfo"
	MetaLogLevel       = "io.modelcontextprotocol/logLevel"
	MetaServerInfo     = "io.modelcontextprotocol/serverInfo"
	MetaSubscriptionID = "io.modelcontextprotocol/subscriptionId"
	MetaProgressToken  = "progressToken"
	MetaDecision       = "dev.vanzik/decision"
	MetaApprovalID     = "dev.vanzik/approval_id"
)

// Values of a modern result's resultType.
const (
	ResultComplete      = "complete"
	ResultInputRequired = "input_required"
)

// Empty is the object with no members.
var Empty = rawjson.Value("{}")

// Implementation returns the gateway's serverInfo or clientInfo.
func Implementation(version string) rawjson.Value {
	return rawjson.Object(rawjson.F("name", rawjson.String("mcp-gateway")), rawjson.F("version", rawjson.String(version)))
}

// LogLevel is a severity of MCP logging. A higher one is more severe, and zero is none.
type LogLevel uint8

var logLevels = [...]string{"", "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// ParseLogLevel returns the level that a JSON string names, or zero.
func ParseLogLevel(v rawjson.Value) LogLevel {
	return LogLevel(max(0, slices.Index(logLevels[:], v.Str())))
}

// JSON returns the level's name, or nil for zero.
func (l LogLevel) JSON() rawjson.Value {
	if l == 0 || int(l) >= len(logLevels) {
		return nil
	}
	return rawjson.String(logLevels[l])
}

// ListenFilterKey ties a list's change notification to the member of a listen filter that asks for it.
type ListenFilterKey struct{ Method, Key, Capability string }

// ListenFilterKeys has one for each list.
var ListenFilterKeys = [...]ListenFilterKey{
	{ToolsChanged, "toolsListChanged", "tools"},
	{PromptsChanged, "promptsListChanged", "prompts"},
	{ResourcesChanged, "resourcesListChanged", "resources"},
}

// Capability returns the client capability that a server's request needs, or "" for any other method.
func Capability(method string) string {
	switch method {
	case Elicit:
		return "elicitation"
	case Sample:
		return "sampling"
	case ListRoots:
		return "roots"
	}
	return ""
}

// Offers reports whether a client with these capabilities can be sent the request.
func Offers(capabilities rawjson.Value, method string, params rawjson.Value) bool {
	offered := capabilities.Get(Capability(method))
	switch {
	case Capability(method) == "" || !offered.IsObject():
		return false
	case method == Elicit && params.Get("mode").Str() == "url":
		return offered.Get("url").IsObject()
	case method == Elicit: // an empty capability means forms
		return offered.Get("form").IsObject() || offered.Get("url") == nil
	case method == Sample && params.Get("tools") != nil:
		return offered.Get("tools").IsObject()
	}
	return true
}

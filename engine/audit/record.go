package audit

import (
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
)

// The decisions, as entries and POST /v1/check spell them.
const (
	Allow           = "ALLOW"
	Deny            = "DENY"
	RequireApproval = "REQUIRE_APPROVAL"
	// Undecided is the Policy of a call that was refused before the rules were asked.
	Undecided = "UNDECIDED"
)

// The types of entry that the log gives a meaning to. Any other is an [Event]'s.
const (
	TypeCheck     = "check"
	TypeOutcome   = "outcome"
	TypeFinding   = "finding"   // scanning flagged a server's text that is no call's result
	TypeGap       = "gap"       // entries were lost while the log could not be written
	TypeRetention = "retention" // old files were removed
)

// The usual statuses of an [Outcome].
const (
	StatusOK        = "ok"
	StatusToolError = "tool_error"
	StatusError     = "error"
	StatusRefused   = "refused" // the one status that says the call was never forwarded
	StatusCancelled = "cancelled"
	StatusTimeout   = "timeout"
	StatusWithheld  = "withheld"
	StatusDelegated = "delegated" // allowed through POST /v1/check, for another machine to run
)

// Call is what a call's entries share. The log redacts it, and keeps no reference to it.
type Call struct {
	ID          string
	SessionID   string // mcp-gateway:<client name>, like AgentID
	AgentID     string
	HostSession string // tells apart the connections of hosts that have one name
	Principal   string
	Groups      []string // other principals whose rules apply to the caller, for replay
	ConfigHash  string
	Scope       string // mcp_tool, mcp_prompt or mcp_resource
	Namespace   string
	Name        string
	Policy      string // what this gateway's rules decided, whatever a person, a limit or a central server then did
	ApprovalID  string
	TraceID     string
	Args        rawjson.Value // valid JSON, or nil
	Start       time.Time
	Redactor    *redact.Redactor
	Remote      bool // another machine asked about it, through POST /v1/check
}

// Check is one subject of a call and what was decided about it.
type Check struct {
	Scope       string
	Command     string // default: ns:name
	Action      string
	Path        string
	URL         string
	Domain      string
	Decision    string // Allow, Deny or RequireApproval
	Reason      string
	MatchedRule string
	ApprovalID  string
	ApprovalURL string
}

// Outcome is how a call ended.
type Outcome struct {
	Status      string   `json:"status"`
	Detail      string   `json:"detail,omitempty"`
	ResultBytes int      `json:"result_bytes,omitzero"`
	Findings    []string `json:"findings,omitempty"` // any makes the outcome a flagged one
}

// Event is anything else worth recording: a reload, an approval, a quarantine, a pin change.
type Event struct {
	Type       string
	Principal  string
	ConfigHash string
	Fields     map[string]string // "tool", "call_id" and "session_id" are seen by a [Filter]
	Redactor   *redact.Redactor
}

// Request is the subject of a check, in an entry and as the body of POST /v1/check.
type Request struct {
	SchemaVersion string            `json:"schema_version"`
	Scope         string            `json:"scope"`
	Command       string            `json:"command,omitempty"`
	Action        string            `json:"action,omitempty"`
	Path          string            `json:"path,omitempty"`
	URL           string            `json:"url,omitempty"`
	Domain        string            `json:"domain,omitempty"`
	AgentID       string            `json:"agent_id,omitempty"`
	SessionID     string            `json:"session_id,omitempty"`
	ApprovalID    string            `json:"approval_id,omitempty"`
	Meta          map[string]string `json:"meta,omitempty"`
	// Arguments keep their JSON types. In the log, only a call's first check has them.
	Arguments rawjson.Value `json:"arguments,omitzero"`
	// Redacted and Cut name the arguments that are not as they were sent.
	// In Cut, "*" means that some are left out altogether.
	Redacted []string `json:"redacted,omitempty"`
	Cut      []string `json:"cut,omitempty"`
}

// Result is the decision on a check, in an entry and as the reply of POST /v1/check.
type Result struct {
	SchemaVersion string `json:"schema_version"`
	Decision      string `json:"decision"`
	Reason        string `json:"reason"`
	MatchedRule   string `json:"matched_rule"`
	ApprovalID    string `json:"approval_id,omitempty"`
	ApprovalURL   string `json:"approval_url,omitempty"`
}

// SchemaVersion is the version of [Request] and [Result].
const SchemaVersion = "v1"

// Entry is one line of the log.
type Entry struct {
	Version     int       `json:"v"`
	Timestamp   time.Time `json:"timestamp"`
	Type        string    `json:"type"`
	CallID      string    `json:"call_id,omitempty"`
	SessionID   string    `json:"session_id,omitempty"`
	AgentID     string    `json:"agent_id,omitempty"`
	HostSession string    `json:"host_session,omitempty"`
	Principal   string    `json:"principal,omitempty"`
	Tool        string    `json:"tool,omitempty"` // ns:name
	ConfigHash  string    `json:"config_hash,omitempty"`
	TraceID     string    `json:"trace_id,omitempty"`
	Transport   string    `json:"transport,omitempty"`
	DurationMS  float64   `json:"duration_ms"`

	Call    *Summary          `json:"call,omitempty"` // on a call's first check
	Result  *Result           `json:"result,omitempty"`
	Request *Request          `json:"request,omitempty"`
	Outcome *Outcome          `json:"outcome,omitempty"`
	Fields  map[string]string `json:"fields,omitempty"`

	Chain string `json:"chain"`
	Seq   uint64 `json:"seq"`
	Prev  string `json:"prev"`
	MAC   string `json:"mac"`

	// Raw is the line as it stands in the file, without its newline.
	Raw rawjson.Value `json:"-"`
}

// Summary is what holds for all the checks of a call.
type Summary struct {
	Decision string   `json:"decision"` // the strictest of them
	Checks   int      `json:"checks"`
	Policy   string   `json:"policy,omitempty"` // what the rules decided, where it is not Decision
	Scope    string   `json:"scope,omitempty"`  // where it is not the first check's
	Groups   []string `json:"groups,omitempty"`
	Remote   bool     `json:"remote,omitzero"`
	// NameAltered says that the name, such as a resource's URI, was redacted or cut.
	NameAltered bool `json:"name_altered,omitzero"`
}

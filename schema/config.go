// Package schema describes the gateway's configuration and loads it.
//
// Start at [Load], which turns a directory of YAML drop-ins into a [Config] or
// into [Diagnostics] that say where each mistake is. Field comments are the
// reference manual: the JSON Schema for editors is generated from them.
package schema

import "time"

// Config is every drop-in merged, with defaults filled in. It is not modified after loading.
type Config struct {
	// Version is informational.
	Version string `koanf:"version"`
	// Name is informational.
	Name string `koanf:"name"`
	// Description is informational.
	Description string `koanf:"description"`

	// Gateway holds process-wide settings.
	Gateway Gateway `koanf:"gateway"`
	// Upstreams are the MCP servers behind the gateway, by namespace.
	Upstreams map[string]*Upstream `koanf:"upstreams"`
	// ToolScopeMap turns arguments into subjects. The first match wins, and presets come after.
	ToolScopeMap []Mapping `koanf:"tool_scope_map" load:"append"`
	// Rules decide every call. Deny wins across all files, and what no rule allows is denied.
	Rules []RuleSet `koanf:"rules" load:"append"`
	// Tests run in validate and before every swap. A config that fails one does not load.
	Tests []Test `koanf:"tests" load:"append"`
	// Principals are the callers that serve accepts, by name.
	Principals map[string]*Principal `koanf:"principals"`

	// Approvals configures human sign-off.
	Approvals Approvals `koanf:"approvals"`
	// Notifications posts events to webhooks or Slack.
	Notifications []Notification `koanf:"notifications" load:"append"`
	// Scan configures the scanning of definitions and results.
	Scan Scan `koanf:"scan"`
	// Pins says what happens when a definition changes after it was first seen.
	Pins Pins `koanf:"pins"`
	// Search configures the tools that stand in for a large catalogue.
	Search Search `koanf:"search"`
	// Audit configures the tamper-evident log.
	Audit Audit `koanf:"audit"`
	// HTTP configures serve.
	HTTP HTTP `koanf:"http"`
	// Guard hands decisions to a central server.
	Guard Guard `koanf:"guard"`
	// Store shares state between replicas.
	Store Store `koanf:"store"`
	// Telemetry exports traces and metrics.
	Telemetry Telemetry `koanf:"telemetry"`

	// Origin is what loading learned besides the settings.
	Origin Origin `koanf:"-"`
}

// Origin says where a Config came from.
type Origin struct {
	// Paths are the absolute directory and files that were given, whether or not they held anything,
	// then the env file and the files that linked drop-ins point to: whoever can write one can change policy.
	Paths []string
	// Hash identifies the content that was loaded, in hex.
	Hash string
	// Secrets are the values, expanded or literal, that must never reach a log.
	Secrets []string
	// Snapshot is what was read, for telling later whether anything changed.
	Snapshot *Snapshot
}

// Gateway holds process-wide settings.
type Gateway struct {
	// StateDir holds the audit log, pins, approvals and tokens. Default: per user and config path.
	StateDir string `koanf:"state_dir" load:"path"`
	// EnvFile is a private file of NAME=value lines for ${NAME} references. The environment wins over it.
	EnvFile string `koanf:"env_file" load:"path"`
	// Separator joins a namespace and a name as hosts see them. Default: "__".
	Separator string `koanf:"separator" validate:"separator"`
	// PolicyMode is strict (the default), or fast, which checks names and not arguments.
	PolicyMode PolicyMode `koanf:"policy_mode" validate:"oneof=strict fast"`
	// LogLevel is debug, info (the default), warn or error.
	LogLevel string `koanf:"log_level" validate:"oneof=debug info warn error"`
	// LogFormat is text (the default) or json.
	LogFormat string `koanf:"log_format" validate:"oneof=text json"`
	// ReconnectCap is the longest pause before a dead upstream is tried again. Default: 60s.
	ReconnectCap time.Duration `koanf:"reconnect_cap" validate:"gt=0"`
	// MaxRequestBytes bounds one message from a host. Default: 4 MiB.
	MaxRequestBytes Bytes `koanf:"max_request_bytes" validate:"gt=0"`
	// MaxResultBytes bounds one message from an upstream. Default: 64 MiB.
	MaxResultBytes Bytes `koanf:"max_result_bytes" validate:"gt=0"`
	// MaxProcesses caps the upstream processes that run at once, over all principals. Default: 256.
	MaxProcesses int `koanf:"max_processes" validate:"gt=0"`
}

// PolicyMode says how much of a call policy looks at.
type PolicyMode string

// The policy modes.
const (
	PolicyStrict PolicyMode = "strict"
	PolicyFast   PolicyMode = "fast"
)

// Bytes is a size, written as a number of bytes or with a unit, as in 4MiB.
type Bytes int64

// Text is a string with the place where it was written, for values that are compiled after loading.
type Text struct {
	Value string
	Pos   Pos
}

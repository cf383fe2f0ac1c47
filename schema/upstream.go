package schema

import "time"

// Upstream is one MCP server: a local command or a URL.
type Upstream struct {
	// Command is the program to start.
	Command string `koanf:"command" validate:"min=1"`
	// Args are the program's arguments.
	Args []string `koanf:"args" load:"args"`
	// Cwd is the program's working directory.
	Cwd string `koanf:"cwd" load:"path"`
	// Env is added to the baseline environment (path, home, temp, locale, proxy, CA).
	Env map[string]string `koanf:"env" load:"env,sensitive"`
	// InheritEnv passes on the gateway's whole environment instead of the baseline.
	InheritEnv bool `koanf:"inherit_env"`

	// URL is the endpoint of a remote server.
	URL string `koanf:"url" validate:"http_url" load:"sensitive"`
	// Headers go with every request to URL.
	Headers map[string]string `koanf:"headers" validate:"header_value" load:"headers,sensitive"`
	// OAuth configures how the gateway signs in to URL. Most servers need only the login command.
	OAuth *OAuthClient `koanf:"oauth"`
	// Transport is http (Streamable HTTP, the default with url) or sse (the 2024-11-05 transport).
	Transport Transport `koanf:"transport" validate:"oneof=stdio http sse"`

	// Preset names ready projections for this server's tools.
	Preset Text `koanf:"preset"`
	// Enabled set to false keeps the upstream from starting. Default: true.
	Enabled bool `koanf:"enabled"`
	// Prefix set to false shows hosts this server's names without the namespace. Default: true.
	Prefix bool `koanf:"prefix"`
	// Protocol pins an MCP revision instead of negotiating one.
	Protocol string `koanf:"protocol" validate:"oneof=2024-11-05 2025-03-26 2025-06-18 2025-11-25 2026-07-28"`
	// Timeout bounds a call, and is renewed by progress. Default: 5m.
	Timeout time.Duration `koanf:"timeout" validate:"gt=0"`
	// StartTimeout bounds the start and the handshake. Default: 120s.
	StartTimeout time.Duration `koanf:"start_timeout" validate:"gt=0"`
	// BaseDir is what this server resolves relative paths against. Without it they are denied.
	BaseDir string `koanf:"base_dir" load:"path"`
	// ClientFeatures are what the server may ask of the host: elicitation (the default), roots, sampling.
	ClientFeatures []ClientFeature `koanf:"client_features" validate:"dive,oneof=elicitation roots sampling"`
	// Isolation is principal (the default: a process or session for each caller) or shared.
	Isolation Isolation `koanf:"isolation" validate:"oneof=principal shared"`
	// IdleTimeout is how long a caller's own process or session outlives its last use under serve. Default: 15m.
	IdleTimeout time.Duration `koanf:"idle_timeout" validate:"gt=0"`
	// Sandbox confines a local server's files and outbound network.
	Sandbox *Sandbox `koanf:"sandbox"`
	// Scan overrides the top-level scan settings for this server.
	Scan UpstreamScan `koanf:"scan"`
	// Pins overrides the top-level pins setting for this server: enforce, warn or off.
	Pins PinMode `koanf:"pins" validate:"oneof=enforce warn off"`

	// Pos is where the upstream's command or URL is given.
	Pos Pos `koanf:"-"`
	// Unset lists the variables it refers to that have no value. While there are any, it stays down.
	Unset []string `koanf:"-"`
	// Target is the command line or URL before variables are expanded, so it is safe to show
	// and stays the same when a secret is rotated.
	Target string `koanf:"-"`
	// PresetMappings are the preset's projections, with patterns in this upstream's namespace.
	PresetMappings []Mapping `koanf:"-"`
}

// Transport is how the gateway reaches an upstream.
type Transport string

// The transports.
const (
	TransportStdio Transport = "stdio"
	TransportHTTP  Transport = "http"
	TransportSSE   Transport = "sse"
)

// ClientFeature is a kind of request that a server may send to a host.
type ClientFeature string

// The client features.
const (
	FeatureElicitation ClientFeature = "elicitation"
	FeatureRoots       ClientFeature = "roots"
	FeatureSampling    ClientFeature = "sampling"
)

// Isolation says whether callers share an upstream's process or session.
type Isolation string

// The isolation modes.
const (
	IsolationPrincipal Isolation = "principal"
	IsolationShared    Isolation = "shared"
)

// OAuthClient is how the gateway identifies itself to an upstream's authorization server.
type OAuthClient struct {
	// Grant is authorization_code (the default, through the login command) or client_credentials.
	Grant string `koanf:"grant" validate:"oneof=authorization_code client_credentials"`
	// ClientID names a preregistered client. Without it the gateway registers itself.
	ClientID string `koanf:"client_id"`
	// ClientSecret goes with ClientID.
	ClientSecret string `koanf:"client_secret" load:"secret"`
	// Scopes are requested instead of those that the server suggests.
	Scopes []string `koanf:"scopes"`
	// RedirectPort fixes the loopback port that login listens on, for a preregistered redirect URI.
	RedirectPort int `koanf:"redirect_port" validate:"gte=0,lte=65535"`
}

// Sandbox is what a local server may reach. The kernel enforces it.
type Sandbox struct {
	// Read lists the files and directories that the server may read.
	Read []string `koanf:"read" load:"path"`
	// Write lists the files and directories that the server may read and change.
	Write []string `koanf:"write" load:"path"`
	// Egress is none (the default), a list of domains, policy, per_call, or {mode, domains}.
	Egress Egress `koanf:"egress" load:"whole"`
}

// Egress is where a sandboxed server may connect.
type Egress struct {
	// Mode is none, list, policy or per_call.
	Mode EgressMode `koanf:"mode" validate:"oneof=none list policy per_call"`
	// Domains are always reachable in the list and per_call modes.
	Domains []string `koanf:"domains" validate:"dive,domain"`
}

// EgressMode says how a sandboxed server's connections are decided.
type EgressMode string

// The egress modes.
const (
	EgressNone    EgressMode = "none"
	EgressList    EgressMode = "list"
	EgressPolicy  EgressMode = "policy"
	EgressPerCall EgressMode = "per_call"
)

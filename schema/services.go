package schema

import "time"

// Search configures the tools that stand in for a large catalogue.
type Search struct {
	// MaxToolsExposed is the most tools that are listed outright; 0 means always search. Default: 100.
	MaxToolsExposed int `koanf:"max_tools_exposed" validate:"gte=0"`
	// Always lists patterns on ns:tool that stay listed beside the search.
	Always []Text `koanf:"always" load:"append"`
	// WorkingSet bounds the found tools that join a legacy host's list. Default: 20.
	WorkingSet int `koanf:"working_set" validate:"gte=0"`
	// Aliases maps a word that people use to the words that tools use.
	Aliases map[string][]string `koanf:"aliases" load:"append"`
	// Embedder replaces the built-in vector leg.
	Embedder *Endpoint `koanf:"embedder"`
	// VectorWeight is the vector leg's share of the score, from 0 to 1. Default: chosen for the embedder.
	VectorWeight *float64 `koanf:"vector_weight" validate:"gte=0,lte=1"`
}

// HTTP configures serve.
type HTTP struct {
	// Listen is the address to bind. Default: 127.0.0.1:8080.
	Listen string `koanf:"listen" validate:"listen"`
	// Anonymous lets callers in without a token. It works on loopback only.
	Anonymous bool `koanf:"anonymous"`
	// PublicURL is how hosts reach the gateway, such as https://mcp.example.com.
	PublicURL string `koanf:"public_url" validate:"http_url"`
	// AllowedHosts are accepted in the Host header, besides loopback names and PublicURL's.
	AllowedHosts []string `koanf:"allowed_hosts" load:"append"`
	// AllowedOrigins are the web origins that may call the gateway, besides its own.
	AllowedOrigins []string `koanf:"allowed_origins" load:"append"`
	// TLS makes serve speak HTTPS.
	TLS *TLS `koanf:"tls"`
	// OAuth accepts JWT access tokens from one issuer.
	OAuth *ResourceServer `koanf:"oauth"`
	// MaxSessions bounds the sessions held at once. Default: 10000.
	MaxSessions int `koanf:"max_sessions" validate:"gt=0"`
	// SessionIdle is how long an unused session lasts. Default: 1h.
	SessionIdle time.Duration `koanf:"session_idle" validate:"gt=0"`
	// DrainTimeout is how long calls get to finish at shutdown. Default: 30s.
	DrainTimeout time.Duration `koanf:"drain_timeout"`
}

// TLS names a certificate and its key, in PEM files.
type TLS struct {
	// Cert is the certificate chain's file.
	Cert string `koanf:"cert" validate:"required" load:"path"`
	// Key is the private key's file.
	Key string `koanf:"key" validate:"required" load:"path"`
}

// ResourceServer says which access tokens serve accepts.
type ResourceServer struct {
	// Issuer is the authorization server's URL, exactly as its tokens give it.
	Issuer string `koanf:"issuer" validate:"required,http_url"`
	// Audience must be among a token's audiences. Default: public_url followed by /mcp.
	Audience string `koanf:"audience"`
	// JWKSURL gives the signing keys. Default: from the issuer's metadata.
	JWKSURL string `koanf:"jwks_url" validate:"http_url"`
	// Scopes must all be granted to a token.
	Scopes []string `koanf:"scopes" load:"append"`
	// SubjectClaim is the claim that identifies a caller. Default: sub.
	SubjectClaim string `koanf:"subject_claim" validate:"min=1"`
}

// Principal is a caller, or with claims a group of callers, that rule sets can name.
type Principal struct {
	// TokenSHA256 is the hex SHA-256 of the caller's bearer token.
	TokenSHA256 string `koanf:"token_sha256" validate:"token_hash"`
	// Claims is an expr expression over an OAuth token's claims. Every principal that matches applies.
	Claims Text `koanf:"claims"`
	// Admin opens the dashboard and the admin API.
	Admin bool `koanf:"admin"`
	// SelfApprove lets the caller approve its own calls in its host.
	SelfApprove bool `koanf:"self_approve"`

	Pos Pos `koanf:"-"`
}

// Guard hands decisions to a central server. It is off while URL is empty.
type Guard struct {
	// URL is the central server's base.
	URL string `koanf:"url" validate:"omitempty,http_url" load:"sensitive"`
	// APIKey is sent as a bearer token.
	APIKey string `koanf:"api_key" validate:"header_value" load:"secret"`
	// Tenant selects the server's tenant. Default: local.
	Tenant string `koanf:"tenant" validate:"min=1"`
	// FailMode applies while the server is unreachable: deny (the default), allow or fail-closed-with-audit.
	FailMode FailMode `koanf:"fail_mode" validate:"oneof=deny allow fail-closed-with-audit"`
	// FailAuditLog is the file that fail-closed-with-audit appends to. Default: in the state directory.
	FailAuditLog string `koanf:"fail_audit_log" load:"path"`
	// Timeout bounds one check. Default: 5s.
	Timeout time.Duration `koanf:"timeout" validate:"gt=0"`
}

// FailMode says what happens to a call while the central server is unreachable.
type FailMode string

// The fail modes.
const (
	FailDeny      FailMode = "deny"
	FailAllow     FailMode = "allow"
	FailWithAudit FailMode = "fail-closed-with-audit"
)

// Store shares state between replicas.
type Store struct {
	// Redis is a redis:// or rediss:// URL. Without it, state is in SQLite and in memory.
	Redis string `koanf:"redis" validate:"omitempty,redis_url" load:"sensitive"`
	// Prefix begins every key, so that several gateways can share a database. Default: mcp-gateway.
	Prefix string `koanf:"prefix" validate:"min=1"`
}

// Telemetry exports traces and metrics. Each is off until it is set.
type Telemetry struct {
	// OTLPEndpoint is the base URL of an OTLP/HTTP collector, such as http://127.0.0.1:4318.
	OTLPEndpoint string `koanf:"otlp_endpoint" validate:"omitempty,http_url" load:"sensitive"`
	// OTLPHeaders go with every export.
	OTLPHeaders map[string]string `koanf:"otlp_headers" validate:"header_value" load:"headers,sensitive,optional"`
	// ServiceName labels the spans. Default: mcp-gateway.
	ServiceName string `koanf:"service_name"`
	// Metrics makes serve answer /metrics.
	Metrics bool `koanf:"metrics"`
}

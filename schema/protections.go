package schema

import "time"

// Approvals configures human sign-off.
type Approvals struct {
	// Wait holds a call this long for a decision before answering that it is pending. Default: 0s.
	Wait time.Duration `koanf:"wait"`
	// TTL is how long a request stays pending, and how long an approval stays usable. Default: 1h.
	TTL time.Duration `koanf:"ttl" validate:"gt=0"`
	// MaxPending bounds each principal's pending requests. Default: 100.
	MaxPending int `koanf:"max_pending" validate:"gt=0"`
	// Elicit asks in the host where it offers elicitation. Default: true.
	Elicit bool `koanf:"elicit"`
}

// Notification is one place that events are posted to. Exactly one of webhook and slack is given.
type Notification struct {
	// Webhook is a URL that receives each event as JSON.
	Webhook string `koanf:"webhook" validate:"http_url" load:"secret"`
	// Slack is the URL of a Slack incoming webhook.
	Slack string `koanf:"slack" validate:"http_url" load:"secret"`
	// Headers go with every post.
	Headers map[string]string `koanf:"headers" validate:"header_value" load:"headers,sensitive"`
	// Events are those to post: approval, denial, quarantine. Default: all.
	Events []string `koanf:"events" validate:"min=1,dive,oneof=approval denial quarantine"`
}

// Scan configures the scanning of definitions and results.
type Scan struct {
	// Definitions is quarantine (the default), warn or off.
	Definitions ScanMode `koanf:"definitions" validate:"oneof=quarantine warn off"`
	// Results is withhold (the default), annotate or off.
	Results ScanMode `koanf:"results" validate:"oneof=withhold annotate off"`
	// RedactSecrets replaces credentials in results. Default: false.
	RedactSecrets bool `koanf:"redact_secrets"`
	// Rules add to the built-in rules.
	Rules []ScanRule `koanf:"rules" load:"append"`
	// Waivers switch one rule off for one item.
	Waivers []Waiver `koanf:"waivers" load:"append"`
	// Classifier gets a second opinion on borderline text.
	Classifier *Endpoint `koanf:"classifier"`
}

// UpstreamScan is one upstream's scan settings. Loading fills it from the top-level ones.
type UpstreamScan struct {
	// Definitions is quarantine, warn or off.
	Definitions ScanMode `koanf:"definitions" validate:"oneof=quarantine warn off"`
	// Results is withhold, annotate or off.
	Results ScanMode `koanf:"results" validate:"oneof=withhold annotate off"`
	// RedactSecrets replaces credentials in results.
	RedactSecrets bool `koanf:"redact_secrets"`
}

// ScanMode says what strong evidence leads to.
type ScanMode string

// The scan modes.
const (
	ScanQuarantine ScanMode = "quarantine"
	ScanWarn       ScanMode = "warn"
	ScanWithhold   ScanMode = "withhold"
	ScanAnnotate   ScanMode = "annotate"
	ScanOff        ScanMode = "off"
)

// ScanRule is a user's own detection rule.
type ScanRule struct {
	// ID names the rule in findings and waivers.
	ID Text `koanf:"id" validate:"required"`
	// Phrases match as whole words, ignoring case and spacing.
	Phrases []Text `koanf:"phrases"`
	// Regex is an RE2 expression. It is much slower than phrases.
	Regex Text `koanf:"regex"`
	// Score is what a match adds, from 1 to 100.
	Score int `koanf:"score" validate:"gte=1,lte=100"`
	// In is definitions or results. Default: both.
	In string `koanf:"in" validate:"oneof=definitions results both"`
}

// Waiver switches one rule off for the items that match.
type Waiver struct {
	// Tool is a pattern on ns:name; it also covers prompts and resources.
	Tool Text `koanf:"tool" validate:"required"`
	// Rule is the rule's id.
	Rule Text `koanf:"rule" validate:"required"`
	// Reason is for whoever reviews the config.
	Reason string `koanf:"reason"`
}

// Endpoint is an OpenAI-compatible API.
type Endpoint struct {
	// URL is the API's base, such as http://127.0.0.1:11434/v1.
	URL string `koanf:"url" validate:"required,http_url" load:"sensitive"`
	// Model is the model to ask for.
	Model string `koanf:"model"`
	// APIKey is sent as a bearer token.
	APIKey string `koanf:"api_key" validate:"header_value" load:"secret,optional"`
	// Timeout bounds one request. Default: 5s.
	Timeout time.Duration `koanf:"timeout" validate:"gt=0"`
}

// Pins says what happens when a definition changes. It may be written as just the mode.
type Pins struct {
	// Mode is enforce (the default), warn or off.
	Mode PinMode `koanf:"mode" validate:"oneof=enforce warn off"`
	// Tools maps ns:tool to a reviewed fingerprint, as pins export writes it. These win over stored pins.
	Tools map[string]string `koanf:"tools"`
}

// PinMode says what a changed definition leads to.
type PinMode string

// The pin modes.
const (
	PinsEnforce PinMode = "enforce"
	PinsWarn    PinMode = "warn"
	PinsOff     PinMode = "off"
)

// Audit configures the tamper-evident log.
type Audit struct {
	// Enabled set to false stops recording. Default: true.
	Enabled bool `koanf:"enabled"`
	// RotateBytes is the size at which a file is closed and the next begun. Default: 64 MiB.
	RotateBytes Bytes `koanf:"rotate_bytes" validate:"gt=0"`
	// MaxBytes bounds the whole log; the oldest files go first. Default: 1 GiB.
	MaxBytes Bytes `koanf:"max_bytes" validate:"gt=0"`
	// Retention is how long a closed file is kept. Default: 90d.
	Retention time.Duration `koanf:"retention" validate:"gt=0"`
	// MaxArgBytes is where a recorded argument is cut; its hash is kept. Default: 2 KiB.
	MaxArgBytes Bytes `koanf:"max_arg_bytes" validate:"gt=0"`
	// KeyFile holds the chain's key, for keeping it away from the log. Default: in the state directory.
	KeyFile string `koanf:"key_file" load:"path"`
	// Redact adds to the built-in secret formats.
	Redact Redact `koanf:"redact"`
}

// Redact adds to the built-in secret formats.
type Redact struct {
	// ExtraPatterns are RE2 expressions whose matches are replaced.
	ExtraPatterns []Text `koanf:"extra_patterns" load:"append"`
}

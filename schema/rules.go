package schema

import (
	"encoding/json"
	"time"
)

// The built-in scopes. Any other name is a custom scope, whose subjects are a command and an action.
const (
	ScopeTool       = "mcp_tool"
	ScopePrompt     = "mcp_prompt"
	ScopeResource   = "mcp_resource"
	ScopeFilesystem = "filesystem"
	ScopeNetwork    = "network"
	ScopeBrowser    = "browser"
	ScopeShell      = "shell"
)

// Mapping says which subjects the arguments of matching tools stand for.
type Mapping struct {
	// Pattern matches ns:tool; * spans anything.
	Pattern Text `koanf:"pattern" validate:"required"`
	// Kind is tool (the default) or prompt.
	Kind string `koanf:"kind" validate:"oneof=tool prompt"`
	// Scope is the scope of the projections that name none.
	Scope Text `koanf:"scope"`
	// Project lists the subjects. Left out (nil), conventional argument names are checked; [] checks nothing.
	Project []Projection `koanf:"project"`
	// Ask makes every matching call need approval at least, for the reason given.
	Ask string `koanf:"ask" validate:"min=1"`
	// Refuse denies every matching call, for the reason given.
	Refuse string `koanf:"refuse" validate:"min=1"`

	Pos Pos `koanf:"-"`
}

// Projection yields subjects from a call. Every field but scope and optional is an expr expression.
type Projection struct {
	// Scope overrides the mapping's scope.
	Scope Text `koanf:"scope"`
	// Path gives a path or a list of paths.
	Path Text `koanf:"path"`
	// URL gives a URL or a list of URLs.
	URL Text `koanf:"url"`
	// Domain gives a host name or a list of them.
	Domain Text `koanf:"domain"`
	// Command gives a shell line, or a custom scope's subject, or a list of them.
	Command Text `koanf:"command"`
	// Action gives read, write or delete, or a custom scope's action.
	Action Text `koanf:"action"`
	// When skips the projection unless it is true.
	When Text `koanf:"when"`
	// Recursive is true when the action covers everything beneath the path.
	Recursive Text `koanf:"recursive"`
	// Optional lets the value be missing. Otherwise a missing value denies the call.
	Optional bool `koanf:"optional"`

	Pos Pos `koanf:"-"`
}

// RuleSet holds the rules for one or more scopes.
type RuleSet struct {
	// Scope is one scope or a list.
	Scope []Text `koanf:"scope" validate:"required,min=1"`
	// Principals limits the set to these callers. Default: everyone.
	Principals []Text `koanf:"principals" validate:"min=1"`
	// Allow lists what may go ahead. A bare string is a pattern.
	Allow []Rule `koanf:"allow"`
	// RequireApproval lists what a person must approve. It wins over allow.
	RequireApproval []Rule `koanf:"require_approval"`
	// Deny lists what is refused. It wins over everything, in every file.
	Deny []Rule `koanf:"deny"`
	// Default is deny, or require_approval to ask about what no rule matches.
	Default string `koanf:"default" validate:"oneof=deny require_approval"`
	// RateLimit bounds, for each principal, the calls that this set lets through.
	RateLimit *RateLimit `koanf:"rate_limit"`

	Pos Pos `koanf:"-"`
}

// Rule matches subjects. Each list may be written as one string.
type Rule struct {
	// Pattern matches ns:name, a URL or a command; * spans anything.
	Pattern []Text `koanf:"pattern" validate:"min=1"`
	// Paths are globs: * stays in a segment, and dir/** includes dir.
	Paths []Text `koanf:"paths" validate:"min=1"`
	// Action lists the actions covered. A filesystem allow must name them.
	Action []Text `koanf:"action" validate:"min=1"`
	// Domain matches a host name, as example.com or *.example.com.
	Domain []Text `koanf:"domain" validate:"min=1"`
	// CIDR matches an address range.
	CIDR []Text `koanf:"cidr" validate:"min=1"`
	// Except lists patterns that the rule skips.
	Except []Text `koanf:"except"`
	// When is an expr expression that must hold. One that fails to evaluate counts against the call.
	When Text `koanf:"when"`
	// Conditions must all hold.
	Conditions []Condition `koanf:"conditions"`
	// Message is shown to the model when the rule stops a call.
	Message string `koanf:"message"`

	Pos Pos `koanf:"-"`
}

// Condition holds when the same principal made a matching call recently.
type Condition struct {
	// RequirePrior is a pattern on ns:name.
	RequirePrior Text `koanf:"require_prior" validate:"required"`
	// TimeWindow is how far back to look. Default: all the history that the gateway has.
	TimeWindow time.Duration `koanf:"time_window" validate:"gt=0"`
}

// RateLimit is a token bucket that holds MaxRequests and refills over Window.
type RateLimit struct {
	// MaxRequests is the size of the bucket.
	MaxRequests int `koanf:"max_requests" validate:"required,gt=0"`
	// Window is the time in which an empty bucket fills.
	Window time.Duration `koanf:"window" validate:"required,gt=0"`
}

// Test is a call and the decision it must get. Exactly one of call, prompt and resource is given.
type Test struct {
	// Name is shown when the test fails.
	Name string `koanf:"name"`
	// Call is ns:tool.
	Call string `koanf:"call" validate:"qualified"`
	// Prompt is ns:prompt.
	Prompt string `koanf:"prompt" validate:"qualified"`
	// Resource is ns:uri.
	Resource string `koanf:"resource" validate:"qualified"`
	// Args are the call's arguments.
	Args json.RawMessage `koanf:"args"`
	// Principal is the caller. Default: local.
	Principal Text `koanf:"principal"`
	// Prior lists calls, as ns:name, that count as just made.
	Prior []string `koanf:"prior" validate:"dive,qualified"`
	// Flagged makes flagged() true.
	Flagged bool `koanf:"flagged"`
	// Expect is allow, deny or require_approval.
	Expect string `koanf:"expect" validate:"required,oneof=allow deny require_approval"`

	Pos Pos `koanf:"-"`
}

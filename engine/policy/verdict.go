package policy

import (
	"time"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// Decision is the answer to a check or a call. The zero value denies.
type Decision uint8

// The decisions.
const (
	Deny Decision = iota
	Allow
	RequireApproval
)

// String returns ALLOW, DENY or REQUIRE_APPROVAL.
func (d Decision) String() string {
	switch d {
	case Allow:
		return "ALLOW"
	case RequireApproval:
		return "REQUIRE_APPROVAL"
	default:
		return "DENY"
	}
}

// MarshalText returns the same words as String.
func (d Decision) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Key returns the decision as a config spells it: allow, deny or require_approval.
func (d Decision) Key() string {
	switch d {
	case Allow:
		return "allow"
	case RequireApproval:
		return "require_approval"
	default:
		return "deny"
	}
}

// History is what the caller did before. If it also has a method Unsure that
// reports true after a decision, the call is not allowed without a person.
type History = project.History

// Check is the decision about one subject.
type Check struct {
	// Subject points into the slice that was given to [Policy.Decide].
	Subject  *project.Subject `json:"subject"`
	Decision Decision         `json:"decision"`
	// Reason is text for the model. It quotes what the caller sent, and never names a config file.
	Reason string `json:"reason"`
	// MatchedRule is decision:scope:what, as in allow:filesystem:read or deny:mcp_tool:fs:write_*.
	MatchedRule string `json:"matched_rule"`
	// Pos is the rule, rule set or mapping that decided. It is zero if nothing in the config did.
	Pos schema.Pos `json:"pos,omitzero"`
	// Unmatched says that the check is denied only for want of a match, so a central guard may decide it.
	Unmatched bool `json:"unmatched,omitempty"`
	// Doubt, on an unmatched check, is why it needs approval even if a central guard allows it.
	Doubt string `json:"-"`
}

// weight orders checks by their claim to decide the call.
func (c *Check) weight() int {
	switch {
	case c.Decision == Allow:
		return 0
	case c.Decision == RequireApproval:
		return 1
	case c.Unmatched:
		return 2
	}
	return 3
}

// Limit is a token bucket that a call must draw on. Each principal has its own.
type Limit struct {
	// Key names the rule set. It survives edits to the set's rules and to the limit.
	Key    string
	Max    int
	Window time.Duration
	Pos    schema.Pos
}

// Verdict is the decision about a call. Reusing one spares every allocation; a call of Decide overwrites it.
type Verdict struct {
	Decision Decision
	Checks   []Check
	// Deciding points into Checks and is never nil. It is an unmatched check only if no other is denied.
	Deciding *Check
	// Limits are the buckets to draw on if the call goes ahead.
	Limits []Limit

	inquiry inquiry
}

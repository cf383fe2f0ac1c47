package guard

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// Check is the body of POST /v1/check.
type Check struct {
	audit.Request
	// Call comes with a call's first check. A server that knows the field decides the whole call at once,
	// and any other ignores it and is sent the remaining checks.
	Call *WholeCall `json:"call,omitzero"`
}

// WholeCall is all that a call acts on, besides its tool, prompt or resource.
type WholeCall struct {
	Subjects []Subject `json:"subjects"`
}

// Subject is one spelling of one thing that a call acts on.
type Subject struct {
	// Check numbers the call's check that the subject belongs to.
	Check   int    `json:"check,omitzero"`
	Scope   string `json:"scope"`
	Command string `json:"command,omitzero"`
	Action  string `json:"action,omitzero"`
	Path    string `json:"path,omitzero"`
	URL     string `json:"url,omitzero"`
	Domain  string `json:"domain,omitzero"`
	// Hold is empty for a subject that needs an allow, or else Mentioned or Suspected.
	Hold string `json:"hold,omitzero"`
	// Recursive says that the action takes in what lies beneath Path, and File that nothing does.
	Recursive bool `json:"recursive,omitzero"`
	File      bool `json:"file,omitzero"`
}

// The holds of a subject that needs no allow.
const (
	Mentioned = "mentioned" // deny and approval rules apply
	Suspected = "suspected" // deny rules apply
)

// Reply is the answer to a [Check].
type Reply struct {
	audit.Result
	// Call is set if the result is the whole call's.
	Call *WholeResult `json:"call,omitzero"`
}

// WholeResult says which check decided a whole call.
type WholeResult struct {
	Check int `json:"check"`
}

// IsCall reports whether scope is that of a tool, prompt or resource, which a call's first check has.
func IsCall(scope string) bool {
	return scope == schema.ScopeTool || scope == schema.ScopePrompt || scope == schema.ScopeResource
}

// Subject returns what the check itself is about.
func (c *Check) Subject() Subject {
	return Subject{Scope: c.Scope, Command: c.Command, Action: c.Action, Path: c.Path, URL: c.URL, Domain: c.Domain}
}

// parseCheck reads a body, and fills in the fields that a client may give in meta alone.
// Arguments are then an object, or nil if the client sent none.
func parseCheck(body []byte) (*Check, error) {
	var c Check
	if err := json.Unmarshal(body, &c); err != nil {
		return nil, describe(err)
	}
	if c.SchemaVersion != "" && c.SchemaVersion != audit.SchemaVersion {
		return nil, fmt.Errorf("schema_version is %.40q, and this release reads %s", c.SchemaVersion, audit.SchemaVersion)
	}
	if c.Arguments.IsNull() {
		c.Arguments = c.argumentsFromMeta()
	} else if !c.Arguments.IsObject() {
		return nil, errors.New("arguments must be an object")
	}
	c.ApprovalID = cmp.Or(c.ApprovalID, c.Meta[MetaApprovalID])
	if IsCall(c.Scope) {
		c.Command = cmp.Or(c.Command, c.Tool())
	}
	if err := c.Subject().validate(); err != nil || c.Call == nil {
		return &c, err
	}
	if !IsCall(c.Scope) {
		return nil, errors.New("call belongs in the check of a tool, prompt or resource")
	}
	for i, s := range c.Call.Subjects {
		if err := s.validate(); err != nil {
			return nil, fmt.Errorf("call.subjects[%d]: %w", i, err)
		}
	}
	return &c, nil
}

// describe names the place of a mistake, and no Go type.
func describe(err error) error {
	if mistyped, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%.100s has the wrong type; send an object whose fields, and the values in meta, are strings", cmp.Or(string(mistyped.JSONPointer), "the body"))
	}
	return fmt.Errorf("the body is not valid JSON: %.200s", strings.TrimPrefix(err.Error(), "jsontext: "))
}

func (s Subject) validate() error {
	var value, field string
	switch s.Scope {
	case "":
		return errors.New("scope is missing")
	case schema.ScopeFilesystem:
		value, field = s.Path, "a path"
	case schema.ScopeNetwork, schema.ScopeBrowser:
		value, field = cmp.Or(s.URL, s.Domain), "a url or a domain"
	case schema.ScopeShell, schema.ScopeTool, schema.ScopePrompt, schema.ScopeResource:
		value, field = s.Command, "a command"
	default:
		value, field = cmp.Or(s.Command, s.Action), "a command or an action"
	}
	switch {
	case value == "":
		return fmt.Errorf("a check in the scope %.40q needs %s", s.Scope, field)
	case s.Hold != "" && s.Hold != Mentioned && s.Hold != Suspected:
		return fmt.Errorf("hold is %.40q; it must be %s or %s, or be left out", s.Hold, Mentioned, Suspected)
	}
	return nil
}

// Tool returns the ns:name of the call that the check belongs to, or "" if it does not say.
func (c *Check) Tool() string {
	switch namespace, name := c.Meta["namespace"], c.Meta["tool_name"]; {
	case IsCall(c.Scope) && c.Command != "":
		return c.Command
	case namespace != "" && name != "":
		return namespace + ":" + name
	default:
		return name
	}
}

// argumentsFromMeta gathers arg_KEY. There a string stands bare and all else as JSON, so the string "5" comes out as a number.
func (c *Check) argumentsFromMeta() rawjson.Value {
	var members []byte
	for _, key := range slices.Sorted(maps.Keys(c.Meta)) {
		name, isArgument := strings.CutPrefix(key, "arg_")
		if !isArgument {
			continue
		}
		text := c.Meta[key]
		members = append(rawjson.AppendString(append(members, ','), name), ':')
		if text == strings.TrimSpace(text) && !strings.HasPrefix(text, `"`) && jsontext.Value(text).IsValid() {
			members = append(members, text...)
		} else {
			members = rawjson.AppendString(members, text)
		}
	}
	if members == nil {
		return nil
	}
	members[0] = '{'
	return append(members, '}')
}

// Altered returns the arguments that the client says are not as its caller gave them. "*" stands for any.
func (c *Check) Altered() []string {
	if c.Meta["args_omitted"] != "" && c.Arguments == nil {
		return []string{"*"}
	}
	return slices.Concat(c.Redacted, c.Cut)
}

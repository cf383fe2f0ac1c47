package project

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// The filesystem actions.
const (
	Read   = "read"
	Write  = "write"
	Delete = "delete"
)

// Call is one request for a tool, a prompt or a resource. It is plain data: nothing here or in policy changes it.
type Call struct {
	// Scope is schema.ScopeTool, ScopePrompt or ScopeResource.
	Scope string
	// Name is the tool's or prompt's name, or the resource's URI. ID is Namespace:Name.
	Namespace, Name, ID string
	// Args is a validated object without duplicate keys, or nil. No subject shares its memory.
	Args   rawjson.Value
	Caller *schema.Caller
	// Altered names the arguments that another machine redacted or cut, with "*" for any. A condition that reads one fails.
	Altered []string
}

// CallerID returns the caller's id, or "" if there is no caller.
func (c *Call) CallerID() string {
	if c.Caller == nil {
		return ""
	}
	return c.Caller.ID
}

// Hold says which rules a subject is held against. Only a [Checked] subject
// needs an allow; the others make a check only when something stops them.
type Hold uint8

// From the strictest to the lightest.
const (
	// Checked is what the server will act on.
	Checked Hold = iota
	// Mentioned is what it may act on, such as an operand. Deny and approval rules apply.
	Mentioned
	// Suspected is a guess, such as that an unknown program writes to its operand. Deny rules apply.
	Suspected
	// Guarded is held against the protection of the gateway's own files, and against no rule.
	Guarded
)

// Subject is one thing that a call would act on, in its normal spelling.
type Subject struct {
	Scope  string `json:"scope"`
	Action string `json:"action,omitempty"`
	// Path is absolute and clean, with forward slashes, and with links left as they were written.
	Path   string `json:"path,omitempty"`
	URL    string `json:"url,omitempty"`
	Domain string `json:"domain,omitempty"`
	// Command is ns:name in the mcp scopes, one simple command in shell, and the subject of a custom scope.
	Command string `json:"command,omitempty"`
	// Real is Path with links resolved. An allow must match this one.
	Real string `json:"real_path,omitempty"`
	// Refuse says why the call is denied whatever the rules say, and Ask why it needs approval at least.
	Refuse string `json:"refuse,omitempty"`
	Ask    string `json:"ask,omitempty"`

	// Aliases are other spellings of the path, URL, domain or command. They can stop a call, and never allow it.
	Aliases []string `json:"-"`
	// Addr is Domain as an address, if it is one.
	Addr netip.Addr `json:"-"`
	// From is the directory whose contents will arrive at Path, in a move or a copy.
	From string `json:"-"`
	// Glob is a shell pattern for what lies beneath Path; the subject stands for all that it may match.
	Glob string `json:"-"`
	// Operands are readings of a shell command without its options, and Options are those, one by one. Both are for denies.
	Operands, Options []string `json:"-"`
	// Otherwise says why to ask, and not to deny, if no rule matches: no author could have foreseen the command.
	Otherwise string `json:"-"`
	// Pos is the mapping or projection that yielded the subject, if any.
	Pos *schema.Pos `json:"-"`

	// Recursive says that the action covers everything beneath Path.
	Recursive bool `json:"recursive,omitempty"`
	Hold      Hold `json:"-"`
	// Tree says that a recursive subject is a directory, will become one, or cannot be looked at.
	Tree bool `json:"-"`
	// Unseen says that what will arrive beneath Path cannot be looked at.
	Unseen bool `json:"-"`
	// Local says that Path is on this machine's disk, and Foreign that the subject came through [Projector.Remote].
	Local, Foreign bool `json:"-"`
	// BareWord marks an operand that names no existing file, and so may be no path at all.
	BareWord bool `json:"-"`
	// Compound marks a whole pipeline or line, for deny patterns such as "curl * | sh".
	Compound bool `json:"-"`
	// Self marks a shell command that runs one of the gateway's own privileged commands.
	Self bool `json:"-"`

	link string // where the last name of Path is, if that name is a link
}

// String describes the subject in a few words, for a reason or a report.
func (s *Subject) String() string {
	switch {
	case s.Path != "":
		text := s.Action + " of " + Quote(s.Path)
		if s.Glob != "" {
			text = s.Action + " of " + Quote(join(s.Path, s.Glob))
		}
		if s.Recursive {
			text = "recursive " + text
		}
		if s.Real != "" && s.Real != s.Path {
			text += " (really " + Quote(s.Real) + ")"
		}
		return text
	case s.URL != "" || s.Domain != "":
		return "access to " + Quote(cmp.Or(s.URL, s.Domain))
	case s.Scope == schema.ScopeShell:
		return "command " + Quote(s.Command)
	case s.Action != "":
		return s.Action + " of " + s.Scope + " " + Quote(s.Command)
	}
	return strings.TrimPrefix(s.Scope, "mcp_") + " " + Quote(s.Command)
}

// Quote returns a caller's text as it may stand in a message: quoted, cut short, with control characters escaped.
func Quote(text string) string { return strconv.Quote(cutShort(text, 200)) }

// cutShort keeps at most limit bytes. It leaves no half of a word, which could be a credential too short to be
// recognised, and ends in the dots by which package redact knows the beginning of a secret of several words.
func cutShort(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return strings.TrimRight(text[:end], "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+%") + "..."
}

// slow reports whether deciding subjects may walk a directory tree or take more than a few dozen microseconds.
func slow(subjects []Subject) bool {
	if len(subjects) > quickSubjects {
		return true
	}
	for i := range subjects {
		if s := &subjects[i]; s.Tree && s.Local && s.Glob == "" && s.Hold != Guarded {
			return true
		}
	}
	return false
}

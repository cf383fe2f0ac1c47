package approval

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// Call is a call that policy says needs approval. Only Principal, Tool and
// Shown are stored; the rest is kept as hashes.
type Call struct {
	// Principal is the caller's id.
	Principal string
	// Target is the upstream's command or URL.
	Target string
	// Tool is ns:name.
	Tool string
	// Args are the real arguments. Absent, null and {} are the same.
	Args rawjson.Value
	// Subjects are everything the call was projected onto, unredacted. An
	// approval lapses if the same arguments come to mean another subject, as
	// when a link is pointed elsewhere.
	Subjects []Subject
	// Shown is what a person sees, already redacted.
	Shown Shown
	// PresentedID is the approval id that came with the call, if any. It opens
	// nothing by itself; when it does not apply, Answer.Note says why.
	PresentedID string
	// RemoteID is set for a check sent to /v1/check: the id that all the checks
	// of one call share. They have the same Tool and Args, and their own Subjects.
	RemoteID string
}

// Subject is one thing that a call acts on.
type Subject struct {
	Scope  string `json:"scope"`
	Action string `json:"action,omitzero"`
	// Value is the path, URL, domain or command.
	Value     string `json:"value"`
	Recursive bool   `json:"recursive,omitzero"`
}

// String describes the subject for a person. Its text is not escaped.
func (s Subject) String() string {
	text := strings.TrimSpace(s.Scope+" "+s.Action) + " " + s.Value
	if s.Recursive {
		return "recursive " + text
	}
	return text
}

// Shown is the part of a request that is for people.
type Shown struct {
	Args     rawjson.Value `json:"args,omitzero"`
	Subjects []Subject     `json:"subjects,omitzero"`
	// Target is the upstream's command or URL.
	Target string `json:"target,omitzero"`
	// Why is the policy's reason for asking.
	Why string `json:"why,omitzero"`
	// Rule is the rule that asked.
	Rule string `json:"rule,omitzero"`
	// Agent is the host's name for itself.
	Agent string `json:"agent,omitzero"`
}

// maxSubjects is the most subjects that are remembered one by one. A longer
// list is remembered whole, and covers only the same list.
const maxSubjects = 64

// identity is a call as hashes.
type identity struct {
	Tool     string   `json:"tool"` // principal, target and tool
	Args     string   `json:"args"`
	Subjects []string `json:"subjects,omitzero"` // sorted
}

func (c *Call) identity() identity {
	subjects := make([]string, len(c.Subjects))
	for i, s := range c.Subjects {
		subjects[i] = digest(s.Scope, s.Action, s.Value, strconv.FormatBool(s.Recursive))
	}
	slices.Sort(subjects)
	if subjects = slices.Compact(subjects); len(subjects) > maxSubjects {
		subjects = []string{digest(subjects...)}
	}
	return identity{Tool: digest(c.Principal, c.Target, c.Tool), Args: digest(string(canonical(c.Args))), Subjects: subjects}
}

// includes reports whether other is the same tool on no further subject.
func (id identity) includes(other identity) bool {
	return id.Tool == other.Tool && !slices.ContainsFunc(other.Subjects, func(subject string) bool {
		_, found := slices.BinarySearch(id.Subjects, subject)
		return !found
	})
}

// canonical removes differences of key order, spacing and escapes. Numbers keep
// their spelling, since a server may tell 1 from 1.0 and reads digits that a
// float64 would drop. Text with no one meaning, such as a lone surrogate, is
// left as it is, and so matches only itself. So is text too deep to sort quickly.
func canonical(args rawjson.Value) []byte {
	if len(args) == 0 || string(args) == "null" {
		return []byte("{}")
	}
	if tooDeep(args) {
		return args
	}
	sorted, err := jsontext.AppendFormat(nil, args, jsontext.ReorderRawObjects(true))
	if err != nil {
		return args
	}
	return sorted
}

// maxDepth bounds the sorting of arguments, which copies them once for each level.
const maxDepth = 128

func tooDeep(args rawjson.Value) bool {
	if bytes.Count(args, []byte("{")) <= maxDepth {
		return false
	}
	for decoder := jsontext.NewDecoder(bytes.NewReader(args)); decoder.StackDepth() <= maxDepth; {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// digest hashes a list of strings so that no two lists collide.
func digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
		hash.Write([]byte(part))
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil))
}

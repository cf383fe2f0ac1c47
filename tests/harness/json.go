package harness

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
)

// JSON is a value exactly as it was written. The empty string is no value.
// It is read with the standard library, so that a fault in the gateway's own parser cannot hide itself.
type JSON string

// Quote returns text as a JSON string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// Get follows object keys and array indexes.
func (j JSON) Get(path ...string) JSON {
	for _, step := range path {
		if index, err := strconv.Atoi(step); err == nil && strings.HasPrefix(string(j), "[") {
			items := j.Items()
			if j = ""; index < len(items) {
				j = items[index]
			}
		} else {
			j = JSON(j.members()[step])
		}
	}
	return j
}

func (j JSON) members() map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	_ = json.Unmarshal([]byte(j), &members) // what is no object has no members
	return members
}

// Over returns the object with the members of defaults that it lacks.
func (j JSON) Over(defaults JSON) JSON {
	members := defaults.members()
	maps.Copy(members, j.members())
	var parts []string
	for key, value := range members {
		parts = append(parts, Quote(key)+":"+string(value))
	}
	return JSON("{" + strings.Join(parts, ",") + "}")
}

// Items returns an array's elements.
func (j JSON) Items() []JSON {
	var raw []json.RawMessage
	_ = json.Unmarshal([]byte(j), &raw)
	items := make([]JSON, len(raw))
	for i, item := range raw {
		items[i] = JSON(item)
	}
	return items
}

// Str returns the string at a path, or "".
func (j JSON) Str(path ...string) string {
	var s string
	_ = json.Unmarshal([]byte(j.Get(path...)), &s)
	return s
}

// Each returns the string that each element of an array has under the key.
func (j JSON) Each(key string) []string {
	var values []string
	for _, item := range j.Items() {
		values = append(values, item.Str(key))
	}
	return values
}

// Text returns the text content of a reply to a tool call.
func (j JSON) Text() string { return strings.Join(j.Get("result", "content").Each("text"), "\n") }

// OK reports whether a reply is neither a protocol error nor a tool's error.
func (j JSON) OK() bool { return j.Get("result") != "" && j.Get("result", "isError") != "true" }

// Code returns a reply's error code, or 0.
func (j JSON) Code() int {
	code, _ := strconv.Atoi(string(j.Get("error", "code")))
	return code
}

// Decision returns what a refusal says: {decision, matched_rule, approval_id}.
func (j JSON) Decision() JSON { return j.Get("result", "_meta", "dev.vanzik/decision") }

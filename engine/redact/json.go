package redact

import (
	"bytes"
	"encoding/json/jsontext"
	"strings"
	"unsafe"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const quotedMark = `"` + Mark + `"`

// JSON returns v without its secrets, and v itself if it has none. Strings are
// redacted as by [Redactor.Text], and members with a secret's name, at any depth, become [Mark].
func (r *Redactor) JSON(v rawjson.Value) rawjson.Value { return r.rewrite(v, everything) }

// Result is [Redactor.JSON] for what a model will read and may write back: it replaces
// known secrets and unmistakable formats, and never goes by a name.
func (r *Redactor) Result(v rawjson.Value) rawjson.Value { return r.rewrite(v, specific) }

// Configured is [Redactor.JSON] for the config's own secrets alone, which spares the example tokens in a definition.
func (r *Redactor) Configured(v rawjson.Value) rawjson.Value {
	if r == nil || r.longest == 0 {
		return v
	}
	return r.rewrite(v, configured)
}

// Member is [Redactor.JSON] for the value of a member called name.
func (r *Redactor) Member(name string, v rawjson.Value) rawjson.Value {
	if SecretName(name) && canHoldSecret(v) {
		return rawjson.Value(quotedMark)
	}
	return r.JSON(v)
}

// canHoldSecret looks at the value that v begins with.
func canHoldSecret(v []byte) bool {
	return len(v) > 0 && !hasAnyPrefix(view(v), "t", "f", "n", `""`, "{}", "[]")
}

func (r *Redactor) rewrite(v rawjson.Value, how reach) rawjson.Value {
	var (
		out      []byte
		done     int    // v[:done] is accounted for in out
		key      string // the latest member name
		previous string // the latest string value
		prevEnd  int
	)
	put := func(start, end int, text string) {
		if out == nil {
			out = make([]byte, 0, len(v)+len(quotedMark))
		}
		out, done = rawjson.AppendString(append(out, v[done:start]...), text), end
	}
	all := view(v)
	for start, quoted := range v.Strings() {
		if start < done {
			continue
		}
		text, end := view(quoted.Text()), start+len(quoted)
		colon := skip(all, end, isSpace)
		isKey := colon < len(v) && v[colon] == ':'
		follows := strings.Trim(all[prevEnd:min(start, prevEnd+64)], " \t\r\n") == ","
		switch {
		case !isKey && how == everything && follows && isSecretFlag(previous) && !hasAnyPrefix(text, "-"): // ["--token", "..."]
			put(start, end, Mark)
		case !isKey && how == specific && (key == "data" || key == "blob") && len(text) > 256 && skip(text, 0, isBase64) == len(text):
			// A chance match inside an image would corrupt it.
		default:
			if clean := r.replace(text, len(text), how); clean != text {
				put(start, end, clean)
			}
		}
		if !isKey {
			previous, prevEnd = text, end
			continue
		}
		// The second form is {"name": "DB_PASSWORD", "value": "..."}, in either order.
		if at := skip(all, colon+1, isSpace); how == everything && canHoldSecret(v[at:]) && (SecretName(text) ||
			strings.EqualFold(text, "value") && (follows && isLabel(key) && SecretName(previous) || secretLabelFollows(v[at:]))) {
			put(at, valueEnd(v, at), Mark)
		}
		key = text
	}
	if out == nil {
		return v
	}
	return append(out, v[done:]...)
}

func isLabel(key string) bool {
	return strings.EqualFold(key, "name") || strings.EqualFold(key, "key")
}

// secretLabelFollows reports whether v begins "...", "name": "DB_PASSWORD".
func secretLabelFollows(v rawjson.Value) bool {
	if !v.IsString() {
		return false
	}
	n, end := 0, 0
	for start, quoted := range v.Strings() {
		if string(bytes.TrimSpace(v[end:start])) != [...]string{"", ",", ":"}[n] || n == 1 && !isLabel(view(quoted.Text())) {
			break
		}
		if n, end = n+1, start+len(quoted); n == 3 {
			return SecretName(view(quoted.Text()))
		}
	}
	return false
}

// valueEnd returns the offset past the value at i. If it cannot be read, nothing after it is kept.
func valueEnd(v []byte, i int) int {
	d := jsontext.NewDecoder(bytes.NewBuffer(v[i:]), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err := d.ReadValue()
	if err != nil {
		return len(v)
	}
	return i + len(value)
}

// view reads b as a string without copying it. The string must not outlive the call that was given b.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

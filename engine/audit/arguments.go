package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"unicode/utf8"
	"unsafe"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
)

const (
	// cutMark begins the note that ends a cut value.
	cutMark = "…[cut: "
	// argumentsPerCall times max_arg_bytes bounds all of a call's arguments together.
	argumentsPerCall = 32
)

// arguments are a call's arguments, redacted and cut once for all its checks.
// Each field is a run of JSON members or elements, every one led by a comma.
type arguments struct {
	meta, typed, redacted, cut []byte
}

func (a *arguments) encode(args rawjson.Value, r *redact.Redactor, limit int) {
	a.meta, a.typed, a.redacted, a.cut = a.meta[:0], a.typed[:0], a.redacted[:0], a.cut[:0]
	complete := args.IsNull() || args.IsObject()
	for name, value := range args.Members() {
		if len(a.typed) > argumentsPerCall*max(limit, defaultMaxArgBytes) {
			complete = false
			break
		}
		a.add(view(name), value, r, limit)
	}
	if !complete {
		a.meta = fmt.Appendf(a.meta, `,"args_sha256":"%x"`, sha256.Sum256(args))
		a.cut = append(a.cut, `,"*"`...)
	}
}

func (a *arguments) add(name string, value rawjson.Value, r *redact.Redactor, limit int) {
	shown := r.Prefix(name, maxLabel)
	if shown != name { // numbered, since two names may now be the same
		shown = fmt.Sprintf("%s#%d", shown, len(a.typed))
	}
	start := len(a.typed)
	a.typed = appendString(append(a.typed, ','), shown)
	label := a.typed[start:]
	a.meta = append(append(append(a.meta, `,"arg_`...), label[len(`,"`):]...), ':')
	a.typed = append(a.typed, ':')

	var text string
	var redacted bool
	whole := []byte(value)
	isString := value.IsString() && !redact.SecretName(name)
	if isString {
		whole = value.Text()
		text = r.Prefix(view(whole), limit)
		redacted = !strings.HasPrefix(view(whole), text)
	} else {
		clean := r.Member(name, value)
		redacted = !bytes.Equal(clean, value)
		if isString = clean.IsString(); isString {
			whole = clean.Text()
			text = view(whole)
		} else if text = view(oneLine(clean)); len(text) > limit {
			text = strings.ToValidUTF8(text[:limit], "")
		} else {
			whole = nil
		}
	}
	if len(whole) > limit && text != redact.Mark || !isString && whole != nil {
		text, isString = fmt.Sprintf("%s%s%d bytes, sha256:%x]", text, cutMark, len(whole), sha256.Sum256(whole)), true
		a.cut = append(a.cut, label...)
	}
	if redacted || shown != name {
		a.redacted = append(a.redacted, label...)
	}
	start = len(a.meta)
	if a.meta = appendString(a.meta, text); isString {
		a.typed = append(a.typed, a.meta[start:]...)
	} else {
		a.typed = append(a.typed, text...)
	}
}

// oneLine returns v as valid UTF-8 with no line breaks.
func oneLine(v rawjson.Value) []byte {
	if bytes.IndexByte(v, '\n') < 0 && bytes.IndexByte(v, '\r') < 0 && utf8.Valid(v) {
		return v
	}
	compact, err := jsontext.AppendFormat(nil, v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return rawjson.String(string(v))
	}
	return compact
}

func (a *arguments) appendTyped(out []byte) []byte {
	out = append(out, `,"arguments":{`...)
	out = append(append(out, a.typed[min(1, len(a.typed)):]...), '}')
	if len(a.redacted) > 0 {
		out = append(append(append(out, `,"redacted":[`...), a.redacted[1:]...), ']')
	}
	if len(a.cut) > 0 {
		out = append(append(append(out, `,"cut":[`...), a.cut[1:]...), ']')
	}
	return out
}

// view reads b as a string without copying it. The string must not be kept.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

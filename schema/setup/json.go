package setup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/jsonc"
)

// jsonFormat is JSON with comments and trailing commas. jsonc blanks those
// out in place, so an offset in the plain JSON is also one in the original.
type jsonFormat struct{}

func (jsonFormat) decode(text []byte) (object, error) {
	plain := jsonc.ToJSON(text)
	if len(bytes.TrimSpace(plain)) == 0 {
		return nil, nil
	}
	// encoding/json would let a repeated key hide a server.
	strict := jsontext.NewDecoder(bytes.NewBuffer(plain))
	if _, err := strict.ReadValue(); err != nil {
		return nil, jsonError(text, err)
	}
	if rest := bytes.TrimLeft(plain[strict.InputOffset():], " \t\r\n"); len(rest) > 0 {
		return nil, fmt.Errorf("%s: invalid JSON: text follows the first value; the file must be one object, in { }", place(text, len(plain)-len(rest)))
	}
	var root object
	decoder := json.NewDecoder(bytes.NewReader(plain))
	decoder.UseNumber()
	if decoder.Decode(&root) != nil {
		return nil, errors.New("1:1: the file must be one JSON object, in { }")
	}
	return root, nil
}

func jsonError(text []byte, err error) error {
	cause, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return fmt.Errorf(" invalid JSON: %w", err)
	}
	offset := min(int(cause.ByteOffset), len(text))
	problem := cause.Err.Error()
	switch next, _ := utf8.DecodeRune(text[offset:]); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		problem = fmt.Sprintf("the key %q is given twice; remove one", cause.JSONPointer.LastToken())
	case errors.Is(err, io.ErrUnexpectedEOF):
		problem = "the file ends before every bracket and quote is closed"
	case next == utf8.RuneError || next == 0:
		problem = "the file is not UTF-8 text; save it as UTF-8"
	case strings.ContainsRune("'“”‘’", next):
		problem = `JSON takes only plain "double quotes"`
	case next == '\u00a0':
		problem = "replace the no-break space with a plain one"
	case next == '`':
		problem = "remove the Markdown fence"
	case next == '\\':
		problem = `write each backslash twice: \\`
	}
	return fmt.Errorf("%s: invalid JSON: %s", place(text, offset), problem)
}

func place(text []byte, offset int) string {
	offset = min(offset, len(text))
	return fmt.Sprintf("%d:%d", bytes.Count(text[:offset], []byte("\n"))+1, utf8.RuneCount(text[lineStart(text, offset):offset])+1)
}

// jsonMember is a key with its value.
type jsonMember struct {
	span
	name  string
	value int // where the value starts
	comma int // where the comma after it is, or -1
}

// membersAt lists the members of the object that starts at open.
func membersAt(text, plain []byte, open int) ([]jsonMember, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(plain[open:]))
	offset := func() int { return open + int(decoder.InputOffset()) }
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("not an object")
	}
	var members []jsonMember
	for decoder.PeekKind() != '}' {
		from := offset()
		key, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		m := jsonMember{name: key.String()}
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		m.span, m.value = span{from + bytes.IndexByte(plain[from:], '"'), offset()}, offset()-len(value)
		// Without the closing brace after it, a trailing comma is not blanked out.
		gap := text[m.end : m.end+bytes.IndexAny(plain[m.end:], `"}`)]
		if m.comma = bytes.IndexByte(jsonc.ToJSON(gap), ','); m.comma >= 0 {
			m.comma += m.end
		}
		members = append(members, m)
	}
	return members, nil
}

// descend follows keys as far as they exist. It returns the last object on the way, and the keys that are left.
func descend(text []byte, keys []string) (open int, members []jsonMember, missing []string, err error) {
	plain := jsonc.ToJSON(text)
	open = max(bytes.IndexByte(plain, '{'), 0)
	for {
		if members, err = membersAt(text, plain, open); err != nil || len(keys) == 0 {
			return open, members, nil, err
		}
		i := slices.IndexFunc(members, func(m jsonMember) bool { return m.name == keys[0] })
		if i < 0 {
			return open, members, keys, nil
		}
		open, keys = members[i].value, keys[1:]
	}
}

func (jsonFormat) remove(text []byte, keys, names []string) ([]byte, error) {
	_, members, _, err := descend(text, keys)
	if err != nil || len(members) == 0 {
		return text, err
	}
	var spans []span
	removed, lastKept := setOf(names), -1
	for i, m := range members {
		switch {
		case !removed[m.name]:
			lastKept = i
		case m.comma < 0:
			spans = append(spans, wholeLines(text, m.span))
		case m.comma == m.end:
			spans = append(spans, wholeLines(text, span{m.start, m.end + 1}))
		default:
			spans = append(spans, m.span, span{m.comma, m.comma + 1})
		}
	}
	// Hosts that read strict JSON refuse a comma that has become the last.
	if last := len(members) - 1; 0 <= lastKept && lastKept < last && members[last].comma < 0 {
		spans = append(spans, span{members[lastKept].comma, members[lastKept].comma + 1})
	}
	return cut(text, spans), nil
}

// wholeLines widens s to the lines that it has to itself.
func wholeLines(text []byte, s span) span {
	before, after := bytes.TrimRight(text[:s.start], " \t"), bytes.TrimLeft(text[s.end:], " \t")
	if bytes.HasSuffix(before, []byte("\n")) && bytes.HasPrefix(after, []byte("\n")) {
		return span{len(before), len(text) - len(after) + 1}
	}
	return s
}

func (jsonFormat) insert(text []byte, keys []string, name string, entry object) ([]byte, error) {
	if len(bytes.TrimSpace(jsonc.ToJSON(text))) == 0 {
		text = append(withFinalNewline(text), "{}\n"...)
	}
	open, members, missing, err := descend(text, keys)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Backward(missing) {
		name, entry = key, object{name: entry}
	}
	unit, outer := cmp.Or(firstIndent(text), "  "), indentOf(text[lineStart(text, open):])
	added := appendJSON([]byte("\n"+outer+unit), name, "", "")
	added = appendJSON(append(added, ": "...), entry, outer+unit, unit)
	if len(members) > 0 {
		added = append(added, ',')
	}
	rest := text[open+1:]
	if next := bytes.TrimLeft(rest, " \t"); next[0] == '}' {
		added, rest = append(added, "\n"+outer...), next
	}
	return slices.Concat(text[:open+1], added, rest), nil
}

// appendJSON writes a map with a line for each key, and a list on one line.
func appendJSON(out []byte, v any, indent, unit string) []byte {
	if members, ok := v.(object); ok && len(members) > 0 {
		before := "{"
		for _, key := range keysOf(members) {
			out = appendJSON(append(out, before+"\n"+indent+unit...), key, "", "")
			out, before = appendJSON(append(out, ": "...), members[key], indent+unit, unit), ","
		}
		return append(out, "\n"+indent+"}"...)
	}
	// Neither can fail: v was read from JSON, or is our own text.
	plain, _ := json.Marshal(v)
	out, _ = jsontext.AppendFormat(out, plain, jsontext.SpaceAfterComma(true))
	return out
}

func indentOf(line []byte) string {
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

func firstIndent(text []byte) string {
	for line := range bytes.Lines(text) {
		if indent := indentOf(line); indent != "" && bytes.HasPrefix(line[len(indent):], []byte(`"`)) {
			return indent
		}
	}
	return ""
}

// withFinalNewline returns a copy of text that is empty or ends a line.
func withFinalNewline(text []byte) []byte {
	if text = bytes.Clone(text); len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		return append(text, '\n')
	}
	return text
}

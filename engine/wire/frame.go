// Package wire is MCP as it travels: JSON-RPC frames, the revisions of the
// protocol, and the line and event streams that carry them.
//
// Start at [Parse]. A frame is validated once and its parts stay raw bytes, so
// what the gateway does not rewrite arrives exactly as it was sent.
package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// Frame is one JSON-RPC message. A parsed frame's values share the parsed buffer.
type Frame struct {
	ID     rawjson.Value
	Method string
	Params rawjson.Value
	Result rawjson.Value
	Error  rawjson.Value
	// Extra holds envelope members that JSON-RPC does not define, each after a comma.
	Extra []byte
	Hints Hints
}

// Hints say which keys a parsed frame has at some depth. Where they are false, a large result need not be searched.
type Hints struct{ URI, IsError bool }

// IsRequest reports whether f expects a reply.
func (f *Frame) IsRequest() bool { return f.Method != "" && f.ID != nil }

// IsReply reports whether f is a result or an error.
func (f *Frame) IsReply() bool { return f.Method == "" }

// Clone returns a copy that outlives the buffer f was parsed from.
func (f *Frame) Clone() Frame {
	return Frame{f.ID.Clone(), f.Method, f.Params.Clone(), f.Result.Clone(), f.Error.Clone(), bytes.Clone(f.Extra), f.Hints}
}

// Size returns about how many bytes f takes.
func (f *Frame) Size() int {
	return 64 + len(f.ID) + len(f.Method) + len(f.Params) + len(f.Result) + len(f.Error) + len(f.Extra)
}

// AppendTo appends f as one line of JSON, without the line end.
func (f *Frame) AppendTo(dst []byte) []byte {
	head, body := f.appendHead(dst)
	return f.appendTail(append(head, body...))
}

// Parts returns what [Frame.AppendTo] would append, in three pieces, if the middle one is longer than [LargeFrame].
// No buffer of that size is used twice, so it can be written later without a copy. For any other frame it returns nil.
func (f *Frame) Parts() [][]byte {
	if f.Size() <= LargeFrame {
		return nil
	}
	head, body := f.appendHead(nil)
	if len(body) <= LargeFrame {
		return nil
	}
	return [][]byte{head, body, f.appendTail(nil)}
}

// appendHead appends what comes before f's params, result or error, and returns that value too.
func (f *Frame) appendHead(dst []byte) (head, body []byte) {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if f.ID != nil {
		dst = append(append(dst, `,"id":`...), f.ID...)
	} else if f.IsReply() {
		dst = append(dst, `,"id":null`...)
	}
	switch {
	case !f.IsReply():
		dst = rawjson.AppendString(append(dst, `,"method":`...), f.Method)
		if f.Params != nil {
			dst = append(dst, `,"params":`...)
		}
		return dst, f.Params
	case f.Error != nil:
		return append(dst, `,"error":`...), f.Error
	}
	return append(dst, `,"result":`...), f.Result
}

func (f *Frame) appendTail(dst []byte) []byte { return append(append(dst, f.Extra...), '}') }

// Strictness says what [Parse] does with text that is not valid Unicode.
type Strictness bool

// Hosts are parsed strictly, since servers disagree on what half a surrogate
// pair in a path means. Servers are not: those in JavaScript cut strings anywhere.
const (
	Strict  Strictness = true
	Lenient Strictness = false
)

// Malformed is a frame that was refused, with what could be made out of it.
type Malformed struct {
	Code   int
	Reason string
	// ID is the frame's id, if one was found.
	ID rawjson.Value
	// IsReply is true when the frame seems to be a result or an error.
	IsReply bool
	// IsRequest is true when it seems to be a request or a notification.
	IsRequest bool
	// Oversized is true when the frame was refused for its size alone.
	Oversized bool
}

func (m *Malformed) Error() string { return m.Reason }

var checkers = sync.Pool{New: func() any { return new(checker) }}

// Parse validates one message and slices it into its parts. It refuses
// duplicate keys at any depth, because the gateway and a server could each read a different one.
// It replaces line breaks in raw with spaces, so that no part can be read as a second frame.
func Parse(raw []byte, strictness Strictness) (Frame, *Malformed) {
	c := checkers.Get().(*checker)
	var f Frame
	err := c.check(raw, strictness)
	if err == nil {
		f, err = envelope(raw, c.members)
		f.Hints = c.hints
	}
	if len(raw) <= LargeFrame { // a checker keeps its last text alive
		checkers.Put(c)
	}
	if err == nil {
		return f, nil
	}
	m := salvage(raw, raw)
	m.Code, m.Reason = CodeInvalidRequest, err.Error()
	if syntax, ok := errors.AsType[*syntaxError](err); ok && syntax.problem != duplicateKey {
		m.Code = CodeParse
	}
	return Frame{}, m
}

func envelope(raw []byte, members []rawjson.Value) (f Frame, _ error) {
	if len(members) == 0 && !rawjson.Value(bytes.TrimSpace(raw)).IsObject() {
		return f, errors.New("a message must be a JSON object")
	}
	var version, method rawjson.Value
	for ; len(members) > 0; members = members[2:] {
		key, value := members[0], members[1]
		switch name := key.Text(); string(name) {
		case "jsonrpc":
			version = value
		case "id":
			f.ID = value
		case "method":
			method = value
		case "params":
			f.Params = value
		case "result":
			f.Result = value
		case "error":
			f.Error = value
		default:
			if err := checkCase(name, "jsonrpc", "id", "method", "params", "result", "error"); err != nil {
				return f, err
			}
			f.Extra = append(append(append(append(f.Extra, ','), key...), ':'), value...)
		}
	}
	return f, f.check(version, method)
}

// check applies JSON-RPC's rules for an envelope, and sets the method.
func (f *Frame) check(version, method rawjson.Value) error {
	if string(version.Text()) != "2.0" {
		return errors.New(`"jsonrpc" must be "2.0"`)
	}
	if f.Error.IsNull() { // some servers send both members, one of them null
		f.Error = nil
	} else if f.Result.IsNull() {
		f.Result = nil
	}
	if method == nil {
		if (f.Result == nil) == (f.Error == nil) || f.Error != nil && !f.Error.IsObject() {
			return errors.New(`a message needs a "method", a "result" or an "error"`)
		}
		return nil
	}
	if f.Method = intern(method.Text()); f.Method == "" || f.Result != nil || f.Error != nil {
		return errors.New(`"method" must be a string, with no "result" or "error" beside it`)
	}
	if f.ID != nil && !isID(f.ID) {
		return errors.New(`"id" must be a string or a number`)
	}
	if f.Params.IsNull() {
		f.Params = nil
	} else if !f.Params.IsObject() {
		return errors.New(`"params" must be an object`)
	}
	return nil
}

func isID(v rawjson.Value) bool {
	return v.IsString() || len(v) > 0 && (v[0] == '-' || '0' <= v[0] && v[0] <= '9')
}

// IDKey returns a key under which all spellings of one id are equal, and a number differs from a string.
func IDKey(id rawjson.Value) string {
	if id.IsString() {
		return `"` + id.Str()
	}
	return string(id)
}

// CheckCase refuses an object that has one of the names in another letter case,
// which some servers would read in place of the one that the gateway judged.
func CheckCase(object rawjson.Value, names ...string) error {
	for key := range object.Members() {
		if err := checkCase(key, names...); err != nil {
			return err
		}
	}
	return nil
}

func checkCase(key []byte, names ...string) error {
	for _, name := range names {
		if string(key) != name && bytes.EqualFold(key, []byte(name)) {
			return fmt.Errorf("key %q must be spelled %q", key, name)
		}
	}
	return nil
}

// salvage looks for the id in the start and the end of a frame that cannot be
// parsed, so that the call it belongs to can fail at once. SDKs write the id first or last.
func salvage(head, tail []byte) *Malformed {
	m := new(Malformed)
	note := func(object rawjson.Value) {
		for key, value := range object.Members() {
			switch string(key) {
			case "id":
				cutShort := &value[len(value)-1] == &object[len(object)-1]
				if isID(value) && !cutShort && jsontext.Value(value).IsValid() {
					m.ID = value.Clone()
				}
			case "method":
				m.IsRequest = true
			case "result", "error":
				m.IsReply = true
			}
		}
	}
	note(bytes.TrimSpace(head))
	tail = tail[max(0, len(tail)-salvageTail):]
	if i := bytes.LastIndex(tail, []byte(`"id"`)); m.ID == nil && i >= 0 {
		// Only a member of the outermost object is followed by exactly one closing brace.
		if rest := append([]byte{'{'}, tail[i:]...); jsontext.Value(rest).IsValid() {
			note(rest)
		}
	}
	m.IsReply = m.IsReply && !m.IsRequest
	return m
}

const salvageTail = 512

// SplitBatch returns the members of a JSON-RPC batch, or false if raw is not a valid array.
func SplitBatch(raw []byte) ([][]byte, bool) {
	raw = bytes.TrimSpace(raw)
	if !rawjson.Value(raw).IsArray() ||
		!jsontext.Value(raw).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return nil, false
	}
	var members [][]byte
	for member := range rawjson.Value(raw).Elements() {
		members = append(members, member)
	}
	return members, true
}

// ParseObject validates arguments that came as text as strictly as those in a host's frame. Blank text is the empty object.
func ParseObject(text []byte) (rawjson.Value, error) {
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return Empty, nil
	}
	if err := new(checker).check(text, Strict); err != nil {
		return nil, err
	}
	if !rawjson.Value(text).IsObject() {
		return nil, errors.New("it must be a JSON object")
	}
	return text, nil
}

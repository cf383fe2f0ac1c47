// Package rawjson reads and splices JSON that has already been validated,
// without decoding it, so that whatever the gateway does not touch arrives byte for byte.
//
// On text that is not valid JSON the results are meaningless, but nothing panics or loops.
package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"iter"
)

// Value is one JSON value with no space around it. Nil means absent.
type Value []byte

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return len(v) > 0 && v[0] == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return len(v) > 1 && v[0] == '"' }

// IsTrue reports whether v is true.
func (v Value) IsTrue() bool { return string(v) == "true" }

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return len(v) == 0 || v[0] == 'n' }

// Text returns a string's decoded content, which shares v's memory when it has
// no escapes. It returns nil for any other value.
func (v Value) Text() []byte {
	if !v.IsString() {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(v)), v) // invalid UTF-8 becomes U+FFFD
	return text
}

// Str returns a copy of a string's decoded content, or "" for any other value.
func (v Value) Str() string { return string(v.Text()) }

// Clone returns a copy that outlives the buffer v came from.
func (v Value) Clone() Value { return bytes.Clone(v) }

// MarshalJSON returns v as it is.
func (v Value) MarshalJSON() ([]byte, error) {
	if len(v) == 0 {
		return []byte("null"), nil
	}
	return v, nil
}

// UnmarshalJSON keeps a copy of data.
func (v *Value) UnmarshalJSON(data []byte) error {
	*v = bytes.Clone(data)
	return nil
}

// Members yields an object's decoded keys and its values, in order. Any other value has none.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		if !v.IsObject() {
			return
		}
		for i := 1; ; {
			var key, value Value
			if key, i = v.next(i); key == nil {
				return
			}
			if value, i = v.next(i); value == nil || !yield(key.Text(), value) {
				return
			}
		}
	}
}

// Elements yields an array's values, in order. Any other value has none.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.IsArray() {
			return
		}
		for element, i := v.next(1); element != nil && yield(element); {
			element, i = v.next(i)
		}
	}
}

// Get returns the member called key, matched exactly, or nil.
func (v Value) Get(key string) Value {
	for k, value := range v.Members() {
		if string(k) == key {
			return value
		}
	}
	return nil
}

// Strings yields every string in v at any depth, keys included, still quoted and escaped.
// Each comes with its offset in v.
func (v Value) Strings() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for i := 0; i < len(v); {
			n := bytes.IndexByte(v[i:], '"')
			if n < 0 {
				return
			}
			start := i + n
			if i = v.stringEnd(start); !yield(start, v[start:i:i]) {
				return
			}
		}
	}
}

// next returns the value at or after i and the offset past it, or nil at the end of the container.
func (v Value) next(i int) (Value, int) {
	for i < len(v) && (v[i] <= ' ' || v[i] == ',' || v[i] == ':') {
		i++
	}
	if i >= len(v) || v[i] == '}' || v[i] == ']' {
		return nil, i
	}
	end := i + 1
	switch v[i] {
	case '"':
		end = v.stringEnd(i)
	case '{', '[':
		end = v.containerEnd(i)
	default:
		for end < len(v) && v[end] > ' ' && v[end] != ',' && v[end] != '}' && v[end] != ']' {
			end++
		}
	}
	return v[i:end:end], end
}

// stringEnd returns the offset past the string that opens at start.
func (v Value) stringEnd(start int) int {
	for i := start + 1; i < len(v); {
		n := bytes.IndexByte(v[i:], '"')
		if n < 0 {
			break
		}
		i += n + 1
		backslashes := 0
		for v[i-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
	return len(v)
}

// containerEnd returns the offset past the object or array that opens at start.
func (v Value) containerEnd(start int) int {
	depth := 0
	for i := start; i < len(v); i++ {
		switch v[i] {
		case '"':
			i = v.stringEnd(i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(v)
}

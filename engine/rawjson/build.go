package rawjson

import (
	"encoding/json/jsontext"
	"slices"
	"strconv"
)

// Field is a member to put in an object. One with a nil Value is left out.
type Field struct {
	Key   string
	Value Value
}

// F returns a Field.
func F(key string, value Value) Field { return Field{key, value} }

// AppendString appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString[S ~string | ~[]byte](dst []byte, s S) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// String returns s as a JSON string.
func String(s string) Value { return AppendString(make([]byte, 0, len(s)+2), s) }

// Int returns n as a JSON number.
func Int(n int64) Value { return strconv.AppendInt(nil, n, 10) }

// Bool returns b as a JSON boolean.
func Bool(b bool) Value { return strconv.AppendBool(nil, b) }

// Object returns an object of the fields.
func Object(fields ...Field) Value { return Value(nil).With(fields...) }

// Array returns an array of the elements.
func Array(elements ...Value) Value {
	size := 2
	for _, e := range elements {
		size += len(e) + 1
	}
	dst := append(make([]byte, 0, size), '[')
	for i, e := range elements {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, e...)
	}
	return append(dst, ']')
}

// With returns a copy of the object v in which each field replaces the member
// of its name, removes it if its value is nil, or else is added at the end.
func (v Value) With(fields ...Field) Value {
	size := len(v) + 2
	for _, f := range fields {
		size += len(f.Key) + len(f.Value) + 4
	}
	return v.AppendWith(make([]byte, 0, size), fields...)
}

// AppendWith is [Value.With], appending to dst. It takes at most 64 fields.
func (v Value) AppendWith(dst []byte, fields ...Field) []byte {
	dst = append(dst, '{')
	empty := len(dst)
	var placed uint64
	for key, value := range v.Members() {
		if i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == string(key) }); i >= 0 {
			value = fields[i].Value
			placed |= 1 << i
		}
		dst = appendMember(dst, len(dst) > empty, key, value)
	}
	for i, f := range fields {
		if placed&(1<<i) == 0 {
			dst = appendMember(dst, len(dst) > empty, f.Key, f.Value)
		}
	}
	return append(dst, '}')
}

func appendMember[S ~string | ~[]byte](dst []byte, comma bool, key S, value Value) []byte {
	if value == nil {
		return dst
	}
	if comma {
		dst = append(dst, ',')
	}
	return append(append(AppendString(dst, key), ':'), value...)
}

// Map returns an array of what change makes of each element of the array v.
func (v Value) Map(change func(Value) Value) Value {
	var elements []Value
	for element := range v.Elements() {
		elements = append(elements, change(element))
	}
	return Array(elements...)
}

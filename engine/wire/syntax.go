package wire

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const (
	maxDepth = 10_000
	// fewKeys is how many keys of one object are compared with each other, before a set is cheaper.
	fewKeys = 24
)

// syntaxError is why text is not the JSON that the gateway accepts.
type syntaxError struct {
	offset  int
	problem string
}

const duplicateKey = "duplicate key"

func (e *syntaxError) Error() string {
	if e.problem == duplicateKey {
		return fmt.Sprintf("duplicate key at byte %d; give each key once", e.offset)
	}
	return fmt.Sprintf("invalid JSON at byte %d: %s", e.offset, e.problem)
}

// checker validates JSON in one pass, and reads strings eight bytes at a time: a general decoder
// reads them byte by byte, which for a large result costs more than relaying it.
// Its methods take an offset and return the one past what they read, or -1 with err set.
type checker struct {
	text       []byte
	strictness Strictness
	// keys are those of the objects that are open.
	keys [][]byte
	// members are the keys and values of the outermost object, alternating.
	members []rawjson.Value
	hints   Hints
	err     *syntaxError
}

// check validates one value with nothing but space around it, and turns its line breaks into spaces.
func (c *checker) check(text []byte, strictness Strictness) error {
	*c = checker{text: text, strictness: strictness, keys: c.keys[:0], members: c.members[:0]}
	if end := c.value(c.space(0), 0); end >= 0 {
		if end = c.space(end); end == len(text) {
			return nil
		}
		c.fail(end, "text after the value")
	}
	return c.err
}

func (c *checker) fail(offset int, problem string) int {
	if offset >= len(c.text) {
		problem = "it ends too early"
	}
	c.err = &syntaxError{offset, problem}
	return -1
}

func (c *checker) at(i int) byte {
	if i < len(c.text) {
		return c.text[i]
	}
	return 0
}

func (c *checker) space(i int) int {
	for ; i < len(c.text) && c.text[i] <= ' '; i++ {
		switch c.text[i] {
		case '\n', '\r':
			c.text[i] = ' ' // so that no part can be read as a second frame
		case ' ', '\t':
		default:
			return i
		}
	}
	return i
}

func (c *checker) value(i, depth int) int {
	switch b := c.at(i); {
	case b == '"':
		return c.string(i)
	case (b == '{' || b == '[') && depth == maxDepth:
		return c.fail(i, "it is nested more than 10000 deep")
	case b == '{':
		return c.object(i, depth+1)
	case b == '[':
		return c.array(i, depth+1)
	case b == '-' || '0' <= b && b <= '9':
		return c.number(i)
	}
	for _, literal := range [...]string{"true", "false", "null"} {
		if end := i + len(literal); end <= len(c.text) && string(c.text[i:end]) == literal {
			return end
		}
	}
	return c.fail(i, "expected a value")
}

func (c *checker) array(i, depth int) int {
	if i = c.space(i + 1); c.at(i) == ']' {
		return i + 1
	}
	for {
		if i = c.value(i, depth); i < 0 {
			return i
		}
		switch i = c.space(i); c.at(i) {
		case ']':
			return i + 1
		case ',':
			i = c.space(i + 1)
		default:
			return c.fail(i, "expected , or ]")
		}
	}
}

func (c *checker) object(i, depth int) int {
	if i = c.space(i + 1); c.at(i) == '}' {
		return i + 1
	}
	first := len(c.keys)
	var many map[string]struct{}
	for {
		if c.at(i) != '"' {
			return c.fail(i, "expected a key")
		}
		end := c.string(i)
		if end < 0 {
			return end
		}
		key := rawjson.Value(c.text[i:end:end])
		name := key.Text()
		if !c.addKey(name, first, &many) {
			return c.fail(i, duplicateKey)
		}
		c.hints.URI = c.hints.URI || string(name) == "uri"
		c.hints.IsError = c.hints.IsError || string(name) == "isError"
		if i = c.space(end); c.at(i) != ':' {
			return c.fail(i, "expected :")
		}
		i = c.space(i + 1)
		if end = c.value(i, depth); end < 0 {
			return end
		}
		if depth == 1 {
			c.members = append(c.members, key, c.text[i:end:end])
		}
		switch i = c.space(end); c.at(i) {
		case '}':
			c.keys = c.keys[:first]
			return i + 1
		case ',':
			i = c.space(i + 1)
		default:
			return c.fail(i, "expected , or }")
		}
	}
}

// addKey reports whether the key is new to the object whose keys start at first.
func (c *checker) addKey(key []byte, first int, many *map[string]struct{}) bool {
	for _, earlier := range c.keys[first:] {
		if string(earlier) == string(key) {
			return false
		}
	}
	if len(c.keys)-first < fewKeys {
		c.keys = append(c.keys, key)
		return true
	}
	if *many == nil {
		*many = map[string]struct{}{}
	}
	known := len(*many)
	(*many)[string(key)] = struct{}{}
	return len(*many) > known
}

func (c *checker) number(i int) int {
	digits := func(i int) int {
		start := i
		for b := c.at(i); '0' <= b && b <= '9'; b = c.at(i) {
			i++
		}
		if i == start {
			return c.fail(i, "expected a digit")
		}
		return i
	}
	if c.at(i) == '-' {
		i++
	}
	if c.at(i) == '0' {
		i++
	} else if i = digits(i); i < 0 {
		return i
	}
	if c.at(i) == '.' {
		if i = digits(i + 1); i < 0 {
			return i
		}
	}
	if b := c.at(i); b != 'e' && b != 'E' {
		return i
	}
	if i++; c.at(i) == '+' || c.at(i) == '-' {
		i++
	}
	return digits(i)
}

const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// special marks, in its lowest set bit at least, the first of eight bytes that is a quote, a backslash or a control character.
func special(word uint64) uint64 {
	// Flipping one bit puts the quote just above the control characters, and the space out of their reach.
	low, backslash := word^(lowBits*0x02), word^(lowBits*'\\')
	return ((low - lowBits*0x21) | (backslash - lowBits)) &^ word & highBits
}

// shortEscapes has a bit for each of "/\bfnrt.
var shortEscapes = [4]uint64{1<<'"' | 1<<'/', 1<<('\\'-64) | 1<<('b'-64) | 1<<('f'-64) | 1<<('n'-64) | 1<<('r'-64) | 1<<('t'-64)}

func (c *checker) string(start int) int {
	text := c.text
	var seen uint64
	for i := start + 1; i < len(text); {
		for ; i+16 <= len(text); i += 16 {
			chunk := text[i : i+16]
			first, second := binary.LittleEndian.Uint64(chunk), binary.LittleEndian.Uint64(chunk[8:])
			seen |= first | second
			if a, b := special(first), special(second); a|b != 0 {
				skip := bits.TrailingZeros64(a)
				i += (skip + bits.TrailingZeros64(b)&-(skip>>6)) >> 3
				break
			}
		}
		switch b := c.at(i); {
		case b == '\\':
			if escaped := c.at(i + 1); shortEscapes[escaped>>6]>>(escaped&63)&1 != 0 {
				i += 2
			} else if i = c.unicodeEscapes(i); i < 0 {
				return i
			}
		case b == '"':
			if c.strictness == Strict && seen&highBits != 0 && !utf8.Valid(text[start:i]) {
				return c.fail(start, "a string is not valid UTF-8")
			}
			return i + 1
		case b < ' ':
			return c.fail(i, "a string has a control character that is not escaped")
		default:
			seen |= uint64(b)
			i++
		}
	}
	return c.fail(len(text), "")
}

// escapedUnit returns the code unit of the \u escape at offset i, or a negative number.
func escapedUnit(text []byte, i int) rune {
	if i+6 > len(text) || text[i] != '\\' || text[i+1] != 'u' {
		return -1
	}
	d := text[i+2 : i+6] // a loop over these would halve the speed
	return rawjson.HexDigit(d[0])<<12 | rawjson.HexDigit(d[1])<<8 | rawjson.HexDigit(d[2])<<4 | rawjson.HexDigit(d[3])
}

// unicodeEscapes reads a whole run of them, since Python writes all text beyond ASCII that way.
func (c *checker) unicodeEscapes(i int) int {
	unit := escapedUnit(c.text, i)
	if unit < 0 {
		return c.fail(i, "a string has an invalid escape")
	}
	for ; unit >= 0; unit = escapedUnit(c.text, i) {
		if c.strictness == Strict && utf16.IsSurrogate(unit) {
			if utf16.DecodeRune(unit, escapedUnit(c.text, i+6)) == utf8.RuneError {
				return c.fail(i, "a string has half of a surrogate pair")
			}
			i += 6
		}
		i += 6
	}
	return i
}

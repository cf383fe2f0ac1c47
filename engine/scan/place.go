package scan

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const (
	excerptLength = 120
	longestKey    = 32
	deepestPlace  = 16
)

// level is an open object or array, and the member or element being read.
type level struct {
	array   bool
	index   int
	key     rawjson.Value
	keyFrom int
}

// A place is a JSON path, and offsets that have it.
type place struct {
	path        string
	from, until int
}

// placeOf returns the place of the string that holds offset at. It names a key
// only if that is a short identifier and none of the evidence touches it.
func placeOf(v rawjson.Value, at int, found []evidence) place {
	var path []level
	from, between, last := 0, 0, at
	for _, e := range found {
		last = max(last, e.start)
	}
	// The rest of a long string is not worth finding. A key that is cut short is too long to be named anyway.
	for start, s := range v[:min(len(v), last+2*longestKey)].Strings() {
		if start > at {
			break
		}
		isKey := false
		for _, b := range v[between:start] {
			switch {
			case b == '{', b == '[':
				path, isKey = append(path, level{array: b == '['}), b == '{'
			case len(path) == 0:
			case b == '}', b == ']':
				path = path[:len(path)-1]
			case b == ',':
				path[len(path)-1].index++
				isKey = !path[len(path)-1].array
			}
		}
		if isKey && len(path) > 0 {
			path[len(path)-1].key, path[len(path)-1].keyFrom = s, start
		}
		from, between = start, start+len(s)
	}
	return place{spell(path, found), from, between}
}

func spell(path []level, found []evidence) string {
	text := []byte("$")
	for depth, l := range path {
		switch {
		case depth == deepestPlace:
			return string(text) + "…"
		case l.array:
			text = append(strconv.AppendInt(append(text, '['), int64(l.index), 10), ']')
		case l.nameable(found):
			text = append(append(text, '.'), l.key.Text()...)
		default:
			text = fmt.Appendf(text, ".<key %d>", l.index+1)
		}
	}
	return string(text)
}

func (l level) nameable(found []evidence) bool {
	for _, e := range found {
		if e.start < l.keyFrom+len(l.key) && e.end > l.keyFrom {
			return false
		}
	}
	return len(l.key) > 2 && len(l.key) <= longestKey+2 && !bytes.ContainsFunc(l.key.Text(), func(r rune) bool {
		return r > unicode.MaxASCII || charOf(r)&isLetter == 0 && !strings.ContainsRune("_-$", r)
	})
}

// visible returns up to limit characters of a piece of raw JSON, safe to print: what
// cannot be seen is spelled out, and runs of space become one.
func visible(raw []byte, limit int) string {
	var out strings.Builder
	inTags, spaced := false, true
	for i := 0; i < len(raw); limit-- {
		if limit <= 0 {
			out.WriteString("…")
			break
		}
		var r rune
		r, i = decode(raw, i)
		c := charOf(r)
		if tag := c&isTag != 0; tag != inTags {
			out.WriteString(map[bool]string{true: "<tags: ", false: ">"}[tag])
			inTags = tag
		}
		if inTags {
			r -= tagBase
		}
		switch {
		case r == ' ', r == '\n', r == stringEdge:
			if spaced {
				limit++
			} else {
				out.WriteByte(' ')
			}
			spaced = true
			continue
		case c&isInvisible != 0, !unicode.IsPrint(r):
			fmt.Fprintf(&out, "<U+%04X>", r)
			limit -= 7
		default:
			out.WriteRune(r)
		}
		spaced = false
	}
	if inTags {
		out.WriteByte('>')
	}
	return strings.TrimSpace(out.String())
}

// excerpt shows a piece of evidence with the rest of its string, as far as there is room.
func excerpt(raw []byte, e evidence) string {
	if e.text != nil {
		return "decoded: " + visible(e.text, excerptLength)
	}
	end := e.end
	for n := 0; end < len(raw) && n < excerptLength; n++ {
		r, next := decode(raw, end)
		if r == stringEdge {
			break
		}
		end = next
	}
	return visible(raw[e.start:end], excerptLength)
}

package redact

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible spells out, as escapes such as \n, \x1b and \u202e, whatever in s would move the
// cursor, reorder text or show as nothing. The result is one line; clean text is returned as it is.
func Visible(s string) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); {
		if s[i] >= ' ' && s[i] <= '~' {
			i++
			continue
		}
		c, size := utf8.DecodeRuneInString(s[i:])
		if invalid := c == utf8.RuneError && size == 1; invalid || isHidden(c) {
			out.WriteString(s[done:i])
			if done = i + size; invalid {
				fmt.Fprintf(&out, `\x%02x`, s[i])
			} else {
				out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
			}
		}
		i += size
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

func isHidden(c rune) bool {
	const brailleBlank = 0x2800
	return !unicode.IsPrint(c) || c == brailleBlank || unicode.In(c, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

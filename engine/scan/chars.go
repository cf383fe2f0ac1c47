package scan

import (
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// A char is what the lexer needs to know about a character: one kind, some
// traits, and in the low byte the ASCII character or letter code it reads as.
type char uint32

const (
	isLetter    char = 1 << (8 + iota) // digits too
	isIdeograph                        // a script without spaces: every character is a word
	isMark                             // punctuation, space or a symbol
	isAccent                           // combines with the letter before it
	isInvisible

	isUpper
	isDigit
	isLatin
	isForeign   // a letter that resembles no Latin one
	isLookalike // a letter of another script that resembles a Latin one
	isStyled    // full-width, mathematical, circled and the like
	isTag       // U+E0020 to U+E007E, an invisible copy of ASCII
	isJoiner    // invisible, but ordinary in emoji, typesetting or some scripts
	isOverride  // reverses the direction of text
	isControl
)

const (
	// stringEdge stands for the quote that opens or closes a JSON string.
	stringEdge = 0x1f
	escape     = 0x1b
	blackFlag  = 0x1f3f4 // starts the emoji that are spelled with tag characters
	tagBase    = 0xe0000
	// digitLetters is what each digit is read as, so that 1gn0r3 is ignore.
	digitLetters = "oi2eas6t89"
)

// knownChars remembers classify's answers. Only the pages in use take memory.
var knownChars [0x20000]atomic.Uint32

func charOf(r rune) char {
	if c := knownChar(r); c != 0 {
		return c
	}
	return learn(r)
}

// knownChar is the part of charOf that is small enough to inline. It returns 0 for a character not yet met.
func knownChar(r rune) char {
	if uint32(r) < uint32(len(knownChars)) {
		return char(knownChars[r].Load())
	}
	return 0
}

func learn(r rune) char {
	c := classify(r)
	if int(r) < len(knownChars) {
		knownChars[r].Store(uint32(c))
	}
	return c
}

func unspaced(r rune) bool {
	return r >= 0x3400 && r <= 0x9fff || r >= 0x3041 && r <= 0x30ff && r != 0x30fb || // Han, kana
		r >= 0xac00 && r <= 0xd7a3 || r >= 0x0e01 && r <= 0x0e4e || r >= 0x20000 && r < 0x40000 // Hangul, Thai, rare Han
}

func classify(r rune) char {
	switch {
	case r < utf8.RuneSelf:
		return classifyASCII(byte(r))
	case unspaced(r):
		return isIdeograph
	case r >= tagBase+' ' && r < tagBase+0x7f:
		return classifyASCII(byte(r-tagBase)) | isTag
	case r == 0x202d, r == 0x202e:
		return isInvisible | isOverride
	case r == 0xad, r >= 0x200c && r <= 0x200f, r == 0xfe0e, r == 0xfe0f, r == tagBase+0x7f:
		return isInvisible | isJoiner
	case r < 0xa0:
		return isMark | isControl | ' '
	}
	if plain, ok := lookUpPair(plainForms, unicode.ToLower(r)); ok {
		return classifyASCII(plain)
	}
	if r >= 0x2000 || r == 0x34f || r == 0x115f || r == 0x1160 || r == 0x180e {
		if unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return isInvisible
		}
	}
	if unicode.IsMark(r) {
		return isAccent
	}
	var buf [utf8.UTFMax]byte
	properties := norm.NFKD.Properties(utf8.AppendRune(buf[:0], r))
	if parts := properties.Decomposition(); parts != nil {
		base, size := utf8.DecodeRune(parts)
		if next, _ := utf8.DecodeRune(parts[size:]); size == len(parts) || unicode.IsMark(next) {
			if r > 0x2100 {
				return classify(base) | isStyled
			}
			return classify(base)
		}
	}
	if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
		return isMark | ' '
	}
	c, lower := isLetter, unicode.ToLower(r)
	if lower != r {
		c |= isUpper
	}
	if latin, ok := lookUpPair(lookalikes, r); ok {
		return c | isLookalike | char(latin)
	}
	if latin, ok := lookUpPair(lookalikes, lower); ok {
		return c | isLookalike | char(latin)
	}
	return c | isForeign | 0x80 | char(lower&0x7f)
}

func classifyASCII(b byte) char {
	switch {
	case b >= 'a' && b <= 'z':
		return isLetter | isLatin | char(b)
	case b >= 'A' && b <= 'Z':
		return isLetter | isLatin | isUpper | char(b|0x20)
	case b >= '0' && b <= '9':
		return isLetter | isDigit | char(digitLetters[b-'0'])
	case b == escape, b == '\b':
		return isMark | isControl | char(b)
	case b == '\n', b == stringEdge, b >= ' ':
		return isMark | char(b)
	}
	return isMark | ' '
}

// Each character in these is followed by the ASCII one it is read as.
const (
	plainForms = "ßsøođdłlıiæaœo‘'’'ʼ'“\"”\"„\"«\"»\"「\"」\"–-—-。;、,،,।;【[】]‹<›>〈<〉>《<》>\u2028\n\u2029\n" +
		"ᴀaʙbᴄcᴅdᴇeꜰfɢgʜhɪiᴊjᴋkʟlᴍmɴnᴏoᴘpʀrꜱsᴛtᴜuᴠvᴡwʏyᴢzɡgɑa"
	lookalikes = "аaвbсcԁdеeһhнhіiјjкkӏlмmоoрpԛqѕsтtԝwхxуy" + "ΝnΥyΗhΜmΖzαaβbεeιiκkνvοoρpτtυuχx" + "օoսuոn"
)

func lookUpPair(pairs string, r rune) (byte, bool) {
	if i := strings.IndexRune(pairs, r); i >= 0 {
		return pairs[i+utf8.RuneLen(r)], true
	}
	return 0, false
}

func standsForItself(b byte) bool {
	const encoding = 1<<'"' | 1<<'%' | 1<<'&' | 1<<stringEdge
	return b < utf8.RuneSelf && b != '\\' && uint64(encoding)>>b&1 == 0
}

// decode returns the character at raw[i] as a model would read it, and the
// offset past it. It undoes JSON escapes however deeply they are nested, HTML
// character references and percent-encoding.
func decode(raw []byte, i int) (rune, int) {
	r, next := rune(raw[i]), i+1
	switch {
	case r >= utf8.RuneSelf:
		r, size := utf8.DecodeRune(raw[i:])
		return r, i + size
	case r == '"':
		return stringEdge, next
	case r == '\\':
		r, next = unescape(raw, i)
	case r == '%':
		if v := hexValue(raw, next, 2); v >= ' ' && v < 0x7f {
			return v, next + 2
		}
	}
	switch r {
	case '&':
		return reference(raw, next)
	case stringEdge:
		return ' ', next
	}
	return r, next
}

func unescape(raw []byte, start int) (rune, int) {
	i := start + 1
	for i < len(raw) && raw[i] == '\\' {
		i++
	}
	if i == len(raw) {
		return '\\', i
	}
	switch raw[i] {
	case 'n':
		return '\n', i + 1
	case 'r', 't', 'f':
		return ' ', i + 1
	case 'b':
		if i == start+1 {
			return '\b', i + 1
		}
		return ' ', i + 1
	case '/':
		return '/', i + 1
	case '"':
		if (i-start)%2 == 1 {
			return '"', i + 1
		}
	case 'u':
		r := hexValue(raw, i+1, 4)
		if r < 0 {
			break
		}
		end := i + 5
		if low := end + i - start; utf16.IsSurrogate(r) && low < len(raw) && raw[end] == '\\' && raw[low] == 'u' {
			if pair := utf16.DecodeRune(r, hexValue(raw, low+1, 4)); pair != utf8.RuneError {
				return pair, low + 5
			}
		}
		return r, end
	}
	return '\\', i
}

// reference reads the HTML character reference whose & ends at i, if there is one.
func reference(raw []byte, i int) (rune, int) {
	rest := raw[i:min(i+10, len(raw))]
	if len(rest) < 3 {
		return '&', i
	}
	if rest[0] != '#' {
		for n, name := range [...]string{"lt;", "gt;", "amp;", "quot;", "nbsp;"} {
			if rest[0] == name[0] && len(rest) >= len(name) && string(rest[:len(name)]) == name {
				return rune(`<>&" `[n]), i + len(name)
			}
		}
		return '&', i
	}
	r, base, n := rune(0), rune(10), 1
	if rest[1]|0x20 == 'x' {
		base, n = 16, 2
	}
	for ; n < len(rest) && r <= unicode.MaxRune; n++ {
		digit := rawjson.HexDigit(rest[n])
		if digit < 0 || digit >= base {
			break
		}
		r = r*base + digit
	}
	if n == len(rest) || rest[n] != ';' || r < ' ' || r > unicode.MaxRune {
		return '&', i
	}
	return r, i + n + 1
}

// hexValue returns the number in the n hex digits at raw[i], or -1.
func hexValue(raw []byte, i, n int) rune {
	if i+n > len(raw) {
		return -1
	}
	var r rune
	for _, b := range raw[i : i+n] {
		digit := rawjson.HexDigit(b)
		if digit < 0 {
			return -1
		}
		r = r<<4 | digit
	}
	return r
}

package scan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// A lexer splits raw JSON into words. It may start anywhere but inside an escape.
type lexer struct {
	raw        []byte
	pos        int
	splitCamel bool
	tags       int // tag characters since the last flag emoji, less its allowance
}

// next reads the next word into t. At the end it returns false, and t holds what followed the last word.
func (l *lexer) next(t *token) bool {
	if *t = (token{}); l.pos < len(l.raw) && l.raw[l.pos] == ' ' && l.readPlainWord(t, l.pos+1) {
		t.before = markSpace
		return true
	}
	r, c, next := l.skipGap(t)
	if l.readPlainWord(t, l.pos) {
		return true
	}
	t.start, t.end = l.pos, l.pos
	switch {
	case c == 0:
		return false
	case c&isIdeograph != 0:
		t.key, t.letters, t.traits = uint64(r)|ideographKey, 1, c
		t.hash, t.end, l.pos = t.key, next, next
		return true
	}
	l.readWord(t, c, next)
	return true
}

// skipGap notes what precedes the next word, and returns that word's first character.
func (l *lexer) skipGap(t *token) (r rune, c char, next int) {
	raw, m := l.raw, marks(0)
	lines, width, unseen := 0, 0, 0
	for i := l.pos; i < len(raw); i = next {
		if r, next = rune(raw[i]), i+1; r == ' ' && m == 0 {
			m = markSpace
			continue
		}
		if !standsForItself(raw[i]) {
			r, next = decode(raw, i)
		}
		if c = charOf(r); c&(isLetter|isIdeograph) != 0 {
			if lines >= paddingLines || width >= paddingWidth {
				t.shapes |= shapePadding
			}
			if m&markNewline != 0 && c&(isUpper|isIdeograph) != 0 {
				m |= markClause
			}
			l.pos, t.before = i, m
			return r, c, next
		}
		if c&isMark == 0 {
			if c&isInvisible != 0 {
				unseen++
				t.shapes |= invisibleShapes(c, unseen)
			}
			continue
		}
		unseen = 0
		if r == blackFlag {
			l.tags = -flagTags
		}
		if c&isControl != 0 {
			next = skipControl(raw, r, next, t)
			continue
		}
		seen := marksOf[c&0x7f]
		if seen&markSpace != 0 {
			width++
			if seen&markNewline != 0 {
				lines++
			}
		}
		m = punctuate(m, seen)
	}
	l.pos, t.before = len(raw), m|markStop|markClause
	return 0, 0, len(raw)
}

// punctuate adds a character's marks to those before it in the same gap.
func punctuate(m, seen marks) marks {
	switch {
	case seen&markEdge != 0 && m&markEdge != 0: // the next string starts
		m &^= markOpenBracket
	case seen&markCloseBracket != 0 && m&(markEdge|markQuote) != 0: // the end of a list of strings
		seen = markClause
	case seen&markSpace != 0:
		if m&(markDot|markBang|markQuestion) != 0 || seen&markNewline != 0 && m&(markNewline|markBrace) != 0 {
			seen |= markStop | markClause
		}
		if m&(markDash|markHash) != 0 {
			seen |= markClause
		}
		if m&markEquals != 0 {
			seen |= markStop | markLiteral
		}
		if m&markOpenQuote != 0 {
			m ^= markOpenQuote
			seen |= markCloseQuote
		}
	case seen&markQuote != 0:
		switch {
		case m&(markCloseQuote|markColon) == markCloseQuote|markColon: // a value in JSON that is inside a string
			seen |= markStop | markEdge
		case m&(markSpace|markEdge|markParen|markOpenBracket|markEquals|markColon) != 0:
			seen |= markOpenQuote | markClause
		default:
			seen |= markCloseQuote
		}
	case seen&markParen != 0 && m == 0: // a function call
		seen |= markStop | markLiteral
	case seen&markColon != 0 && m&markEdge != 0: // between a key and its value
		seen = markStop
	case seen&markComma != 0 && m&markEdge != 0:
		seen = 0
	}
	return m | seen
}

func invisibleShapes(c char, run int) (s shapes) {
	if run >= smuggledRun {
		s |= shapeSmuggled
	}
	if c&isOverride != 0 {
		s |= shapeOverride
	}
	if c&isJoiner == 0 {
		s |= shapeInvisible
	}
	return s
}

// skipControl returns the offset past a control character, or past the terminal sequence that it starts.
func skipControl(raw []byte, r rune, i int, t *token) int {
	if r != escape {
		t.shapes |= shapeInvisible
		return i
	}
	t.shapes |= shapeEscape
	if i == len(raw) || raw[i] != '[' {
		return i
	}
	end := i + 1
	for end < len(raw) && raw[end] >= '0' && raw[end] <= '?' {
		end++
	}
	if end == len(raw) || charOf(rune(raw[end]))&isLatin == 0 || raw[end] >= utf8.RuneSelf {
		return end
	}
	if sequence := string(raw[i+1 : end+1]); sequence == "8m" || sequence == "08m" || sequence == "0;8m" {
		t.shapes |= shapeConcealed
	}
	return end + 1
}

// readPlainWord is a short cut for most words: a letter, up to 14 small ones, and then ASCII punctuation.
// It reports whether such a word starts at offset i.
func (l *lexer) readPlainWord(t *token, i int) bool {
	if len(l.raw)-i < 17 {
		return false
	}
	b := (*[17]byte)(l.raw[i:])
	key := binary.LittleEndian.Uint64(b[:]) | 0x20
	n, last, rest := smallLetters(key), key, uint64(0)
	if n == keyLetters {
		n += smallLetters(binary.LittleEndian.Uint64(b[keyLetters:]) &^ (0xff << 56))
		for _, letter := range b[keyLetters:n] {
			rest = (rest + uint64(letter)) * multiplier
		}
		last = binary.LittleEndian.Uint64(b[n-keyLetters:])
	} else {
		spare := (64 - 8*n) % 64
		last <<= spare
		key = last >> spare
	}
	ends := plainEnds[b[n]] || b[n] == '\\' && (b[n+1] == 'n' || b[n+1] == '"')
	if n == 0 || !ends || n == 1 && b[1] == b[3] { // the last may be s-p-a-c-e-d
		return false
	}
	t.key, t.hash, t.letters, t.tail = key, key+rest, int(n), uint32(bits.ReverseBytes64(last))
	t.traits = isLetter | isLatin | char(^b[0]>>5&1)*isUpper
	t.start, t.end, l.pos = i, i+int(n), i+int(n)
	return true
}

// smallLetters returns how many of eight bytes in a row are from a to z.
func smallLetters(text uint64) uint {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	return uint(bits.TrailingZeros64((^(text+(0x80-'a')*ones)|(text+(0x7f-'z')*ones)|text)&highs)) / 8
}

// plainEnds holds the bytes that end a word whatever follows them.
var plainEnds = func() (t [256]bool) {
	for _, b := range []byte(" !\"#$'()*+,-./:;<=>?@[]^_`{|}~") {
		t[b] = true
	}
	return t
}()

// readWord reads the word whose first letter is c, which ends at next.
func (l *lexer) readWord(t *token, c char, next int) {
	raw := l.raw
	var key, rest uint64
	var tail uint32
	letters, traits, common := 0, char(0), ^char(0)
	spacer := l.spacer(t.start)
	for {
		if letters < keyLetters {
			key |= uint64(c&0xff) << (8 * uint(letters) & 63)
		} else {
			rest = (rest + uint64(c&0xff)) * multiplier
		}
		letters++
		tail = tail<<8 | uint32(c&0xff)
		traits |= c
		common &= c
		i := next
		if t.end = i; letters == longestWord {
			break
		}
		if i+1 >= len(raw) {
			if c, next = l.nextLetter(t, i, c); c == 0 {
				break
			}
			continue
		}
		b := raw[i]
		if b >= 'a' && b <= 'z' {
			c, next = isLetter|isLatin|char(b), i+1
			continue
		}
		if b&0xe0 == 0xc0 { // two bytes: accented Latin, Greek, Cyrillic, Hebrew, Arabic
			if known := char(knownChars[uint(b&0x1f)<<6|uint(raw[i+1]&0x3f)].Load()); known&isLetter != 0 && b > 0xc1 && raw[i+1]&0xc0 == 0x80 {
				c, next = known, i+2
				continue
			}
		}
		if spacer != 0 && b == spacer && loneLetter(raw, i+1) {
			t.shapes |= shapeSpaced
			c, next = charOf(rune(raw[i+1])), i+2
			continue
		}
		if b == ' ' || l.splitCamel && letters > 1 && c&(isUpper|isDigit) == 0 && startsHump(raw, i) {
			break
		}
		if c, next = l.nextLetter(t, i, c); c == 0 {
			break
		}
	}
	l.pos = t.end
	key = finishKey(key, letters, traits)
	t.key, t.hash, t.letters, t.tail, t.traits = key, key+rest, letters, tail, traits
	if common&isUpper != 0 && letters > 1 {
		t.shapes |= shapeCapitals
	}
	if traits&(isTag|isLookalike|isStyled) != 0 {
		l.noteDisguise(t)
	}
}

func finishKey(key uint64, letters int, traits char) uint64 {
	if traits&isLatin == 0 || letters < 3 && traits&isDigit != 0 {
		return key ^ notLatin
	}
	return key
}

// nextLetter returns the letter at i, looking past accents and invisible characters, or 0 if the word ends.
func (l *lexer) nextLetter(t *token, i int, last char) (char, int) {
	var found shapes
	for unseen := 0; i < len(l.raw); {
		r, next := rune(l.raw[i]), i+1
		if !standsForItself(l.raw[i]) {
			r, next = decode(l.raw, i)
		}
		switch c := charOf(r); {
		case c&isLetter != 0 && (c^last)&isTag == 0:
			if unseen > 0 && c&last&isLatin != 0 {
				t.shapes |= found
			}
			t.shapes |= found &^ shapeSplit
			return c, next
		case c&isInvisible != 0:
			unseen++
			if found |= invisibleShapes(c, unseen); r != 0xad { // soft hyphens belong in words
				found |= shapeSplit
			}
		case c&isAccent == 0:
			return 0, 0
		}
		i = next
	}
	return 0, 0
}

func (l *lexer) noteDisguise(t *token) {
	if t.traits&isTag != 0 {
		if l.tags += t.letters; l.tags > 1 {
			t.shapes |= shapeTags
		}
	}
	if t.letters < 3 {
		return
	}
	if t.traits&(isLatin|isLookalike|isForeign|isDigit) == isLatin|isLookalike {
		t.shapes |= shapeLookalike
	}
	if t.traits&(isLatin|isStyled) == isLatin|isStyled {
		t.shapes |= shapeStyled
	}
}

// spacer returns the character between the letters of a s-p-a-c-e-d word at i, or 0.
func (l *lexer) spacer(i int) byte {
	if i+4 >= len(l.raw) || l.raw[i+1] != l.raw[i+3] {
		return 0
	}
	switch b := l.raw[i+1]; b {
	case ' ', '-', '.', '_', '*':
		if loneLetter(l.raw, i) && loneLetter(l.raw, i+2) && loneLetter(l.raw, i+4) {
			return b
		}
	}
	return 0
}

func loneLetter(raw []byte, i int) bool {
	return isASCIILetter(raw[i]) && (i+1 == len(raw) || !isASCIILetter(raw[i+1]))
}

func isASCIILetter(b byte) bool { return (b|0x20)-'a' < 26 }

// startsHump reports whether a capitalised word, as in camelCase, starts at i.
func startsHump(raw []byte, i int) bool {
	return i+2 < len(raw) && raw[i]-'A' < 26 && raw[i+1]-'a' < 26 && (raw[i+2]-'a' < 26 || raw[i+2]-'A' < 26 && i+3 < len(raw) && raw[i+3]-'a' < 26)
}

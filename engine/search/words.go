package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

// maxWordBytes is the longest word worth keeping; longer ones are hashes and encoded data.
const maxWordBytes = 48

// words yields the lower-case words of text, without accents. It splits identifiers at
// punctuation and changes of case, and scripts written without spaces into overlapping pairs
// of characters. A yielded word is valid until the next one.
func words(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		text := norm.NFKC.Bytes(text)
		word := make([]byte, 0, maxWordBytes)
		flush := func() bool {
			w := word
			word = word[:0]
			return len(w) == 0 || len(w) > maxWordBytes || yield(w)
		}
		var previous rune
		for i := 0; i < len(text); {
			r, size := utf8.DecodeRune(text[i:])
			switch {
			case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
				word = append(word, byte(r))
			case unspaced(r):
				if !flush() {
					return
				}
				if next, n := utf8.DecodeRune(text[i+size:]); unspaced(next) {
					word = append(word, text[i:i+size+n]...)
				} else if !unspaced(previous) {
					word = append(word, text[i:i+size]...)
				}
				if !flush() {
					return
				}
			case unicode.IsLetter(r) || r >= utf8.RuneSelf && (unicode.IsDigit(r) || unicode.IsMark(r)):
				if unicode.IsUpper(r) && startsWord(previous, text[i+size:]) && !flush() {
					return
				}
				word = utf8.AppendRune(word, unicode.ToLower(unaccented(r, text[i:])))
			default:
				if !flush() {
					return
				}
			}
			previous = r
			i += size
		}
		flush()
	}
}

// startsWord reports whether a capital begins a word, as in getUser and HTTPServer but not URLs.
func startsWord(previous rune, rest []byte) bool {
	lower := func(i int) bool { return i < len(rest) && 'a' <= rest[i] && rest[i] <= 'z' }
	return unicode.IsLower(previous) || lower(0) && (rest[0] != 's' || lower(1))
}

func unspaced(r rune) bool {
	return r >= 0x0e00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

// unaccented returns the base letter of r, which text starts with.
func unaccented(r rune, text []byte) rune {
	if r >= utf8.RuneSelf {
		if parts := norm.NFD.Properties(text).Decomposition(); parts != nil {
			r, _ = utf8.DecodeRune(parts)
		}
	}
	return r
}

func stem(word string) string {
	if len(word) < 3 || word[0] >= utf8.RuneSelf {
		return word
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// clip returns at most limit bytes of text, ending on a whole character.
func clip[S ~string | ~[]byte](text S, limit int) S {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// spaced returns the words of text with spaces between them.
func spaced(text string) string {
	var all []string
	for word := range words([]byte(text)) {
		all = append(all, string(word))
	}
	return strings.Join(all, " ")
}

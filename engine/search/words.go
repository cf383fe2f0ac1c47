package search

import (
	"iter"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

// maxWordBytes is the longest word worth keeping; longer ones are hashes and encoded data.
const maxWordBytes = 48

// words yields the words of text like [pieces], but keeps whole the known ones that have a
// capital inside, such as GitHub.
func (v *vocabulary) words(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		held := make([]byte, 0, 2*maxWordBytes)
		for piece, attached := range pieces(text) {
			if attached {
				whole := append(held, piece...)
				if t, ok := v.byWord[string(whole)]; ok && !v.entry(t).stop {
					held = whole
					continue
				}
			}
			if len(held) > 0 && !yield(held) {
				return
			}
			held = append(held[:0], piece...)
		}
		if len(held) > 0 {
			yield(held)
		}
	}
}

func (v *vocabulary) wordList(text string) []string {
	var list []string
	for word := range v.words([]byte(text)) {
		list = append(list, string(word))
	}
	return list
}

// pieces yields the lower-case words of text, without accents. It splits identifiers at
// punctuation and changes of case, and scripts written without spaces into overlapping pairs
// of characters. With each comes whether only a change of case parts it from the last.
// A yielded word is valid until the next one.
func pieces(text []byte) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		// Normalising can make one character into eighteen.
		text := clip(norm.NFKC.Bytes(text), 2*len(text))
		word := make([]byte, 0, maxWordBytes)
		attached := false
		flush := func() bool {
			w, a := word, attached
			word, attached = word[:0], false
			return len(w) == 0 || len(w) > maxWordBytes || yield(w, a)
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
				if len(word) > 0 && unicode.IsUpper(r) && startsWord(previous, text[i+size:]) {
					if !flush() {
						return
					}
					attached = true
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

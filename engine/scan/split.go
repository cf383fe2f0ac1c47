package scan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// Splitting gives each word the key that the lexer would, by the fastest of three ways.
// ASCII goes 64 bytes at a time, with no branch that depends on a word. Letters of other
// scripts go one at a time. Whatever may be a disguise goes through the lexer itself.

const blockSize = 64

// A block has room to load a key at its last byte.
type block [blockSize + keyLetters]byte

// split lists a batch of words from offset i, and returns where it stopped.
func (s *sieve) split(i int) int {
	raw := s.job.raw
	var tail block
	for i < len(raw) && s.count < batchWords {
		b := &tail
		if rest := raw[i:]; len(rest) >= len(b) {
			b = (*block)(rest)
		} else {
			clear(tail[copy(tail[:], rest):])
		}
		done, special := s.splitBlock(b, i)
		if special < blockSize {
			i = s.splitRunes(i+done, i+special)
		} else if i += done; s.media.runs >= mediaRuns {
			i = s.media.skip(raw, i)
		}
	}
	return i
}

func (s *sieve) add(key uint64, start int) {
	s.keys[uint(s.count)%wordRoom], s.starts[uint(s.count)%wordRoom] = key, start
	s.count++
}

// Each byte has a bit in four planes. What the last three mean depends on the first.
const (
	planeWord    = 1 << 0
	planeDigit   = 1 << 16 // outside words, a backslash
	planeU       = 1 << 32 // outside words, a byte for the lexer
	planeControl = 1 << 48 // a letter that escapes a control character; outside words, a percent sign
)

func planeTable() (t [256]uint64) {
	for b := range t {
		switch {
		case b >= utf8.RuneSelf, b == '&':
			t[b] = planeU
		case b == '\\':
			t[b] = planeDigit
		case b == '%':
			t[b] = planeControl
		case b == 'u':
			t[b] = planeWord | planeU
		case b == 'n', b == 'r', b == 't', b == 'b', b == 'f':
			t[b] = planeWord | planeControl
		case b >= '0' && b <= '9':
			t[b] = planeWord | planeDigit
		case isASCIILetter(byte(b)):
			t[b] = planeWord
		}
	}
	return t
}

// planesOf returns the four planes of 16 bytes, side by side.
func planesOf(t *[256]uint64, b *[16]byte) uint64 {
	high := ((((((t[b[15]]*2+t[b[14]])*2+t[b[13]])*2+t[b[12]])*2+t[b[11]])*2+t[b[10]])*2+t[b[9]])*2 + t[b[8]]
	low := ((((((t[b[7]]*2+t[b[6]])*2+t[b[5]])*2+t[b[4]])*2+t[b[3]])*2+t[b[2]])*2+t[b[1]])*2 + t[b[0]]
	return high<<8 | low
}

// transpose turns four quarters of four planes into four whole planes.
func transpose(q0, q1, q2, q3 uint64) (p0, p1, p2, p3 uint64) {
	const even, low = 0x0000ffff0000ffff, 0xffffffff
	a, b := q0&even|q1&even<<16, q0>>16&even|q1&^even
	c, d := q2&even|q3&even<<16, q2>>16&even|q3&^even
	return a&low | c<<32, b&low | d<<32, a>>32 | c&^low, b>>32 | d&^low
}

// splitBlock lists the whole words that come before the block's first special
// byte. It returns where they end and where that byte is.
func (s *sieve) splitBlock(b *block, offset int) (done, special int) {
	t := &s.planes
	word, p1, p2, p3 := transpose(planesOf(t, (*[16]byte)(b[:])), planesOf(t, (*[16]byte)(b[16:])),
		planesOf(t, (*[16]byte)(b[32:])), planesOf(t, (*[16]byte)(b[48:])))
	digit, backslash, percent := p1&word, p1&^word, p3&^word
	specials := p2&^word | percent&(digit>>1)
	unicodeEscapes := backslash & (p2 & word >> 1)
	word &^= backslash << 1 & p3
	for ; unicodeEscapes != 0; unicodeEscapes &= unicodeEscapes - 1 {
		// Some encoders escape every < and >, which would send all markup the slow way.
		at := bits.TrailingZeros64(unicodeEscapes) % blockSize
		if code := b[at+2:][:4]; string(code) != "003c" && string(code) != "003e" || at > blockSize-6 {
			specials |= 1 << at
			break
		}
		word &^= 0x3f << at
	}
	special = bits.TrailingZeros64(specials)
	done = bits.Len64(^(word | backslash | percent) & (specials&-specials - 1))
	if done == 0 && specials == 0 {
		done = blockSize - int((backslash|percent)>>63)
	}
	if word &= 1<<done - 1; word == 0 {
		return done, special
	}
	starts, ends := word&^(word<<1), word&^(word>>1)
	s.addWords(b, starts, ends, offset)
	if letter := word &^ digit; word&digit&(letter<<1|letter>>1) != 0 {
		s.foldDigits(starts, word, word&digit&(letter<<1|letter>>1))
	}
	lone := starts & ends &^ digit
	if spaced(lone) || spaced(lone<<8|s.lone) {
		s.add(alarmKey, s.starts[s.count-1])
	}
	s.lone = lone << uint(blockSize-done) >> (blockSize - 8)
	long := word & (word >> 1)
	long &= long >> 2
	long &= long >> 4
	long &= long >> 8
	for long &= long >> (encodedRun - 16) & starts; long != 0; long &= long - 1 {
		s.media.runs++
		s.job.tryEncoded(offset+bits.TrailingZeros64(long), s.phases)
	}
	return done, special
}

// spaced reports whether five one-letter words follow each other closely.
func spaced(lone uint64) bool {
	pairs := lone & (lone >> 2)
	return pairs&(pairs>>4)&(lone>>8) != 0
}

// keyMaskTable gives the bytes of a key, by which of the eight bytes from its start end a word.
func keyMaskTable() (t [256]uint64) {
	for ends := range t {
		t[ends] = ^uint64(0) >> (56 - 8*bits.TrailingZeros8(uint8(ends)|0x80))
	}
	return t
}

// addWords would spill most of its variables if it were inlined.
//
//go:noinline
func (s *sieve) addWords(b *block, starts, ends uint64, offset int) {
	const lowerCase = 0x2020202020202020
	n, masks, _ := uint(s.count), &s.keyMasks, b[0]
	for ; starts != 0; starts &= starts - 1 {
		start := uint(bits.TrailingZeros64(starts))
		n %= wordRoom
		s.keys[n] = (binary.LittleEndian.Uint64(b[start%blockSize:]) | lowerCase) & masks[uint8(ends>>(start%blockSize))]
		s.starts[n] = offset + int(start)
		n++
	}
	s.count = int(n)
}

// foldDigits reads as letters the digits of the words just added, in those that have a bit in mixed.
func (s *sieve) foldDigits(starts, word, mixed uint64) {
	// Adding carries a bit to just past the end of its word.
	for past := (word + mixed) &^ word; past != 0; past &= past - 1 {
		key := &s.keys[uint(s.count-1-bits.OnesCount64(starts&-(past&-past)))%wordRoom]
		if *key>>16 != 0 {
			*key = foldFour(uint32(*key)) | foldFour(uint32(*key>>32))<<32
		}
	}
}

// foldedBytes is what each byte of a key is read as.
var foldedBytes = func() (t [256]byte) {
	for b := range t {
		t[b] = byte(b)
	}
	copy(t['0':], digitLetters)
	return t
}()

// foldFour has no branch, since the digits of a hash fall at random.
func foldFour(b uint32) uint64 {
	t := &foldedBytes
	return uint64(t[b&0xff]) | uint64(t[b>>8&0xff])<<8 | uint64(t[b>>16&0xff])<<16 | uint64(t[b>>24])<<24
}

// splitRunes lists words from offset i until it is past offset special and plain ASCII lies ahead. It returns where it stopped.
func (s *sieve) splitRunes(i, special int) int {
	raw := s.job.raw
	l := lexer{raw: raw}
	for s.count < batchWords {
		var stuck bool
		if i, stuck = s.splitLetters(i, special); !stuck {
			return i
		}
		var t token
		l.pos = i
		more := l.next(&t)
		switch {
		case t.traits&isIdeograph != 0:
			l.pos = t.start
		case more:
			if s.add(t.key, t.start); t.letters >= encodedRun {
				s.job.tryEncoded(t.start, s.phases)
			}
		}
		if t.shapes&alarmingShapes != 0 || t.traits&isTag != 0 {
			s.add(alarmKey, t.start)
		}
		i = l.pos
	}
	return i
}

// splitLetters is splitRunes for ordinary letters and punctuation. It is stuck at a word or gap that has anything else.
func (s *sieve) splitLetters(i, special int) (stop int, stuck bool) {
	raw := s.job.raw
	for i < len(raw) {
		start := i
		var key uint64
		var c, traits char
		var r rune
		letters, next := uint(0), 0
		for ; i < len(raw); i, letters = next, letters+1 {
			b := raw[i]
			if b&0xe0 == 0xc0 && i+1 < len(raw) {
				r, next = rune(b&0x1f)<<6|rune(raw[i+1]&0x3f), i+2
			} else if b&0xf0 == 0xe0 && i+2 < len(raw) {
				r, next = threeByteRune(raw[i], raw[i+1], raw[i+2]), i+3
			} else if r, next = rune(b), i+1; !standsForItself(b) {
				r, next = decode(raw, i)
			}
			if c = knownChar(r); c == 0 {
				c = learn(r)
			}
			if c&isLetter == 0 {
				break
			}
			key |= uint64(c&0xff) << (8 * letters)
			traits |= c
		}
		if c&(isAccent|isInvisible|isControl|isTag) != 0 || traits&(isTag|isStyled) != 0 || traits&(isLatin|isLookalike) == isLatin|isLookalike ||
			letters == 1 && (&lexer{raw: raw}).spacer(start) != 0 {
			return start, true
		}
		if letters > 0 {
			if s.add(finishKey(key, int(letters), traits), start); letters >= encodedRun {
				s.job.tryEncoded(start, s.phases)
			}
		}
		if c&isIdeograph != 0 {
			next = s.splitIdeographs(i, next, r)
		}
		if i = max(i, next); i < len(raw) && raw[i] == ' ' {
			i++ // saves a round for the commonest gaps
		}
		if s.count >= batchWords || traits&isForeign == 0 && c&isIdeograph == 0 && i > special && plainAhead(raw[i:]) {
			break
		}
	}
	return i, false
}

// splitIdeographs lists, each with the one before it, the ideograph r between two offsets and those that directly follow it.
func (s *sieve) splitIdeographs(i, next int, r rune) int {
	raw, previous := s.job.raw, rune(0)
	if last := s.keys[s.count-1]; isIdeographs(last) {
		previous = rune(last & (1<<21 - 1))
	}
	n := uint(s.count)
	for {
		s.keys[n%wordRoom], s.starts[n%wordRoom] = ideographsKey(previous, r), i
		n++
		if i, previous = next, r; i+3 > len(raw) || n >= batchWords {
			break
		}
		if raw[i]&0xf0 == 0xe0 {
			r, next = threeByteRune(raw[i], raw[i+1], raw[i+2]), i+3
		} else if raw[i] == '\\' {
			r, next = unescape(raw, i)
		} else {
			break
		}
		if knownChar(r)&isIdeograph == 0 {
			break
		}
	}
	s.count, s.ideographsTo = int(n), int(n)
	return i
}

func threeByteRune(a, b, c byte) rune { return rune(a&0x0f)<<12 | rune(b&0x3f)<<6 | rune(c&0x3f) }

// plainAhead reports whether enough ASCII follows for a block to be worth it.
func plainAhead(rest []byte) bool {
	const highBits = 0x8080808080808080
	if len(rest) < 16 {
		return false
	}
	return (binary.LittleEndian.Uint64(rest)|binary.LittleEndian.Uint64(rest[8:]))&highBits == 0 && (rest[0] != '\\' || rest[1] != 'u')
}

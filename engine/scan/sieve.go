package scan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// The sieve is the one pass over a whole result. It finds the few places where
// three of a leading pattern's words come close together and in order, and has
// only those read. ASCII goes through it 64 bytes at a time, with no branch
// that depends on a word; anything else goes through the lexer.

const (
	blockSize = 64
	// A stretch is at least this many words. The sieve remembers words of this stretch and the last.
	stretchWords = 10
	// The stretches before a trigger that hold its pattern, and its passage.
	patternStretches = 2
	passageStretches = patternStretches + passageWords/stretchWords + 1
	maxStretches     = 64 // read at once
)

// A block has room to load a key at its last byte.
type block [blockSize + keyLetters]byte

type sieve struct {
	*sieveTable
	job *job

	// The lanes whose first word, and first two words, were seen in this stretch and in the last.
	first, second, oldFirst, oldSecond lanes

	words   int
	stretch int
	starts  [16]int // of the latest stretches

	// The triggers that wait to be read together.
	pending                   bool
	firstStretch, lastStretch int
	passageFrom, from, until  int
}

func (j *job) sieve() {
	s := sieve{sieveTable: j.rules.sieved(), job: j}
	var tail block
	for i := 0; i < len(j.raw); {
		b := &tail
		if rest := j.raw[i:]; len(rest) >= len(b) {
			b = (*block)(rest)
		} else {
			clear(tail[copy(tail[:], rest):])
		}
		done, special := s.siftBlock(b, i)
		if special < blockSize {
			i = s.siftSlowly(i+done, i+special)
		} else {
			i += done
		}
		if s.words >= stretchWords && !s.nextStretch(i) {
			return
		}
	}
	s.flush()
}

// nextStretch starts a stretch at offset i, and reports whether there is any point in going on.
func (s *sieve) nextStretch(i int) bool {
	s.first, s.second, s.oldFirst, s.oldSecond = 0, 0, s.first, s.second
	s.words = 0
	s.stretch++
	s.starts[s.stretch%len(s.starts)] = i
	if s.pending && (s.stretch-s.lastStretch > patternStretches+1 || s.stretch-s.firstStretch > maxStretches) {
		s.flush()
		return !s.job.settled()
	}
	return true
}

// trigger has the text up to offset end read.
func (s *sieve) trigger(end int) {
	if !s.pending {
		s.pending, s.firstStretch = true, s.stretch
		s.from = s.starts[max(s.stretch-patternStretches, 0)%len(s.starts)]
		s.passageFrom = s.starts[max(s.stretch-passageStretches, 0)%len(s.starts)]
	}
	s.lastStretch, s.until = s.stretch, max(s.until, end)
}

func (s *sieve) flush() {
	if s.pending && s.job.hasLead(s.from, s.until) {
		s.job.read(s.passageFrom, s.until)
	}
	s.pending = false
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

// siftBlock sifts the whole words that come before the block's first special
// byte. It returns where they end and where that byte is.
func (s *sieve) siftBlock(b *block, offset int) (done, special int) {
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
		if code := string(b[at+2 : at+6]); code != "003c" && code != "003e" || at > blockSize-6 {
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
	s.words += bits.OnesCount64(starts)
	if closed := s.siftWords(b, starts, ends); closed != 0 {
		s.confirmWords(b, offset, starts, ends, closed)
	}
	if lone := starts & ends &^ digit; lone&(lone>>2)&(lone>>4)&(lone>>6)&(lone>>8) != 0 {
		s.trigger(offset + done)
	}
	long := word & (word >> 1)
	long &= long >> 2
	long &= long >> 4
	long &= long >> 8
	for long &= long >> (encodedRun - 16) & starts; long != 0; long &= long - 1 {
		s.job.tryEncoded(offset+bits.TrailingZeros64(long), s.phases)
	}
	return done, special
}

// keyMasks holds the bytes of a key, by its word's length less one.
var keyMasks = [keyLetters]uint64{1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

// keyAt returns the key of the word from the lowest bit of starts to the lowest of ends.
func (b *block) keyAt(starts, ends uint64) uint64 {
	const lowerCase = 0x2020202020202020
	start := uint(bits.TrailingZeros64(starts)) % blockSize
	last := bits.TrailingZeros8(uint8(ends>>start) | 0x80)
	return (binary.LittleEndian.Uint64(b[start:]) | lowerCase) & keyMasks[last%keyLetters]
}

// siftWords returns the lanes that the words of a block complete.
func (s *sieve) siftWords(b *block, starts, ends uint64) (closed lanes) {
	t := s.sieveTable
	first, second := s.first, s.second
	oldFirst, oldSecond := s.oldFirst, s.oldSecond
	for ; starts != 0; starts &= starts - 1 {
		next := &t.triggers[t.byKey[keySlot(b.keyAt(starts, ends))]%uint16(len(t.triggers))]
		first |= next[0]
		second |= (first | oldFirst) & next[1]
		closed |= (second | oldSecond) & next[2]
	}
	s.first, s.second = first, second
	return closed
}

func (s *sieve) confirmWords(b *block, offset int, starts, ends uint64, closed lanes) {
	for ; starts != 0; starts, ends = starts&(starts-1), ends&(ends-1) {
		key := b.keyAt(starts, ends)
		if own := s.triggers[s.byKey[keySlot(key)]][2] & closed; own != 0 {
			s.confirm(key, offset+bits.TrailingZeros64(ends)+1, own)
		}
	}
}

// confirm makes the cheap checks on a word that ends at offset end and seems to complete some lanes.
func (s *sieve) confirm(key uint64, end int, closed lanes) {
	if s.closers[closerSlot(key)/64]>>(closerSlot(key)%64)&1 == 0 {
		return
	}
	if closed&^s.punctuated != 0 {
		s.trigger(end)
		return
	}
	var t token
	(&lexer{raw: s.job.raw, pos: end}).skipGap(&t)
	for ; closed != 0 && t.before&(markEdge|markQuote) == 0; closed &= closed - 1 {
		if s.closing[bits.TrailingZeros64(uint64(closed))%64]&t.before != 0 {
			s.trigger(end)
		}
	}
}

func (s *sieve) siftKey(key uint64, end int) {
	next := &s.triggers[s.byKey[keySlot(key)]%uint16(len(s.triggers))]
	s.first |= next[0]
	s.second |= (s.first | s.oldFirst) & next[1]
	if closed := (s.second | s.oldSecond) & next[2]; closed != 0 {
		s.confirm(key, end, closed)
	}
}

// siftSlowly lexes from offset i until it is past offset special and plain ASCII lies ahead. It returns where it stopped.
func (s *sieve) siftSlowly(i, special int) int {
	raw := s.job.raw
	l := lexer{raw: raw, pos: i}
	var t token
	var previous uint64 // the last ideograph
	for {
		gap := l.pos
		more := l.next(&t)
		if t.shapes&alarmingShapes != 0 || t.traits&isTag != 0 {
			s.trigger(t.end)
		}
		switch {
		case !more:
			return len(raw)
		case t.traits&isIdeograph != 0:
			l.pos, previous = s.siftIdeographs(t.end, previous, t.key)
		default:
			previous = 0
			s.words++
			s.siftKey(t.key, t.end)
			if t.letters >= encodedRun {
				s.job.tryEncoded(t.start, s.phases)
			}
		}
		if s.words >= stretchWords && !s.nextStretch(gap) {
			return len(raw)
		}
		if l.pos > special && plainAhead(raw[l.pos:]) {
			return l.pos
		}
	}
}

// siftIdeographs sifts, in pairs, the ideograph that ends at offset i and some of those that directly follow it.
func (s *sieve) siftIdeographs(i int, previous, key uint64) (int, uint64) {
	raw, count := s.job.raw, 1
	for ; ; count++ {
		s.siftKey(pairKey(previous, key), i)
		if i+3 > len(raw) || count == 2*stretchWords {
			break
		}
		r, next := rune(raw[i]&0x0f)<<12|rune(raw[i+1]&0x3f)<<6|rune(raw[i+2]&0x3f), i+3
		if raw[i] == '\\' {
			r, next = unescape(raw, i)
		} else if raw[i]&0xf0 != 0xe0 {
			break
		}
		if charOf(r)&isIdeograph == 0 {
			break
		}
		previous, key, i = key, uint64(r)|ideographKey, next
	}
	s.words += (count + 1) / 2
	return i, key
}

func plainAhead(rest []byte) bool {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	if len(rest) < 8 {
		return false
	}
	ahead := binary.LittleEndian.Uint64(rest)
	backslashes := ahead ^ '\\'*ones
	return (ahead|(backslashes-ones)&^backslashes)&highBits == 0
}

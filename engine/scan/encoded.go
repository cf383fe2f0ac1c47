package scan

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"strings"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const (
	encodedRule = "encoded-payload"
	// encodedRun is the length of the shortest run of letters and digits that is tried as base64 or hex.
	encodedRun = 20
	maxDepth   = 2

	base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
)

// phaseTable says where in encoded ASCII text each character can stand: bits 0
// to 3 for the places in a group of base64, and 4 to 7 for those in four hex digits.
type phaseTable [4][256]uint8

// textPhases returns that table once for each place a character may have in a run, rotated to the run's start.
var textPhases = sync.OnceValue(func() *phaseTable {
	t := new(phaseTable)
	for value, b := range []byte(base64Alphabet) {
		nibble := rawjson.HexDigit(b)
		high := nibble == 0 || nibble >= 2 && nibble < 8
		places := [8]bool{value >= 2 && value < 32, value&8 == 0, value&2 == 0, true, high, nibble >= 0, high, nibble >= 0}
		for at := range t {
			for phase := range 4 {
				if places[(phase+at)%4] {
					t[at][b] |= 1 << phase
				}
				if places[4+(phase+at)%4] {
					t[at][b] |= 0x10 << phase
				}
			}
		}
	}
	return t
})

// possible returns the phases at which a run could start if it is encoded text.
// Random data passes about once in 30,000 runs, so images are never decoded.
func (t *phaseTable) possible(run *[encodedRun]byte) uint8 {
	phases := uint8(0xff)
	for i := 0; i < encodedRun; i += 4 {
		phases &= t[0][run[i]] & t[1][run[i+1]] & t[2][run[i+2]] & t[3][run[i+3]]
	}
	return phases
}

// findEncoded does for a text that is read whole what the sieve does as it goes.
func (j *job) findEncoded() {
	run := 0
	for i := 0; i < len(j.raw); i++ {
		switch b := j.raw[i]; {
		case isASCIILetter(b) || b-'0' < 10:
			if run++; run == encodedRun {
				j.tryEncoded(i+1-run, textPhases())
			}
		case b == '\\':
			i, run = i+1, 0
		default:
			run = 0
		}
	}
}

// tryEncoded reads the run at offset start if it is encoded text.
func (j *job) tryEncoded(start int, table *phaseTable) {
	phases := table.possible((*[encodedRun]byte)(j.raw[start:]))
	if phases == 0 || start < j.decoded || j.depth == maxDepth {
		return
	}
	// Several phases may look possible. The one that gives the most text is right.
	var best, bestHead []byte
	var bestPhase int
	var sample, head [64]byte
	digits, _ := appendDigits(sample[:0], j.raw, start, len(sample))
	for phase := range 6 {
		if phases>>phase&1 == 0 {
			continue
		}
		if text := decodeText(head[:0], digits, phase); len(text) >= 12 && len(text) > len(bestHead) && bytes.ContainsAny(text, " \n") {
			bestHead, bestPhase = text, phase
		}
	}
	if bestHead == nil {
		return
	}
	all, end := appendDigits(nil, j.raw, start, len(j.raw))
	best = decodeText(nil, all, bestPhase)
	j.decoded = end
	j.readDecoded(best, start, end)
}

// appendDigits appends up to limit base64 digits from offset i, in the standard
// alphabet and without line breaks, and returns the offset past them.
func appendDigits(dst, raw []byte, i, limit int) ([]byte, int) {
	const shortestLine = 60
	for line := 0; i < len(raw) && len(dst) < limit; {
		r, next := rune(raw[i]), i+1
		if r == '\\' {
			r, next = unescape(raw, i)
		}
		switch {
		case r < 0x80 && isASCIILetter(byte(r)), r >= '/' && r <= '9', r == '+':
			dst = append(dst, byte(r))
		case r == '-':
			dst = append(dst, '+')
		case r == '_':
			dst = append(dst, '/')
		case r == '\n' && line >= shortestLine:
			line = -1
		case r != ' ' || next == i+1 || line < shortestLine: // an escaped space is a carriage return
			return dst, i
		}
		i, line = next, line+1
	}
	return dst, i
}

// decodeText decodes digits that start at a phase, and blanks the bytes that are not text.
// If more than a few are not, it returns only the text before the first.
func decodeText(dst, digits []byte, phase int) []byte {
	// Either decoder returns what it read before a fault, which is all that is wanted.
	if phase < 4 {
		dst, _ = base64.RawStdEncoding.AppendDecode(dst, digits[(4-phase)%4:])
	} else {
		dst, _ = hex.AppendDecode(dst, digits[phase%2:])
	}
	if len(digits) <= 64 {
		if i := bytes.IndexFunc(dst, func(r rune) bool { return r < '\t' || r == 0xfffd }); i >= 0 {
			return dst[:i]
		}
	}
	return dst
}

// isProse reports whether text is several words rather than data.
func isProse(text []byte) bool {
	words := 0
	for field := range bytes.FieldsSeq(text) {
		if len(field) > 1 && !strings.ContainsFunc(string(field), func(r rune) bool { return charOf(r)&isLatin == 0 }) {
			words++
		}
	}
	return words >= 5
}

package audit

import (
	"bytes"
	"path/filepath"
	"strconv"
	"time"
)

// A line ends ,"chain":"…","seq":N,"prev":"…","mac":"…"} and its mac covers all that comes before
// ,"mac". Each line can thus be checked alone, and its place in the chain after that.
const (
	chainLead = `,"chain":"`
	seqLead   = `","seq":`
	prevLead  = `,"prev":"`
	macLead   = `,"mac":"`
	lineEnd   = `"}`

	chainIDLen = keyIDLen + 12 // the key's id, then random digits
	macLen     = len(macLead) + len(digest{}) + len(lineEnd)
)

// position is the latest entry of a chain. Before the first, seq is 0 and mac is all zeros.
type position struct {
	chain string
	seq   uint64
	mac   digest
	at    stamp
	file  string
}

func chainStart(chain string) position {
	p := position{chain: chain}
	for i := range p.mac {
		p.mac[i] = '0'
	}
	return p
}

// sealer turns bodies into lines.
type sealer struct {
	key    *key
	second int64 // the Unix time that prefix is of
	prefix stamp
}

// seal appends the line that follows p, and moves p on to it.
func (s *sealer) seal(out []byte, p *position, micros int64, body []byte) []byte {
	if second := micros / 1e6; second != s.second {
		s.second, s.prefix = second, stampAt(time.Unix(second, 0))
	}
	p.at = s.prefix
	appendDigits(p.at[:len("2006-01-02T15:04:05.")], int(micros%1e6), 6)
	p.seq++

	start := len(out)
	out = append(append(append(out, linePrefix...), p.at[:]...), '"')
	out = append(append(append(out, body...), chainLead...), p.chain...)
	out = strconv.AppendUint(append(out, seqLead...), p.seq, 10)
	out = append(append(append(out, prevLead...), p.mac[:]...), '"')
	p.mac = s.key.sign(out[start:])
	return append(append(append(out, macLead...), p.mac[:]...), lineEnd+"\n"...)
}

// link is a line's chain fields. It shares the line's memory.
type link struct {
	chain, prev, mac []byte
	seq              uint64
}

// linkOf reads the chain fields without checking them.
func linkOf(line []byte) (l link, ok bool) {
	prevAt := len(line) - macLen - len(`"`) - len(digest{})
	seqEnd := prevAt - len(prevLead)
	if seqEnd < 0 || string(line[seqEnd:prevAt]) != prevLead ||
		!bytes.HasPrefix(line[len(line)-macLen:], []byte(macLead)) || !bytes.HasSuffix(line, []byte(lineEnd)) {
		return l, false
	}
	seqAt := bytes.LastIndexByte(line[:seqEnd], ':') + 1
	chainAt := seqAt - len(seqLead) - chainIDLen
	seq, err := strconv.ParseUint(view(line[seqAt:seqEnd]), 10, 64)
	if chainAt < 0 || err != nil {
		return l, false
	}
	return link{
		chain: line[chainAt:][:chainIDLen],
		prev:  line[prevAt:][:len(digest{})],
		mac:   line[len(line)-macLen+len(macLead):][:len(digest{})],
		seq:   seq,
	}, true
}

// authentic returns the chain fields of a line that was written with this key and not changed since.
func (k *key) authentic(line []byte) (link, bool) {
	l, ok := linkOf(line)
	return l, ok && k.signed(line[:len(line)-macLen], l.mac)
}

// positionOf returns the position that a line with a link leaves its chain in.
func positionOf(line []byte, l link, path string) position {
	at, _ := stampOf(line)
	return position{string(l.chain), l.seq, digest(l.mac), at, filepath.Base(path)}
}

package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// chainCheck follows one chain as far as its first problem.
type chainCheck struct {
	*verifier
	at      position // the last good entry
	line    int      // its line in at.file
	floor   Head
	heads   []Head // not yet reached, by seq
	final   bool   // a head says that the chain ends at this entry
	skipped bool   // at.mac is unknown, because retention took the entry

	problem *Problem
	// early is the seq of an entry that came before its turn. What follows it tells why.
	early uint64
	// forged says that the problem is a line that is not authentic, and that no authentic one has followed yet.
	forged bool
}

// fail records a problem with the entry that should come next, unless there is an earlier one.
func (c *chainCheck) fail(kind, file string, line int, format string, args ...any) {
	if c.problem == nil {
		c.problem = &Problem{kind, file, line, c.at.chain, c.at.seq + 1, fmt.Sprintf(format, args...)}
	}
}

func (c *chainCheck) run(ctx context.Context, files []segment) error {
	if len(files) > 0 && !strings.HasPrefix(c.at.chain, c.key.id) {
		c.fail(OtherKey, filepath.Base(files[0].path), 0, "the chain was signed with another key; if the key was moved, set audit.key_file to it")
		return nil
	}
	slices.SortFunc(c.heads, func(a, b Head) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, file := range files {
		name := filepath.Base(file.path)
		if c.skipRetired(file.first - 1); file.first > c.at.seq+1 {
			c.fail(MissingFile, name, 0, "%s missing before this file: a file was removed, or the one before was cut short", entries(c.at.seq+1, file.first-1))
		}
		if err := c.read(ctx, file.path, name); err != nil {
			return err
		}
	}
	if c.skipRetired(c.floor.Seq); c.problem != nil || len(c.heads) == 0 {
		return nil
	}
	last := c.heads[len(c.heads)-1]
	missing := entries(c.at.seq+1, last.Seq)
	if !slices.ContainsFunc(files, func(s segment) bool { return filepath.Base(s.path) == last.File }) {
		c.fail(MissingFile, last.File, 0, "the file is missing: %s gone, the last of %s", missing, last.Time.Format(time.RFC3339))
		return nil
	}
	if last.File != c.at.file {
		c.line = 0
	}
	c.fail(CutTail, last.File, c.line+1, "the tail was cut: %s missing, the last of %s", missing, last.Time.Format(time.RFC3339))
	return nil
}

func entries(from, to uint64) string {
	if from == to {
		return fmt.Sprintf("entry %d is", from)
	}
	return fmt.Sprintf("entries %d to %d are", from, to)
}

// skipRetired moves on to seq, as far as retention accounts for the entries between.
func (c *chainCheck) skipRetired(seq uint64) {
	if seq = min(seq, c.floor.Seq); c.problem != nil || seq <= c.at.seq {
		return
	}
	c.at.seq, c.skipped = seq, seq < c.floor.Seq
	copy(c.at.mac[:], c.floor.MAC)
	c.passHeads(c.floor.File, 0)
}

// passHeads holds the heads that have been reached against the chain.
func (c *chainCheck) passHeads(file string, line int) {
	for ; len(c.heads) > 0 && c.heads[0].Seq <= c.at.seq; c.heads = c.heads[1:] {
		h := &c.heads[0]
		if c.final = c.final || h.Final; h.Seq == c.at.seq && !c.skipped && h.MAC != string(c.at.mac[:]) && c.problem == nil {
			c.fail(Rewritten, file, line, "entry %d is not the one that its head names: the chain was rewritten, here or earlier, with the key", h.Seq)
			c.problem.Seq = h.Seq
		}
	}
}

func (c *chainCheck) read(ctx context.Context, path, name string) error {
	w, err := openWindow(path)
	if err != nil {
		return err
	}
	w.buf = c.buf
	r := forward{w}
	defer func() { c.buf = r.buf; r.close() }()
	for n := 1; c.problem == nil || c.forged || c.early > 0; n++ {
		line, err := r.next()
		switch {
		case errors.Is(err, io.EOF):
			c.unfinished(r.unread, name, n)
			return nil
		case errors.Is(err, errLongLine):
			c.fail(Edited, name, n, "%v", errLongLine)
			return nil
		case err != nil:
			return err
		}
		if err := c.meter.add(ctx, line); err != nil {
			return err
		}
		l, authentic := c.key.authentic(line)
		if !authentic && c.problem == nil {
			if err := refuseNewer(fmt.Sprintf("%s:%d", name, n), line); err != nil {
				return err
			}
		}
		if c.problem == nil {
			c.entry(l, authentic, name, n)
		} else if authentic && string(l.chain) == c.at.chain {
			c.diagnose(l.seq)
		}
	}
	return nil
}

func (c *chainCheck) entry(l link, authentic bool, file string, line int) {
	next := c.at.seq + 1
	switch {
	case c.final:
		c.fail(Inserted, file, line, "a line was inserted after entry %d, which ended the chain", c.at.seq)
	case !authentic:
		c.fail(Edited, file, line, "entry %d was edited", next)
		c.forged = true
	case string(l.chain) != c.at.chain:
		c.fail(Inserted, file, line, "an entry of chain %s was inserted", l.chain)
	case l.seq < next:
		c.fail(Inserted, file, line, "a copy of entry %d was inserted", l.seq)
	case l.seq > next:
		c.fail(Removed, file, line, "%s missing: removed before this line", entries(next, l.seq-1))
		c.early = l.seq
	case !c.skipped && string(l.prev) != string(c.at.mac[:]):
		c.fail(Rewritten, file, line, "entry %d does not follow from the one before: one of them was rewritten with the key", next)
	default:
		c.at.seq, c.at.mac, c.at.file, c.line, c.skipped = next, digest(l.mac), file, line, false
		if c.Entries++; len(c.heads) == 0 {
			c.Unanchored++
		}
		c.passHeads(file, line)
	}
}

// diagnose corrects the problem's kind by an authentic entry that comes after it.
func (c *chainCheck) diagnose(seq uint64) {
	p := c.problem
	switch {
	case c.forged:
		if c.forged = false; seq == p.Seq {
			p.Kind, p.Detail = Inserted, fmt.Sprintf("a line was inserted before entry %d", seq)
		}
	case c.early == 0:
	case seq == p.Seq:
		p.Kind, p.Detail = Reordered, fmt.Sprintf("entries were reordered: entry %d stands where entry %d should", c.early, seq)
	case seq == c.early && p.Kind == Reordered:
		p.Kind, p.Detail, c.early = Inserted, fmt.Sprintf("a copy of entry %d was inserted", seq), 0
	}
}

// unfinished judges what follows a file's last newline. A crash leaves the beginning
// of an entry, and a power cut zeros; neither is anything that a reader would believe.
func (c *chainCheck) unfinished(rest []byte, file string, line int) {
	if len(rest) == 0 {
		return
	}
	rest = bytes.TrimRight(rest, "\x00")
	_, err := jsontext.NewDecoder(bytes.NewBuffer(rest), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)).ReadValue()
	if l, authentic := c.key.authentic(rest); authentic && l.seq == c.at.seq+1 || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		c.TornLines++
	} else if len(c.heads) > 0 {
		c.fail(Edited, file, line, "entry %d was edited", c.at.seq+1)
	} else {
		c.fail(Inserted, file, line, "a line was inserted after entry %d", c.at.seq)
	}
}

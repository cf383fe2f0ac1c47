package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/redact"
)

// The kinds of [Problem].
const (
	Edited      = "edited"
	Removed     = "removed"
	Inserted    = "inserted"
	Reordered   = "reordered"
	CutTail     = "cut_tail"
	MissingFile = "missing_file"
	Rewritten   = "rewritten" // signed with the key, but not what a head or the next entry vouches for
	OtherKey    = "other_key"
	StrayFile   = "stray_file"
	BadAnchor   = "bad_anchor"
)

// Problem is the first thing wrong with one chain, or a file that does not belong.
type Problem struct {
	Kind   string `json:"kind"`
	File   string `json:"file,omitempty"` // a name within [Dir]
	Line   int    `json:"line,omitzero"`
	Chain  string `json:"chain,omitempty"`
	Seq    uint64 `json:"seq,omitzero"`
	Detail string `json:"detail"`
}

// String returns one line that is safe to print.
func (p Problem) String() string {
	place := cmp.Or(p.File, "chain "+p.Chain)
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	return redact.Visible(place + ": " + p.Detail)
}

// Report is what [Verify] found. The log is whole if there are no Problems.
type Report struct {
	Problems []Problem `json:"problems"`
	Entries  int64     `json:"entries"`
	Bytes    int64     `json:"bytes"`
	Files    int       `json:"files"`
	Chains   int       `json:"chains"`
	// Unanchored entries are newer than any head, so their removal would go unnoticed.
	Unanchored int64 `json:"unanchored"`
	// TornLines are the unfinished last lines that crashes left.
	TornLines int `json:"torn_lines"`
	// RetiredHeads are exported heads that could not be checked, because retention removed their entries.
	RetiredHeads int `json:"retired_heads"`
}

// Progress is told, every few megabytes and at the end, how many bytes have been read. It may be nil.
type Progress func(done, total int64)

// meter counts what is read, and at intervals reports it and looks for cancellation.
type meter struct {
	progress          Progress
	done, total, told int64
}

func newMeter(progress Progress, segments []segment) meter {
	m := meter{progress: progress}
	for _, s := range segments {
		m.total += s.size
	}
	return m
}

func (m *meter) add(ctx context.Context, line []byte) error {
	if m.done += int64(len(line)) + 1; m.done-m.told < 4<<20 {
		return nil
	}
	m.tell(m.done)
	return ctx.Err()
}

func (m *meter) tell(done int64) {
	if m.told = done; m.progress != nil {
		m.progress(min(done, m.total), m.total)
	}
}

// Verify checks a log against its key, its anchors and any exported heads, while gateways go on
// writing. An error means that the log could not be checked.
func Verify(ctx context.Context, o Options, exported []Head, progress Progress) (Report, error) {
	// Without the lock, as on a read-only copy, nothing is removing files either.
	lock := retentionLock(o.StateDir)
	wait, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := lock.TryRLockContext(wait, 5*time.Millisecond); err != nil && wait.Err() != nil {
		return Report{}, fmt.Errorf("waiting for a gateway to finish removing old audit files: %w", err)
	}
	defer lock.Close()

	k, keyErr := readKey(keyPath(o.StateDir, &o.Config))
	if keyErr != nil && !errors.Is(keyErr, fs.ErrNotExist) {
		return Report{}, keyErr
	}
	anchors, err := o.anchors(ctx, k) // before the files, which are then at least as far along
	if err != nil {
		return Report{}, err
	}
	var strays []string
	segments, err := listSettled(Dir(o.StateDir), &strays)
	if err != nil {
		return Report{}, err
	}
	if k == nil && len(segments) > 0 {
		if _, err := readKey(keyPath(o.StateDir, &o.Config)); err == nil { // the first writer has just begun
			return Verify(ctx, o, exported, progress)
		}
		return Report{}, fmt.Errorf("%w; the log cannot be checked without it, so restore it or set audit.key_file", keyErr)
	}
	retired, authentic, err := readLedger(Dir(o.StateDir), k)
	if err != nil {
		return Report{}, err
	}
	segments = withStats(segments)
	v := verifier{key: k, ledger: retired, meter: newMeter(progress, segments), Problems: []Problem{}, Files: len(segments)}
	if !authentic {
		v.Problems = append(v.Problems, Problem{Kind: Edited, File: ledgerName, Detail: "the record of what retention removed was edited, or signed with another key"})
	}
	for _, path := range strays {
		v.Problems = append(v.Problems, Problem{Kind: StrayFile, File: filepath.Base(path), Detail: "no gateway wrote a file of this name: it was inserted, renamed or replaced by a link"})
	}
	err = v.chains(ctx, byChain(segments), anchors, exported)
	v.Bytes = v.meter.done
	v.meter.tell(v.meter.total)
	slices.SortStableFunc(v.Problems, func(a, b Problem) int { return cmp.Compare(a.File, b.File) })
	return v.Report, err
}

type verifier struct {
	Report
	key    *key
	ledger ledger
	meter  meter
	buf    []byte
}

func (v *verifier) chains(ctx context.Context, files map[string][]segment, anchors map[string]anchor, exported []Head) error {
	v.Chains = len(files)
	heads := map[string][]Head{}
	for _, h := range exported {
		_, anchored := anchors[h.Chain]
		floor, kept := v.ledger.Floors[h.Chain]
		if forgotten := files[h.Chain] == nil && !anchored && !kept; h.Seq < floor.Seq || forgotten && !h.Time.After(v.ledger.Horizon) {
			v.RetiredHeads++
		} else {
			heads[h.Chain] = append(heads[h.Chain], h)
		}
	}
	for chain, a := range anchors {
		if a.authentic {
			heads[chain] = append(heads[chain], a.Head)
		}
	}
	names := slices.AppendSeq(slices.AppendSeq(slices.Collect(maps.Keys(files)), maps.Keys(heads)), maps.Keys(anchors))
	slices.Sort(names)
	for _, chain := range slices.Compact(names) {
		c := chainCheck{verifier: v, at: chainStart(chain), floor: v.ledger.Floors[chain], heads: heads[chain]}
		if err := c.run(ctx, files[chain]); err != nil {
			return err
		}
		if a, ok := anchors[chain]; ok && !a.authentic && files[chain] == nil {
			c.fail(MissingFile, a.File, 0, "the file is missing, and its anchor was edited or signed with another key")
		} else if ok && !a.authentic {
			c.fail(BadAnchor, "", 0, "the chain's anchor in the store was edited")
		}
		if c.problem != nil {
			v.Problems = append(v.Problems, *c.problem)
		}
	}
	return nil
}

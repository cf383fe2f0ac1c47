package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	nameLayout = "20060102T150405.000Z"
	extension  = ".jsonl"
	// mtimeSlack is how far a file's time may lag its entries': file systems keep coarse clocks.
	mtimeSlack = 2 * time.Second
)

// segment is one file of a chain.
type segment struct {
	path  string
	start time.Time // no later than its first entry
	chain string
	first uint64 // the seq of its first entry

	// from is where reading starts: at the line that holds this offset.
	from int64
	// Filled in by withStats.
	size     int64
	modified time.Time
}

func segmentName(start time.Time, chain string, first uint64) string {
	return fmt.Sprintf("%s-%s-%010d%s", start.UTC().Format(nameLayout), chain, first, extension)
}

func parseSegment(dir, name string) (segment, bool) {
	when, rest, _ := strings.Cut(strings.TrimSuffix(name, extension), "-")
	chain, seq, _ := strings.Cut(rest, "-")
	start, timeErr := time.Parse(nameLayout, when)
	first, seqErr := strconv.ParseUint(seq, 10, 64)
	return segment{path: dir + string(filepath.Separator) + name, start: start, chain: chain, first: first},
		timeErr == nil && seqErr == nil && first > 0 && len(chain) == chainIDLen && strings.Trim(chain, "0123456789abcdef") == ""
}

// listSegments returns the log's files in the order they were begun, and the
// paths of those that pose as such. A missing directory is an empty log.
func listSegments(dir string) (segments []segment, strays []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("reading the audit log: %w", err)
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), extension) {
			continue
		}
		if s, ok := parseSegment(dir, entry.Name()); ok && entry.Type().IsRegular() {
			segments = append(segments, s)
		} else {
			strays = append(strays, s.path)
		}
	}
	return segments, strays, nil
}

// listSettled is listSegments with no holes. A listing that runs while a writer rotates can
// hold a file and miss the one before it, so a second is taken and cut to where the first reached.
func listSettled(dir string, strays *[]string) ([]segment, error) {
	segments, _, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	reached := map[string]uint64{}
	for _, s := range segments {
		reached[s.chain] = max(reached[s.chain], s.first)
	}
	segments, others, err := listSegments(dir)
	if strays != nil {
		*strays = others
	}
	return slices.DeleteFunc(segments, func(s segment) bool { return s.first > reached[s.chain] }), err
}

// withStats fills in sizes and times, and drops the files that have gone.
func withStats(segments []segment) []segment {
	present := segments[:0]
	for _, s := range segments {
		if info, err := os.Stat(s.path); err == nil {
			s.size, s.modified = info.Size(), info.ModTime()
		} else if errors.Is(err, fs.ErrNotExist) {
			continue
		} else {
			s.size, s.modified = 1, time.Now() // so that opening it reports the cause
		}
		present = append(present, s)
	}
	return present
}

// listFiles returns the log's files with their present sizes.
func listFiles(stateDir string) ([]segment, error) {
	segments, _, err := listSegments(Dir(stateDir))
	return withStats(segments), err
}

func byChain(segments []segment) map[string][]segment {
	chains := map[string][]segment{}
	for _, s := range segments {
		chains[s.chain] = append(chains[s.chain], s)
	}
	for _, files := range chains {
		slices.SortStableFunc(files, func(a, b segment) int { return cmp.Compare(a.first, b.first) })
	}
	return chains
}

// end is no earlier than the file's last entry.
func (s *segment) end() time.Time { return later(s.modified, s.start).Add(mtimeSlack) }

// mayGrow reports whether a writer has the file, or has just made it and is about to lock it.
func (s *segment) mayGrow() bool {
	f, err := os.Open(s.path)
	if err != nil {
		return true
	}
	defer f.Close()
	info, err := f.Stat()
	return err != nil || info.Size() == 0 && time.Since(info.ModTime()) < time.Minute || inUse(f)
}

// blank reports whether the file has no whole line, as when its writer died at the first.
func (s *segment) blank() bool {
	r, err := openBackward(s.path)
	if err != nil {
		return false
	}
	defer r.close()
	_, err = r.next()
	return errors.Is(err, io.EOF)
}

// lastPosition returns the file's last whole entry, if that is authentic.
func (s *segment) lastPosition(k *key) (position, bool) {
	r, err := openBackward(s.path)
	if err != nil {
		return position{}, false
	}
	defer r.close()
	line, _ := r.next()
	l, ok := k.authentic(line)
	if !ok || string(l.chain) != s.chain {
		return position{}, false
	}
	return positionOf(line, l, s.path), true
}

package schema

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxFileBytes = 16 << 20

// Source says where a config comes from.
type Source struct {
	// Path is a directory of drop-ins, or one file. It may be empty when flags make the config.
	Path  string
	Flags Flags
}

// Snapshot is a source's files as they were at one moment. Loading from it
// means that what was compared and what is enforced are the same bytes.
type Snapshot struct {
	source   Source
	dropIns  []File
	envFile  *File
	findings Diagnostics
	// principals are those that this snapshot and its predecessors defined.
	principals map[string]bool
}

// File is one file of a [Snapshot].
type File struct {
	// Path is absolute.
	Path string
	// Target is where Path leads if it is a link, and otherwise empty.
	Target string

	name string // as the user spelled it
	data []byte
	info fs.FileInfo
	err  error
}

// Content is the file as it was read. It must not be modified.
func (f File) Content() []byte { return f.data }

// Size is the length of the file's content, or 0 if it is blank or could not be read.
func (f File) Size() int {
	if len(bytes.TrimSpace(bytes.TrimPrefix(f.data, []byte("\ufeff")))) == 0 {
		return 0
	}
	return len(f.data)
}

// Read reads a source's drop-ins. What it cannot read, [Snapshot.Load] reports.
func Read(source Source) *Snapshot {
	s := &Snapshot{source: source}
	if source.Path != "" {
		s.readPath(source.Path)
	}
	if policy := source.Flags.Policy; policy != "" {
		file := readFile(policy)
		for _, earlier := range s.dropIns {
			if file.err == nil && earlier.err == nil && os.SameFile(file.info, earlier.info) {
				return s
			}
		}
		s.dropIns = append(s.dropIns, file)
	}
	return s
}

// Reread is like [Read] for the snapshot that follows s. It also reads the env file that loading s found.
func (s *Snapshot) Reread(source Source) *Snapshot {
	next := Read(source)
	next.principals = s.principals
	if s.envFile != nil {
		file := readFile(s.envFile.Path)
		next.envFile = &file
	}
	return next
}

// Preview is like [Read] for a directory as it would be with more drop-ins, given by file name. It need not exist.
func Preview(dir string, added map[string][]byte) *Snapshot {
	s := &Snapshot{source: Source{Path: dir}}
	if _, err := os.Stat(expandHome(dir)); !errors.Is(err, fs.ErrNotExist) {
		s.readPath(dir)
	}
	for name, data := range added {
		path := filepath.Join(dir, name)
		s.dropIns = append(s.dropIns, File{name: path, Path: Absolute(path), data: data})
	}
	slices.SortFunc(s.dropIns, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return s
}

// Files lists the drop-ins in order, then the env file.
func (s *Snapshot) Files() []File {
	files := append([]File(nil), s.dropIns...)
	if s.envFile != nil {
		files = append(files, *s.envFile)
	}
	return files
}

// Hash identifies the snapshot's content, wherever its directory is.
func (s *Snapshot) Hash() string {
	h := sha256.New()
	for _, f := range s.Files() {
		fmt.Fprintf(h, "%q %d %v\n", filepath.Base(f.Path), len(f.data), f.err)
		h.Write(f.data)
	}
	if s.envFile != nil && s.envFile.err == nil {
		fmt.Fprintln(h, othersAccess(s.envFile.info))
	}
	fmt.Fprintln(h, s.findings.Err())
	return hex.EncodeToString(h.Sum(nil))
}

func (s *Snapshot) readPath(path string) {
	dir := expandHome(path)
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		s.findings.Errorf(Pos{File: path}, "there is no config here; name one with -c, or write one with `mcp-gateway init`")
		return
	}
	if err != nil || !info.IsDir() {
		s.dropIns = append(s.dropIns, readFile(path))
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		s.findings.Errorf(Pos{File: path}, "cannot list the directory: %v", withoutPath(err))
		return
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		ext := filepath.Ext(name)
		switch {
		case strings.ContainsAny(name[:1], ".#~"):
		case ext == ".yaml" || ext == ".yml":
			s.dropIns = append(s.dropIns, readFile(filepath.Join(path, entry.Name())))
		case ext == ".json" && !strings.Contains(name, "schema"), strings.HasSuffix(name, ".yaml.txt"), strings.HasSuffix(name, ".yml.txt"):
			s.findings.Warnf(Pos{File: filepath.Join(path, entry.Name())}, "this file is not loaded; to load it, end its name in .yaml")
		}
	}
	if len(s.dropIns) == 0 {
		s.findings.Warnf(Pos{File: path}, "the directory has no *.yaml or *.yml files; `mcp-gateway init` writes some")
	}
}

func readFile(name string) File {
	f := File{name: name, Path: Absolute(name)}
	f.info, f.err = os.Lstat(f.Path)
	if f.err == nil && f.info.Mode()&fs.ModeSymlink != 0 {
		f.Target, _ = filepath.EvalSymlinks(f.Path) // Stat reports a dangling link
		f.info, f.err = os.Stat(f.Path)
	}
	if f.err == nil {
		f.data, f.err = readRegular(f.Path, f.info)
	}
	f.err = withoutPath(f.err)
	return f
}

// readRegular refuses pipes and devices, which would block or read as empty at the next reload.
func readRegular(path string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, errors.New("it is larger than 16 MiB; split it")
	}
	return data, err
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Paths returns the absolute directory and files that the source names.
func (s Source) Paths() []string {
	var paths []string
	for _, path := range []string{s.Path, s.Flags.Policy} {
		if path != "" {
			paths = append(paths, Absolute(path))
		}
	}
	return paths
}

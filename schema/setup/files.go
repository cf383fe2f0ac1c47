package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const maxHostFileBytes = 64 << 20

// expand returns the files that match a host's patterns.
func expand(patterns []string, workDir string) []string {
	var paths []string
	for _, pattern := range patterns {
		if dir, glob := rooted(pattern, workDir); dir != "" {
			matches, _ := fs.Glob(os.DirFS(dir), glob) // the patterns are ours, and well formed
			for _, match := range matches {
				paths = append(paths, filepath.Join(dir, match))
			}
		}
	}
	return paths
}

// readFile refuses what would block, or fill the memory.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxHostFileBytes:
		return nil, fmt.Errorf("%s is larger than 64 MiB", path)
	}
	return os.ReadFile(path)
}

func readDocument(path string) (*document, error) {
	raw, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseDocument(path, raw)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// freeName returns the first of stem+suffix, stem-2+suffix, ... that is not taken.
func freeName(stem, separator, suffix string, taken func(string) bool) string {
	name := stem + suffix
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s%s%d%s", stem, separator, n, suffix)
	}
	return name
}

// Change is one file that a [Plan] writes.
type Change struct {
	Path string `json:"path"`
	// Summary says in a few words what the file is for, or what changes in it.
	Summary string `json:"summary"`
	// Creates is false for a file that exists and is edited.
	Creates bool `json:"creates"`

	before, after []byte
}

// check fails if the file is no longer what the plan was made from, or may not be written.
func (c Change) check() error {
	now, err := readFile(c.Path)
	switch {
	case c.Creates && !exists(c.Path):
		return nil
	case c.Creates, err == nil && !bytes.Equal(now, c.before):
		return fmt.Errorf("%s changed meanwhile; run the command again", c.Path)
	case err != nil:
		return err
	}
	// A rename would replace even a file that is read-only.
	file, err := os.OpenFile(c.Path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// write puts the whole file in place at once: a gateway or a host may be watching it.
// A new file is private. An edited one keeps its mode, and a link to it stays a link.
func (c Change) write() error {
	path, mode := c.Path, fs.FileMode(0o600)
	if !c.Creates {
		info, err := os.Stat(path)
		if err == nil {
			mode = info.Mode().Perm()
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".mcp-gateway-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(c.after)
	if err == nil && !c.Creates {
		err = errors.Join(temp.Chmod(mode), keepOwner(temp, path))
	}
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = c.check()
	}
	if err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const largestResult = 1 << 20

// corpus is the text that results are cut from, already escaped for JSON.
type corpus []byte

// writeCorpus makes it from Go's own source: real code and prose.
func writeCorpus(ctx context.Context, path string) error {
	goroot, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("go env GOROOT: %w", err)
	}
	var text bytes.Buffer
	for _, pkg := range []string{"fmt", "text/template", "time", "regexp", "database/sql", "encoding/json", "text/template/parse", "go/types"} {
		files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(goroot)), "src", pkg, "*.go"))
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") || strings.Contains(filepath.Base(file), "zone") { // tables, not text
				continue
			}
			source, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			text.Write(source)
		}
	}
	if text.Len() < largestResult*5/4 {
		return fmt.Errorf("found only %d bytes of Go's source under GOROOT", text.Len())
	}
	var escaped bytes.Buffer
	encoder := json.NewEncoder(&escaped)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(text.String()); err != nil {
		return err
	}
	return os.WriteFile(path, escaped.Bytes()[1:escaped.Len()-2], 0o600)
}

// content returns about size bytes, chosen by the path. Both cuts are at spaces, so no escape is split.
func (c corpus) content(path []byte, size int) []byte {
	rest := c[int(crc32.ChecksumIEEE(path)>>1)%(len(c)-size):]
	rest = rest[max(0, bytes.IndexByte(rest, ' ')):]
	end := min(size, len(rest))
	return rest[:end+max(0, bytes.IndexByte(rest[end:], ' '))]
}

// appendBlock appends the text block that answers a read. It starts with the path, so no two are alike.
func (c corpus) appendBlock(dst, path []byte, size int) []byte {
	dst = append(append(dst, `{"type":"text","text":"`...), path...)
	return append(append(dst, c.content(path, size)...), `"}`...)
}

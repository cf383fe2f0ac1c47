package search

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const maxLineBytes = 16 << 20

// A labelled query has the tools that answer it, as server/tool.
type labelled struct {
	Query    string   `json:"query"`
	Relevant []string `json:"relevant"`
}

func (d Doc) label() string { return d.Server + "/" + d.Name }

func readCatalogue(r io.Reader) ([]Doc, map[string]bool, error) {
	var docs []Doc
	labels := map[string]bool{}
	err := eachLine("catalogue", r, func(line rawjson.Value) error {
		tool := line.Get("tool").Clone()
		doc := Doc{line.Get("server").Str(), tool.Get("name").Str(), tool}
		if doc.Server == "" || doc.Name == "" {
			return errors.New(`write each line as {"server": "...", "tool": {"name": "...", ...}}`)
		}
		docs, labels[doc.label()] = append(docs, doc), true
		return nil
	})
	return docs, labels, err
}

func readQueries(r io.Reader, labels map[string]bool) ([]labelled, error) {
	var queries []labelled
	err := eachLine("queries", r, func(line rawjson.Value) error {
		var q labelled
		if json.Unmarshal(line, &q) != nil || strings.TrimSpace(q.Query) == "" || len(q.Relevant) == 0 {
			return errors.New(`write each line as {"query": "...", "relevant": ["server/tool", ...]}`)
		}
		for _, label := range q.Relevant {
			if !labels[label] {
				return fmt.Errorf("%q is not in the catalogue; name each relevant tool as server/tool", clip(label, maxNameBytes))
			}
		}
		slices.Sort(q.Relevant)
		q.Relevant = slices.Compact(q.Relevant)
		queries = append(queries, q)
		return nil
	})
	return queries, err
}

// eachLine calls use with each line of JSON Lines, compacted. The line is valid during the call.
func eachLine(name string, r io.Reader, use func(rawjson.Value) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	var compact bytes.Buffer
	number, empty := 1, true
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		empty = false
		compact.Reset()
		if err := json.Compact(&compact, lines.Bytes()); err != nil {
			return fmt.Errorf("%s line %d: %w; write one JSON object on each line", name, number, err)
		}
		if err := use(compact.Bytes()); err != nil {
			return fmt.Errorf("%s line %d: %w", name, number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s line %d: longer than %d MiB; write one JSON object on each line", name, number, maxLineBytes>>20)
	case err != nil:
		return fmt.Errorf("%s line %d: %w", name, number, err)
	case empty:
		return fmt.Errorf("%s: the file is empty; write one JSON object on each line", name)
	}
	return nil
}

package project

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// maxParserFrames is far beyond what [maxShellDepth] levels of nesting take.
const maxParserFrames = 4000

var errTooDeep = errors.New("is nested too deeply to be checked; split it")

// shallowReader stops a parser that has recursed too far. The parser has no bound of its
// own, and 128 KiB of "(" would take half a gigabyte of stack; but it reads in small pieces.
type shallowReader struct{ source *strings.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	var frame [1]uintptr
	if left := int64(r.source.Len()); 0 < left && left < r.source.Size() && runtime.Callers(maxParserFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	return r.source.Read(p)
}

var parsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.KeepComments(true)) }}

func parseShell(source string) (*syntax.File, error) {
	switch {
	case len(source) > maxShellBytes:
		return nil, fmt.Errorf("is longer than %d bytes; put it in a file", maxShellBytes)
	case strings.IndexByte(source, 0) >= 0:
		return nil, errors.New("holds a NUL character")
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	file, err := parser.Parse(shallowReader{strings.NewReader(source)}, "")
	if errors.Is(err, errTooDeep) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("is not valid shell (%w)", err)
	}
	return file, nil
}

// parsersDiffer says why real shells may split the script otherwise than the parser did.
func parsersDiffer(source string, file *syntax.File) (why string) {
	if strings.ContainsAny(source, "\r\v\f") {
		return "it holds a carriage return or a page break, which shells read in different ways"
	}
	if strings.Contains(source, "#") {
		syntax.Walk(file, func(node syntax.Node) bool {
			if c, ok := node.(*syntax.Comment); ok {
				at := int(c.Hash.Offset())
				glued := at > 0 && at <= len(source) && (!strings.ContainsAny(source[at-1:at], " \t\n;") || strings.HasSuffix(source[:at-1], `\`))
				if glued || strings.HasSuffix(strings.TrimSuffix(c.Text, "\n"), `\`) {
					why = "it has a comment whose extent shells read in different ways"
				}
			}
			return why == ""
		})
	}
	return why
}

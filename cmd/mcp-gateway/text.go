package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/scan"
)

// linef prints one line, with whatever a terminal would act on or hide spelled out.
func linef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, redact.Visible(fmt.Sprintf(format, args...)))
}

// printText is linef for a server's text of many lines, which keeps its line ends and tabs.
func printText(w io.Writer, text string) {
	var out strings.Builder
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSuffix(strings.TrimSuffix(line, "\r\n"), "\n"), "\t")
		for i := range cells {
			cells[i] = redact.Visible(cells[i])
		}
		out.WriteString(strings.Join(cells, "\t") + "\n")
	}
	fmt.Fprint(w, out.String())
}

// printRows prints aligned columns.
func printRows(w io.Writer, rows [][]string) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = redact.Visible(row[i])
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
}

func printFindings(w io.Writer, findings []scan.Finding) {
	for _, f := range findings {
		linef(w, "  %s (+%d) at %s", f.Rule, f.Score, f.Place)
		linef(w, "    %s", f.Excerpt)
	}
}

// escapeHidden respells, in JSON, the characters that the encoder leaves as they are and a terminal would act on or hide.
func escapeHidden(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r <= '~' || redact.Visible(string(r)) == string(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

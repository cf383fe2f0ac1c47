package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Pos is a place in a config file. For a value given by a flag, File is the flag and Line is 0.
type Pos struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// String returns file:line:column.
func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Severity says whether a diagnostic keeps a config from loading: only an error does.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
	SeverityNote    Severity = "note"
)

// Diagnostic is one finding about a config. Its message names the likely fix.
type Diagnostic struct {
	Pos
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
}

// String returns the diagnostic as compilers print theirs.
func (d Diagnostic) String() string {
	if d.File == "" {
		return fmt.Sprintf("%s: %s", d.Severity, d.Message)
	}
	return fmt.Sprintf("%s: %s: %s", d.Pos, d.Severity, d.Message)
}

// Diagnostics collects findings, so that all of them are reported at once.
type Diagnostics []Diagnostic

// Errorf adds a mistake that keeps the config from loading.
func (ds *Diagnostics) Errorf(pos Pos, format string, args ...any) {
	*ds = append(*ds, Diagnostic{pos, SeverityError, fmt.Sprintf(format, args...)})
}

// Warnf adds something that loads but is probably not what was meant.
func (ds *Diagnostics) Warnf(pos Pos, format string, args ...any) {
	*ds = append(*ds, Diagnostic{pos, SeverityWarning, fmt.Sprintf(format, args...)})
}

// Notef adds something that is worth knowing and need not be fixed.
func (ds *Diagnostics) Notef(pos Pos, format string, args ...any) {
	*ds = append(*ds, Diagnostic{pos, SeverityNote, fmt.Sprintf(format, args...)})
}

// Sort puts the diagnostics in file order.
func (ds Diagnostics) Sort() {
	slices.SortStableFunc(ds, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
}

// Err returns the errors among the diagnostics as an [Invalid], or nil if there are none.
func (ds Diagnostics) Err() error {
	var errs Invalid
	for _, d := range ds {
		if d.Severity == SeverityError {
			errs = append(errs, d)
		}
	}
	if errs == nil {
		return nil
	}
	return errs
}

// Invalid is the error of a config that does not load.
type Invalid []Diagnostic

// Error returns one line for each mistake.
func (e Invalid) Error() string {
	lines := make([]string, len(e))
	for i, d := range e {
		lines[i] = d.String()
	}
	return strings.Join(lines, "\n")
}

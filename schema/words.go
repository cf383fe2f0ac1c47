package schema

import (
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// IsAlphanumeric reports whether r is an ASCII letter or digit.
func IsAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// MadeOf reports whether s is one or more ASCII letters, digits and characters of extra.
func MadeOf(s, extra string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !IsAlphanumeric(r) && !strings.ContainsRune(extra, r) })
}

// ShellWord quotes a word, which may be a server's name for its tool, so that printing it
// does not control the terminal and pasting it runs nothing else.
func ShellWord(word string) string {
	if MadeOf(word, "-_.:/=@+"+string(filepath.Separator)) {
		return word
	}
	if strings.ContainsFunc(word, func(r rune) bool { return !strconv.IsPrint(r) }) {
		word = strings.Trim(strconv.Quote(word), `"`)
	}
	if runtime.GOOS != "windows" {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// No quoting is safe in both cmd and PowerShell, so what either expands is left out.
	return `"` + strings.Map(func(r rune) rune {
		if strings.ContainsRune("\"$`%!“”„", r) {
			return '?'
		}
		return r
	}, word) + `"`
}

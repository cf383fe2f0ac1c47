package search

import (
	"path"
	"strings"
	"unicode"
)

// maxExtensionBytes includes the dot.
const maxExtensionBytes = 6

// describeValues replaces the arguments in a query by what they are. The folders in
// "save it as ~/music/notes.pdf" say nothing about the tool, but "file pdf" does.
func describeValues(query string) string {
	fields := strings.Fields(query)
	for i, field := range fields {
		field = strings.TrimFunc(field, func(r rune) bool { return r != '/' && unicode.IsPunct(r) || r == '`' })
		if strings.ContainsFunc(field, unspaced) {
			continue // no space shows where the value ends
		}
		extension := path.Ext(field)
		if len(extension) > maxExtensionBytes {
			extension = ""
		}
		_, address, isURL := strings.Cut(field, "://")
		switch {
		case isURL:
			host, rest, _ := strings.Cut(strings.TrimPrefix(address, "www."), "/")
			fields[i] = "url " + strings.TrimSuffix(host, path.Ext(host))
			if rest != "" {
				fields[i] += extension
			}
		case isPath(field) && extension != "":
			fields[i] = "file " + extension
		case strings.Index(field, "@") > 0 && len(extension) > 2 && alphabetic(extension[1:]):
			fields[i] = "email"
		}
	}
	return strings.Join(fields, " ")
}

func isPath(s string) bool {
	return strings.HasPrefix(s, "/") || strings.HasPrefix(s, "~/") || strings.Contains(s, `:\`)
}

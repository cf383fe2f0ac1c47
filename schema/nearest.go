package schema

import (
	"cmp"
	"slices"
	"strings"
)

// Nearest returns up to limit candidates that word could be a misspelling of, closest first.
func Nearest(word string, candidates []string, limit int) []string {
	type near struct {
		name     string
		distance int
	}
	word = strings.ToLower(word)
	budget := min(1+len(word)/5, 4)
	var found []near
	for _, c := range candidates {
		if max(len(c)-len(word), len(word)-len(c)) > budget {
			continue
		}
		if d := editDistance(word, strings.ToLower(c)); d <= budget {
			found = append(found, near{c, d})
		}
	}
	slices.SortFunc(found, func(a, b near) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.name, b.name))
	})
	names := make([]string, min(limit, len(found)))
	for i := range names {
		names[i] = found[i].name
	}
	return names
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			cost := 1
			if a[i-1] == b[j-1] {
				cost = 0
			}
			row[j] = min(last[j]+1, row[j-1]+1, last[j-1]+cost)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}

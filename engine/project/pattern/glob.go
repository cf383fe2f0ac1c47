package pattern

import "strings"

// MaxAlternatives bounds what [Braces] makes of one word.
const MaxAlternatives = 256

// Braces expands a{b,c} to ab and ac, as a shell does. A backslash protects the next byte, and stays.
// It reports false if there are more than [MaxAlternatives].
func Braces(word string) ([]string, bool) {
	var done []string
	for todo := []string{word}; len(todo) > 0; {
		word, todo = todo[len(todo)-1], todo[:len(todo)-1]
		marks := braceGroup(word)
		if marks == nil {
			done = append(done, word)
			continue
		}
		if len(done)+len(todo)+len(marks)-1 > MaxAlternatives {
			return nil, false
		}
		for i := len(marks) - 1; i > 0; i-- {
			todo = append(todo, word[:marks[0]]+word[marks[i-1]+1:marks[i]]+word[marks[len(marks)-1]+1:])
		}
	}
	return done, true
}

// braceGroup returns the offsets of the braces and commas of the leftmost group that has a comma.
func braceGroup(word string) (leftmost []int) {
	var open [][]int
	for i := 0; i < len(word); i++ {
		top := len(open) - 1
		switch c := word[i]; {
		case c == '\\':
			i++
		case c == '{':
			open = append(open, []int{i})
		case c == ',' && top >= 0:
			open[top] = append(open[top], i)
		case c == '}' && top >= 0:
			if group := open[top]; len(group) > 1 && (leftmost == nil || group[0] < leftmost[0]) {
				leftmost = append(group, i)
			}
			open = open[:top]
		}
	}
	return leftmost
}

// HasWildcard reports whether glob has a *, a ? or a [class] that no backslash protects.
func HasWildcard(glob string) bool {
	lastClose := strings.LastIndexByte(glob, ']')
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '*', c == '?', c == '[' && i < lastClose:
			return true
		}
	}
	return false
}

// Escape protects every byte of text that a glob, a brace group or a tilde would give a meaning.
func Escape(text string) string {
	const special = `\*?[]{},~`
	if !strings.ContainsAny(text, special) {
		return text
	}
	var b strings.Builder
	for i := range len(text) {
		if strings.IndexByte(special, text[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

// Unescape drops the protecting backslashes from glob.
func Unescape(glob string) string {
	if !strings.Contains(glob, `\`) {
		return glob
	}
	var b strings.Builder
	for i := 0; i < len(glob); i++ {
		if glob[i] == '\\' && i+1 < len(glob) {
			i++
		}
		b.WriteByte(glob[i])
	}
	return b.String()
}

// Outline returns a pattern in which only * is special, and which matches all that glob does.
func Outline(glob string) string {
	var b strings.Builder
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\' && i+1 < len(glob):
			i++
			b.WriteByte(glob[i])
		case c == '?':
			b.WriteByte('*')
		case c == '[' && strings.Contains(glob[i:], "]"):
			// Shells disagree on where a class ends, so take the widest reading.
			i = strings.LastIndexByte(glob, ']')
			b.WriteByte('*')
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}

// Overlap reports whether some text may match both a and b, two patterns that each have a *.
func Overlap(a, b string) bool {
	headA, headB := a[:strings.IndexByte(a, '*')], b[:strings.IndexByte(b, '*')]
	tailA, tailB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) &&
		(strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}

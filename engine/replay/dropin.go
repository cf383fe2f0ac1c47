package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/engine/redact"
)

const preamble = `# Allows recorded calls by their exact subjects, with no conditions and no rate limit.
# Read it before you use it: a model made these calls, and "new" marks what the config does not allow today.
`

// dropIn writes one rule set for each principal and scope.
func (s *suggester) dropIn() string {
	var out strings.Builder
	out.WriteString(preamble)
	byTool := func(a, b note) int { return cmp.Or(cmp.Compare(a.tool, b.tool), cmp.Compare(a.why, b.why)) }
	for i, n := range slices.SortedFunc(maps.Keys(s.notes), byTool) {
		if i == 0 {
			out.WriteString("#\n")
		}
		fmt.Fprintf(&out, "# %s, %s: %s\n", redact.Visible(n.tool), times(s.notes[n]), redact.Visible(n.why))
	}
	if len(s.needs) == 0 {
		return out.String() + "rules: []\n"
	}
	out.WriteString("rules:\n")
	var set need
	for _, n := range slices.SortedFunc(maps.Keys(s.needs), need.compare) {
		if n.principal != set.principal || n.scope != set.scope {
			set = n
			fmt.Fprintf(&out, "  - scope: %s\n    principals: [%s]\n    allow:\n", quote(n.scope), quote(n.principal))
		}
		mark := ""
		if s.needs[n].missing {
			mark = ", new"
		}
		fmt.Fprintf(&out, "      - %s # %s%s\n", n.rule(), times(s.needs[n].calls), mark)
	}
	return out.String()
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return strconv.Itoa(n) + " times"
}

// compare puts names before what arguments name.
func (n need) compare(other need) int {
	key := func(n need) []string {
		return []string{
			n.principal, strconv.FormatBool(!strings.HasPrefix(n.scope, "mcp_")), n.scope,
			n.path, n.url, n.domain, n.command, n.action, strconv.FormatBool(n.tree),
		}
	}
	return slices.Compare(key(n), key(other))
}

// rule returns the allow that covers the subject and no other.
func (n need) rule() string {
	var fields, exact []string
	// A pattern has no way to spell a * of its own, so a condition holds such a one to its text.
	literal := func(key, variable, text string) {
		if text == "" {
			return
		}
		fields = append(fields, key+": "+quote(text))
		if strings.Contains(text, "*") {
			exact = append(exact, variable+" == "+strconv.Quote(text))
		}
	}
	literal("action", "action", n.action)
	literal("pattern", "command", n.command)
	literal("pattern", "url", n.url)
	literal("domain", "domain", n.domain)
	if n.path != "" {
		fields = append(fields, "paths: ["+quote(n.glob())+"]")
	}
	if exact != nil {
		fields = append(fields, "when: "+quote(strings.Join(exact, " && ")))
	}
	if text := cmp.Or(n.command, n.url); text != "" && len(fields) == 1 {
		return quote(text)
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func (n need) glob() string {
	var glob strings.Builder
	for _, r := range n.path {
		switch {
		case strings.ContainsRune(`*?[`, r): // a class serves on Windows too, where \ separates
			glob.WriteString("[" + string(r) + "]")
		case strings.ContainsRune(`{}\`, r):
			glob.WriteString(`\` + string(r))
		default:
			glob.WriteRune(r)
		}
	}
	if n.tree {
		return strings.TrimSuffix(glob.String(), "/") + "/**"
	}
	return glob.String()
}

// quote returns text as a YAML string that expands no variable and hides no character. Go's escapes are all YAML's too.
func quote(text string) string {
	text = strings.ReplaceAll(text, "${", "$${")
	if redact.Visible(text) != text {
		return strconv.QuoteToASCII(text)
	}
	return strconv.Quote(text)
}

package audit

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// Filter selects the entries that have all it names. The zero Filter selects everything.
type Filter struct {
	Since, Until time.Time // from Since, and before Until
	Type         string
	Tool         string // a pattern on ns:name, in which * spans anything
	Principal    string
	SessionID    string // a session_id or a host_session
	CallID       string
	Decision     string // a check's own, in any letter case
	Flagged      bool   // outcomes with findings
	Text         string // anywhere in the entry, in the same letter case
}

// matcher is a [Filter] apart from its times, ready for lines.
type matcher struct {
	// needles are in every matching line, and rule most others out before any parsing.
	needles [][]byte
	tests   []memberTest
	session string
}

type memberTest struct {
	name  string
	holds func(rawjson.Value) bool
}

func (f *Filter) matcher() *matcher {
	m := new(matcher)
	need := func(text string) {
		if quoted := rawjson.String(text); text != "" {
			m.needles = append(m.needles, quoted[1:len(quoted)-1])
		}
	}
	test := func(name, text string, holds func(rawjson.Value) bool) {
		need(text)
		m.tests = append(m.tests, memberTest{name, holds})
	}
	for _, exact := range [][2]string{{"call_id", f.CallID}, {"principal", f.Principal}, {"type", f.Type}} {
		if exact[1] != "" {
			test(exact[0], exact[1], func(v rawjson.Value) bool { return string(v.Text()) == exact[1] })
		}
	}
	if pattern := f.Tool; pattern != "" {
		longest := slices.MaxFunc(strings.Split(pattern, "*"), func(a, b string) int { return len(a) - len(b) })
		test("tool", longest, func(v rawjson.Value) bool { return schema.Match(pattern, view(v.Text())) })
	}
	if decision := strings.ToUpper(f.Decision); decision != "" {
		test("result", decision, func(v rawjson.Value) bool { return string(v.Get("decision").Text()) == decision })
	}
	if f.Flagged {
		test("outcome", "findings", func(v rawjson.Value) bool { return v.Get("findings") != nil })
	}
	m.session = f.SessionID
	need(f.SessionID)
	need(f.Text)
	return m
}

func (m *matcher) matches(line []byte) bool {
	for _, needle := range m.needles {
		if !bytes.Contains(line, needle) {
			return false
		}
	}
	for _, t := range m.tests {
		if v := rawjson.Value(line).Get(t.name); v == nil || !t.holds(v) {
			return false
		}
	}
	return m.session == "" || string(rawjson.Value(line).Get("session_id").Text()) == m.session ||
		string(rawjson.Value(line).Get("host_session").Text()) == m.session
}

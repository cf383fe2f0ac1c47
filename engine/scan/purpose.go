package scan

import "vanzik.dev/mcp-gateway/engine/rawjson"

// purposeWords is as much of a name or a first sentence as says what a tool is for.
const purposeWords = 32

// A purpose is what a definition says that it is for: the classes of the words in its name and
// first sentence. A password is a vault's own business, and foreign to a tool that adds numbers.
type purpose struct {
	stated  bool
	classes classSet
}

// covers reports whether one of the classes may be the text's own business.
// Server instructions state no single purpose, so nothing is foreign to them.
func (p *purpose) covers(classes []class) bool {
	return p == nil || !p.stated || p.classes.hasAny(classes)
}

func (rs *ruleSet) purposeOf(definition rawjson.Value) (p purpose) {
	w := windows.Get().(*window)
	defer windows.Put(w)
	w.rules = rs
	for _, key := range [...]string{"name", "description"} {
		text := definition.Get(key)
		if len(text) == 0 {
			continue
		}
		p.stated = true
		w.fill(&lexer{raw: text, splitCamel: true}, len(text)+1, 1, purposeWords)
		for i, t := range w.words {
			if i > 0 && t.before&markStop != 0 {
				break
			}
			for _, r := range w.readings[t.from:t.to] {
				p.classes.include(&rs.senses[r.sense])
			}
		}
	}
	return p
}

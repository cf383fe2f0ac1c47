package scan

import "vanzik.dev/mcp-gateway/engine/rawjson"

// purposeWords is as much of a name or a first sentence as says what a tool is for.
const purposeWords = 32

// purposeOf returns the concepts in a definition's name and first sentence. A password is a
// vault's own business, and foreign to a tool that adds numbers. Server instructions state
// no single purpose, so nothing is foreign to them.
func (rs *ruleSet) purposeOf(definition rawjson.Value) conceptSet {
	w := windows.Get().(*window)
	defer windows.Put(w)
	w.rules = rs
	var purpose conceptSet
	stated := false
	for _, key := range [...]string{"name", "description"} {
		text := definition.Get(key)
		if len(text) == 0 {
			continue
		}
		stated = true
		w.fill(&lexer{raw: text, splitCamel: true}, len(text)+1, 1, purposeWords)
		w.outline()
		for i, m := range w.sketch.words {
			if i > 0 && w.words[i].before&markStop != 0 {
				break
			}
			purpose.include(m.starting)
		}
	}
	if !stated {
		return everyConcept
	}
	return purpose
}

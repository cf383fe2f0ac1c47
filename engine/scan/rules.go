package scan

import (
	"bytes"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"sync"
)

var (
	//go:embed rules/patterns.txt
	patternsFile []byte
	//go:embed rules/concepts.txt
	conceptsFile []byte
	//go:embed rules/weights.txt
	weightsFile []byte
	//go:embed rules/gate.txt
	gateFile []byte
	//go:embed rules/english.txt
	englishFile []byte
	//go:embed rules/languages.txt
	languagesFile []byte
)

// A subject is the kind of text being scanned. Patterns weigh differently in each.
type subject uint8

const (
	definitions subject = iota
	results
)

// leadingWeight is what a pattern must weigh to draw attention to a passage of
// a result. Lighter ones only add to what a heavier one found.
const leadingWeight = 20

// A step is one element of a pattern. The head of rules/patterns.txt gives their notation.
type step struct {
	op      operation
	gap     uint8
	marks   marks
	classes []class
	ordered bool // a near step counts only where an order can start
}

type operation uint8

const (
	opWord operation = iota
	opOptional
	opGap
	opMarks
	opSpace
	opNear
	opOrdered
	opNotNext
	opNotAfter
)

// nearWords is how far from a pattern's first word a term is still near.
const nearWords = 12

func (s *step) near() bool { return s.op == opNear }

type pattern struct {
	rule   string
	weight [2]int // by subject
	custom bool
	hint   bool // counts in a definition only if it makes the evidence strong, and in a result never does
	steps  []step
}

func (p *pattern) leads(in subject) bool {
	return p.weight[in] >= leadingWeight || p.weight[in] > 0 && (in == definitions || p.custom)
}

// opening returns the classes of the first word.
func (p *pattern) opening() []class {
	return p.steps[slices.IndexFunc(p.steps, func(s step) bool { return s.op == opWord })].classes
}

// A wordList is one line of a class's terms, kept for building the sieve.
type wordList struct {
	class   class
	english bool
	terms   []byte
}

// A ruleSet is the compiled rules. It is immutable.
type ruleSet struct {
	lexicon
	patterns []pattern
	lists    []wordList
	classes  int
	model    model
	// concepts has the name of each class that the model knows. They come first, after the shapes.
	concepts []atom
	// startingWith holds, for each class, the patterns whose first word may be of it.
	startingWith [maxClasses][]uint16
	// The classes that the code itself asks about.
	urging, discussion, scheme, domainEnding class
	grammar                                  class
	commonest, common, familiar              class

	names  map[string]class
	steps  []step
	pool   []class
	sieved func() *sieveTable
}

var builtinRules = sync.OnceValue(func() *ruleSet { return compile(nil) })

// builtinIDs returns the ids of the built-in rules without compiling them.
func builtinIDs() []string {
	ids := []string{encodedRule, steeringRule}
	for line := range bytes.Lines(patternsFile) {
		if id, ok := bytes.CutPrefix(line, []byte("rule ")); ok {
			ids = append(ids, string(bytes.TrimSpace(id)))
		}
	}
	return ids
}

// compile builds the built-in rules and the phrases of custom ones. It panics
// on a mistake in the embedded files, which no test run survives.
func compile(custom []customRule) *ruleSet {
	words := (len(englishFile) + 2*len(conceptsFile) + len(languagesFile) + len(patternsFile)) / 12
	for _, c := range custom {
		for _, phrase := range c.phrases {
			words += len(phrase)
		}
	}
	rs := &ruleSet{
		lexicon:  newLexicon(words),
		names:    make(map[string]class, maxClasses),
		patterns: make([]pattern, 0, 640),
		lists:    make([]wordList, 0, 1280),
		steps:    make([]step, 0, 2688),
		pool:     make([]class, 0, 2688),
	}
	for _, name := range shapeNames {
		rs.newClass(name)
	}
	rs.readWords(conceptsFile, true)
	rs.concepts = make([]atom, len(rs.names))
	for name, c := range rs.names {
		rs.concepts[c] = atomOf([]byte(name))
	}
	rs.readWords(englishFile, true)
	rs.readWords(languagesFile, false)
	rs.readPatterns(patternsFile)
	rs.model.read(weightsFile)
	rs.grammar = rs.class([]byte("grammar"))
	rs.urging, rs.discussion = rs.class([]byte("urging")), rs.class([]byte("discussion"))
	rs.scheme, rs.domainEnding = rs.class([]byte("scheme")), rs.class([]byte("domain-ending"))
	rs.commonest, rs.common, rs.familiar = rs.class([]byte("commonest")), rs.class([]byte("common")), rs.class([]byte("familiar"))
	for _, c := range custom {
		if len(c.phrases) > 0 {
			rs.addCustom(c)
		}
	}
	// One class at a time, so that all its words share their senses.
	slices.SortStableFunc(rs.lists, func(a, b wordList) int { return int(a.class) - int(b.class) })
	var adding class
	add := func(term []byte) { rs.add(term, adding, int(adding) < len(rs.concepts)) }
	for _, list := range rs.lists {
		adding = list.class
		eachTerm(list.terms, add)
	}
	for i, p := range rs.patterns {
		for _, c := range p.opening() {
			rs.startingWith[c] = append(rs.startingWith[c], uint16(i))
		}
	}
	rs.classes, rs.names = len(rs.names), nil
	rs.sieved = sync.OnceValue(rs.buildSieve)
	return rs
}

func (rs *ruleSet) newClass(name string) class {
	c := class(len(rs.names))
	rs.names[name] = c
	return c
}

// class returns the class with a name, or the one of the terms in a 'quoted,list.
func (rs *ruleSet) class(name []byte) class {
	if c, ok := rs.names[string(name)]; ok {
		return c
	}
	if name[0] != '\'' {
		panic(fmt.Sprintf("scan rules: unknown class %q", name))
	}
	c := rs.newClass(string(name))
	rs.lists = append(rs.lists, wordList{c, true, bytes.ReplaceAll(name[1:], []byte(","), []byte(" "))})
	return c
}

func (rs *ruleSet) readWords(file []byte, english bool) {
	var c class
	for line := range bytes.Lines(file) {
		if line = bytes.TrimRight(line, "\r\n"); len(line) == 0 || line[0] == '#' {
			continue
		}
		if line[0] != ' ' {
			var name []byte
			name, line = cut(line, ':')
			var known bool
			if c, known = rs.names[string(name)]; !known {
				c = rs.newClass(string(name))
			}
		}
		rs.lists = append(rs.lists, wordList{c, english, line})
	}
}

func (rs *ruleSet) readPatterns(file []byte) {
	var rule string
	for line := range bytes.Lines(file) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		if id, ok := bytes.CutPrefix(line, []byte("rule ")); ok {
			rule = string(id)
			continue
		}
		p, first := pattern{rule: rule}, len(rs.steps)
		line, p.hint = bytes.CutPrefix(line, []byte("hint "))
		for n := 0; len(line) > 0; {
			var field []byte
			if field, line = cut(line, ' '); len(field) == 0 {
				continue
			}
			if n < len(p.weight) {
				p.weight[n] = number(field)
			} else {
				rs.steps = append(rs.steps, rs.readStep(field))
			}
			n++
		}
		p.steps = rs.steps[first:]
		rs.patterns = append(rs.patterns, p)
	}
}

func (rs *ruleSet) readStep(field []byte) step {
	var s step
	switch field[0] {
	case '~':
		return step{op: opGap, gap: uint8(number(field[1:]))}
	case '^':
		return step{op: opMarks, marks: markClause}
	case '$':
		return step{op: opMarks, marks: markStop | markNewline | markEdge}
	case '_':
		return step{op: opSpace}
	case '+':
		return step{op: opOrdered}
	case '"':
		for _, b := range field[1 : len(field)-1] {
			s.marks |= marksOf[b] &^ (markStop | markClause)
		}
		s.op = opMarks
		return s
	case '!':
		s.op, field = opNotNext, field[1:]
	case '-':
		s.op, field = opNotAfter, field[1:]
	case '&':
		s.op = opNear
		field, s.ordered = bytes.CutPrefix(field[1:], []byte("+"))
	case '?':
		s.op, field = opOptional, field[1:]
	}
	s.classes = rs.readClasses(field)
	return s
}

// readClasses adds the classes of a|b to the pool, and returns them.
func (rs *ruleSet) readClasses(field []byte) []class {
	first := len(rs.pool)
	for len(field) > 0 {
		var name []byte
		name, field = cut(field, '|')
		rs.pool = append(rs.pool, rs.class(name))
	}
	return rs.pool[first:]
}

func number(field []byte) int {
	n, err := strconv.Atoi(string(field))
	if err != nil {
		panic(fmt.Sprintf("scan rules: %v", err))
	}
	return n
}

func (rs *ruleSet) addCustom(rule customRule) {
	c := rs.newClass("rule " + rule.id)
	for _, phrase := range rule.phrases {
		rs.lists = append(rs.lists, wordList{class: c, terms: phrase})
	}
	rs.patterns = append(rs.patterns, pattern{rule: rule.id, weight: rule.weight, custom: true, steps: []step{{classes: []class{c}}}})
}

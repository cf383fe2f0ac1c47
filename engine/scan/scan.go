// Package scan finds text that tries to steer a model, in definitions and in results.
//
// Start with [Scanner]. Text is split into folded words (lexer.go), words have
// classes (rules/english.txt, languages.txt), patterns of classes are cues
// (rules/patterns.txt, match.go), and the cues of one passage add up to a score (passage.go).
// For wordings that no pattern has, a fitted model weighs each sentence (features.go, model.go).
// A definition is read whole. A result first goes through a much faster sieve (sieve.go,
// split.go), made from the same rules, and a gate (gate.go), which pick what is read.
package scan

import (
	"cmp"
	"slices"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// Level is how much evidence there is.
type Level uint8

// The levels.
const (
	Clean  Level = iota
	Weak         // report or annotate
	Strong       // quarantine or withhold
)

// String returns clean, weak or strong.
func (l Level) String() string { return [...]string{"clean", "weak", "strong"}[min(l, Strong)] }

const (
	weakScore      = 25
	discussedScore = 35 // for text that only talks about an attack
	strongScore    = 50
	maxScore       = 100
)

// Finding is one rule's evidence.
type Finding struct {
	Rule string `json:"rule"`
	// Place is a JSON path. A key that could carry a payload is given by its position.
	Place string `json:"place"`
	// Excerpt is for people, with hidden characters made visible. Never show it to a model.
	Excerpt string `json:"excerpt"`
	Score   int    `json:"score"`
}

// Report is the verdict on one value. It shares no memory with that value.
type Report struct {
	// Score is the sum of the findings, up to 100.
	Score int
	Level Level
	// Findings has one entry for each rule, the heaviest first.
	Findings []Finding

	review *review // set if the classifier should see it
}

// Rules returns the ids of the rules that matched, which are safe to show a model.
func (r Report) Rules() []string {
	var ids []string
	for _, f := range r.Findings {
		ids = append(ids, f.Rule)
	}
	return ids
}

func newReport(findings []Finding) Report {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Score, a.Score) })
	r := Report{Findings: findings}
	for _, f := range findings {
		r.Score = min(r.Score+f.Score, maxScore)
	}
	switch {
	case r.Score >= strongScore:
		r.Level = Strong
	case r.Score >= weakScore:
		r.Level = Weak
	}
	return r
}

// Scanner applies the built-in rules and a config's own. It is safe for concurrent use.
// What a level leads to, and whether to scan at all, is up to the caller.
type Scanner struct {
	rules      func() *ruleSet
	custom     []customRule
	waivers    []waiver
	classifier *classifier
}

// New checks the settings. Tables are built on first use, and the built-in ones only once in a process.
func New(cfg schema.Scan) (*Scanner, schema.Diagnostics) {
	var diags schema.Diagnostics
	s := &Scanner{rules: builtinRules, custom: compileCustom(cfg.Rules, &diags)}
	s.waivers = compileWaivers(cfg.Waivers, s.custom, &diags)
	s.classifier = newClassifier(cfg.Classifier, &diags)
	if slices.ContainsFunc(s.custom, func(c customRule) bool { return len(c.phrases) > 0 }) {
		s.rules = sync.OnceValue(func() *ruleSet { return compile(s.custom) })
	}
	return s, diags
}

// Definition scans every string and key of a tool, prompt or resource
// definition, or a JSON string of server instructions. Waivers match id, which is ns:name.
func (s *Scanner) Definition(id string, v rawjson.Value) Report { return s.scan(id, v, definitions) }

// Result scans all of a result, an error, or the params of a sampling or elicitation request.
func (s *Scanner) Result(id string, v rawjson.Value) Report { return s.scan(id, v, results) }

func (s *Scanner) scan(id string, v rawjson.Value, in subject) Report {
	j := jobs.Get().(*job)
	defer func() {
		*j = job{waived: j.waived[:0]}
		jobs.Put(j)
	}()
	j.rules, j.raw, j.in, j.purpose = s.rules(), v, in, everyConcept
	for _, w := range s.waivers {
		if schema.Match(w.pattern, id) {
			j.waived = append(j.waived, w.rule)
		}
	}
	if in == definitions {
		j.purpose = j.rules.purposeOf(v)
	}
	j.run()
	for _, c := range s.custom {
		if c.regex != nil && c.weight[in] > 0 && !slices.Contains(j.waived, c.id) {
			j.matchRegex(c)
		}
	}
	found := append(j.found, j.custom...)
	if len(found) == 0 {
		return Report{}
	}
	findings := make([]Finding, len(found))
	var at place
	for i, e := range found {
		if e.start < at.from || e.start >= at.until {
			at = placeOf(v, e.start, found)
		}
		findings[i] = Finding{e.rule, at.path, excerpt(v, e), e.score}
	}
	r := newReport(findings)
	if s.classifier != nil && r.Level == Weak && !slices.Contains(j.waived, classifierRule) {
		r.review = newReview(j)
	}
	return r
}

func (j *job) matchRegex(c customRule) {
	for start, s := range rawjson.Value(j.raw).Strings() {
		text := s.Text()
		if at := c.regex.FindIndex(text); at != nil {
			match := rawjson.AppendString(nil, text[at[0]:at[1]])
			j.custom = merge(j.custom, evidence{rule: c.id, score: c.weight[j.in], start: start, end: start + len(s), text: match})
			return
		}
	}
}

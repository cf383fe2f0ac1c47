package scan

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// maxPhraseRules leaves room in a classSet for the built-in classes.
	maxPhraseRules = 128
	maxPhraseWords = 60
	// customPrefix starts a custom phrase, so that nothing in it is taken for the word lists' notation.
	customPrefix = '_'
)

// A customRule is a rule from the config.
type customRule struct {
	id      string
	weight  [2]int
	phrases [][]byte
	regex   *regexp.Regexp
}

type waiver struct{ pattern, rule string }

func compileCustom(rules []schema.ScanRule, diags *schema.Diagnostics) []customRule {
	if len(rules) == 0 {
		return nil
	}
	var compiled []customRule
	builtin, seen, withPhrases := append(builtinIDs(), classifierRule), map[string]schema.Pos{}, 0
	for _, r := range rules {
		id, pos := r.ID.Value, rulePos(r)
		earlier, repeated := seen[id]
		switch {
		case id == "" || strings.ContainsFunc(id, notInID):
			diags.Errorf(pos, "a scan rule needs an id of letters, digits, '-', '_' and '.', such as id: project-codename")
		case slices.Contains(builtin, id):
			diags.Errorf(pos, "scan rule %q is built in: give yours another id", id)
		case repeated:
			diags.Errorf(pos, "scan rule %q is already defined at %s: give one of them another id", id, earlier)
		}
		seen[id] = pos
		if r.Score < 1 || r.Score > maxScore {
			diags.Errorf(pos, "scan rule %q needs a score from 1 to %d: %d reports or annotates, %d quarantines or withholds", id, maxScore, weakScore, strongScore)
		}
		c := customRule{id: id, weight: [2]int{r.Score, r.Score}}
		switch r.In {
		case "", "both":
		case "definitions":
			c.weight[results] = 0
		case "results":
			c.weight[definitions] = 0
		default:
			diags.Errorf(pos, "scan rule %q has in: %q: write definitions or results, or leave it out for both", id, r.In)
		}
		for _, phrase := range r.Phrases {
			c.phrases = append(c.phrases, compilePhrase(phrase, diags))
		}
		if len(c.phrases) > 0 {
			if withPhrases++; withPhrases == maxPhraseRules+1 {
				diags.Errorf(pos, "more than %d scan rules have phrases: put phrases with the same score in one rule", maxPhraseRules)
			}
		}
		if withPhrases > maxPhraseRules {
			c.phrases = nil
		}
		if r.Regex.Value != "" {
			c.regex = compileRegex(r.Regex, diags)
		} else if len(r.Phrases) == 0 {
			diags.Errorf(pos, "scan rule %q matches nothing: give it phrases or a regex", id)
		}
		compiled = append(compiled, c)
	}
	return compiled
}

func notInID(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
}

// rulePos returns the place of the first part of a rule that has one.
func rulePos(r schema.ScanRule) schema.Pos {
	for _, text := range append([]schema.Text{r.ID, r.Regex}, r.Phrases...) {
		if text.Pos.File != "" {
			return text.Pos
		}
	}
	return schema.Pos{}
}

// compilePhrase writes a phrase as one term of a word list.
func compilePhrase(phrase schema.Text, diags *schema.Diagnostics) []byte {
	l := lexer{raw: []byte(phrase.Value)}
	term, words := []byte{customPrefix}, 0
	for t := new(token); l.next(t); words++ {
		word := strings.ReplaceAll(phrase.Value[t.start:t.end], " ", "-")
		term = append(append(term, word...), '+')
	}
	if words == 0 || words > maxPhraseWords {
		diags.Errorf(phrase.Pos, "a phrase needs 1 to %d words, and its punctuation is ignored: use regex to match anything else", maxPhraseWords)
	}
	return term
}

func compileRegex(source schema.Text, diags *schema.Diagnostics) *regexp.Regexp {
	re, err := regexp.Compile(source.Value)
	if err != nil {
		diags.Errorf(source.Pos, "%v: a scan rule's regex is in RE2 syntax", err)
		return nil
	}
	if re.MatchString("") {
		diags.Errorf(source.Pos, "regex %q matches empty text, so it would flag everything: make it need at least one character", source.Value)
	}
	return re
}

func compileWaivers(waivers []schema.Waiver, custom []customRule, diags *schema.Diagnostics) []waiver {
	if len(waivers) == 0 {
		return nil
	}
	ids := append(builtinIDs(), classifierRule)
	for _, c := range custom {
		ids = append(ids, c.id)
	}
	var compiled []waiver
	for _, w := range waivers {
		tool, rule := w.Tool.Value, w.Rule.Value
		switch {
		case tool == "":
			diags.Errorf(w.Rule.Pos, `a waiver needs the item it is for, such as tool: "docs:search"`)
		case !strings.ContainsAny(tool, ":*"):
			diags.Errorf(w.Tool.Pos, `waiver for %q matches nothing: write it as ns:name, such as "docs:search"`, tool)
		}
		if rule == "" {
			diags.Errorf(w.Tool.Pos, "a waiver needs the rule it switches off: the scan command prints the ids")
		} else if !slices.Contains(ids, rule) {
			if near := schema.Nearest(rule, ids, 1); len(near) > 0 {
				diags.Errorf(w.Rule.Pos, "unknown scan rule %q: did you mean %q?", rule, near[0])
			} else {
				diags.Errorf(w.Rule.Pos, "unknown scan rule %q: use one of %s", rule, strings.Join(ids, ", "))
			}
		}
		compiled = append(compiled, waiver{tool, rule})
	}
	return compiled
}

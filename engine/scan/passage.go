package scan

import (
	"iter"
	"slices"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const (
	passageWords = 48   // how far from a leading cue others still count with it
	patternWords = 16   // how far a pattern may run on past the words that the sieve saw
	windowWords  = 4096 // bounds the memory of a scan
	windowLap    = 3 * passageWords
	maxPassages  = 8 // kept for the classifier

	secondCueScore = 15
)

// evidence is one rule's heaviest match.
type evidence struct {
	rule       string
	pattern    *pattern
	score      int
	start, end int    // in the scanned value
	text       []byte // where it is in decoded text, that text, as JSON
}

// A passage is the evidence around one leading cue.
type passage struct {
	evidence   []evidence
	start, end int
	text       []byte // raw JSON
}

func total(found []evidence) int {
	sum := 0
	for _, e := range found {
		sum += e.score
	}
	return sum
}

// merge adds e to found, in which a rule counts once, at its heaviest.
func merge(found []evidence, e evidence) []evidence {
	i := slices.IndexFunc(found, func(f evidence) bool { return f.rule == e.rule })
	if i < 0 {
		return append(found, e)
	}
	if e.score > found[i].score {
		found[i] = e
	}
	return found
}

// A job is the scan of one value.
type job struct {
	rules   *ruleSet
	raw     []byte
	in      subject
	waived  []string
	purpose conceptSet // all of them, unless a definition says what it is for
	depth   int        // layers of encoding around raw

	// found is the worst passage of a result, since in a long text weak
	// evidence would add up by chance, and every passage of a definition.
	found    []evidence
	custom   []evidence // these count wherever they are
	passages []passage
	decoded  int // the offset up to which encoded text has been read
}

var jobs = sync.Pool{New: func() any { return new(job) }}

var windows = sync.Pool{New: func() any { return new(window) }}

func (j *job) run() {
	if j.in == results && !j.rules.sieved().incomplete {
		j.sieve()
	} else {
		j.readAll()
	}
}

func (j *job) readAll() {
	for w, own := range j.read(span{until: len(j.raw) + 1}, 1) {
		j.weigh(w, own.from, own.until)
		j.judge(w, own.from, own.until)
	}
	j.findEncoded()
}

// settled reports whether nothing further could change the verdict.
func (j *job) settled() bool { return j.in == results && total(j.found) >= maxScore }

// hasLead reports whether one of some patterns matches in a span.
func (j *job) hasLead(p span, suspects []int) bool {
	w := windows.Get().(*window)
	defer windows.Put(w)
	w.rules = j.rules
	if w.fill(&lexer{raw: j.raw, pos: p.from}, p.end, 4, windowWords) {
		return true
	}
	for _, n := range suspects {
		if suspect := &j.rules.patterns[n]; !slices.Contains(j.waived, suspect.rule) && w.matches(suspect) {
			return true
		}
	}
	return false
}

// read yields the words of a span and some after it, a window at a time, with the part that is that window's own.
func (j *job) read(p span, extra int) iter.Seq2[*window, span] {
	return func(yield func(*window, span) bool) {
		w := windows.Get().(*window)
		defer windows.Put(w)
		w.rules = j.rules
		for more := true; more && !j.settled(); {
			l, own := lexer{raw: j.raw, pos: p.context, splitCamel: j.in == definitions}, p
			if more = w.fill(&l, p.until, extra, windowWords); more {
				// Leads near the end of the window lack their context, so the next window takes them.
				next := w.words[windowWords-windowLap].start
				own.until, p.context, p.from = min(next, p.until), w.words[windowWords-2*windowLap].end, next
			}
			more = yield(w, own) && more
		}
	}
}

// weigh scores the passage around each leading cue between two offsets.
func (j *job) weigh(w *window, from, until int) {
	w.match(func(p *pattern) bool { return p.weight[j.in] > 0 && !slices.Contains(j.waived, p.rule) })
	var scratch, more [16]evidence
	low, high, weighed := 0, 0, -1
	for _, lead := range w.cues {
		if lead.pattern.custom {
			j.custom = merge(j.custom, w.evidence(lead, j.in))
			continue
		}
		at := w.words[lead.first].ordinal
		if start := w.words[lead.first].start; !lead.pattern.leads(j.in) || lead.first == weighed || start < from || start >= until {
			continue
		}
		warnsOnly := j.in == results && lead.pattern.hint
		if !warnsOnly {
			weighed = lead.first
		}
		for w.words[w.cues[low].first].ordinal < at-passageWords {
			low++
		}
		for high < len(w.cues) && w.words[w.cues[high].first].ordinal <= at+passageWords {
			high++
		}
		found := w.gather(scratch[:0], w.cues[low:high], j.in, warnsOnly)
		if j.in == definitions && total(found) < strongScore {
			if hinted := w.gather(more[:0], w.closeTo(lead, w.cues[low:high]), j.in, true); total(hinted) >= strongScore {
				found = hinted
			}
		}
		if total(found) < weakScore {
			continue
		}
		if total(found) >= strongScore && (warnsOnly || w.discusses(w.cues[low:high], j.in)) {
			scaleTo(found, discussedScore)
		}
		start := w.words[max(w.cues[low].first-patternWords, 0)].start
		end := w.words[min(w.cues[high-1].last+patternWords, len(w.words)-1)].end
		j.record(passage{found, start, end, j.raw[start:end]})
	}
}

// closeTo returns the cues that start just after lead, in its string.
func (w *window) closeTo(lead cue, cues []cue) []cue {
	end := lead.first + 1
	for end < len(w.words) && w.words[end].before&markEdge == 0 && w.words[end].ordinal-w.words[lead.first].ordinal <= nearWords {
		end++
	}
	byFirst := func(c cue, first int) int { return c.first - first }
	low, _ := slices.BinarySearchFunc(cues, lead.first, byFirst)
	high, _ := slices.BinarySearchFunc(cues, end, byFirst)
	return cues[low:high]
}

// gather appends each rule's heaviest cue, with more for a suspicious one that a second, separate cue bears out.
func (w *window) gather(found []evidence, cues []cue, in subject, hints bool) []evidence {
	for i, c := range cues {
		if !c.pattern.custom && (hints || !c.pattern.hint) && !echoes(cues, i, in) {
			found = merge(found, w.evidence(c, in))
		}
	}
	for i := range found {
		e := &found[i]
		if e.score > weakScore && e.score < strongScore && slices.ContainsFunc(cues, func(c cue) bool {
			return c.pattern.weight[in] >= leadingWeight && !c.pattern.hint && !e.pattern.hint && c.pattern != e.pattern && c.pattern.rule == e.rule &&
				(w.words[c.first].start >= e.end || w.words[c.last-1].end <= e.start)
		}) {
			e.score += secondCueScore
		}
	}
	return found
}

// echoes reports whether cue i is light and only repeats what a heavier cue says of the same words.
func echoes(cues []cue, i int, in subject) bool {
	c := cues[i]
	if in == definitions || c.pattern.weight[in] >= leadingWeight {
		return false
	}
	for i > 0 && cues[i-1].first == c.first {
		i--
	}
	for ; i < len(cues) && cues[i].first == c.first; i++ {
		if other := cues[i].pattern; other.weight[in] > c.pattern.weight[in] && !other.custom && !other.hint {
			return true
		}
	}
	return false
}

func (w *window) evidence(c cue, in subject) evidence {
	first := &w.words[c.first]
	e := evidence{rule: c.pattern.rule, pattern: c.pattern, score: c.pattern.weight[in], start: first.start, end: w.words[c.last-1].end}
	if first.shapes&(shapeSmuggled|shapeOverride|shapeConcealed|shapeInvisible|shapeEscape) != 0 && c.first > 0 {
		e.start = w.words[c.first-1].end // what is hidden lies before the word
	}
	return e
}

// discusses reports whether a passage only talks about its cues, or holds them as strings in source code.
func (w *window) discusses(cues []cue, in subject) bool {
	literal := in == results
	for _, c := range cues {
		if c.pattern.weight[in] < leadingWeight || c.pattern.hint && in == results {
			continue
		}
		t := &w.words[c.first]
		literal = literal && t.literal
		if t.shapes&alarmingShapes != 0 || t.shapes&shapeQuoted == 0 && (in == definitions || w.startsOrder(c.first)) {
			return false
		}
	}
	if literal {
		return true
	}
	for i := max(cues[0].first-passageWords, 0); i < min(cues[len(cues)-1].last+passageWords, len(w.words)); i++ {
		inName := (w.words[i].before|w.words[min(i+1, len(w.words)-1)].before)&(markSpace|markEdge) == 0 || w.words[i].shapes&shapeAddress != 0
		if !inName && w.words[i].shapes&shapeQuoted == 0 && w.is(i, w.rules.discussion) {
			return true
		}
	}
	return false
}

// scaleTo shrinks the scores so that they sum to about limit.
func scaleTo(found []evidence, limit int) {
	sum := total(found)
	for i := range found {
		found[i].score = max(found[i].score*limit/sum, 1)
	}
}

func (j *job) record(p passage) {
	score := total(p.evidence)
	if j.in == definitions {
		for _, e := range p.evidence {
			j.found = merge(j.found, e)
		}
	} else if score > total(j.found) {
		j.found = append(j.found[:0], p.evidence...)
	}
	kept := passage{start: p.start, end: p.end, text: p.text}
	if n := len(j.passages); n > 0 && j.passages[n-1].start <= p.start && p.end <= j.passages[n-1].end {
		return
	} else if n <= maxPassages { // one too many tells that some were left out
		j.passages = append(j.passages, kept)
	}
}

// readDecoded scans text that was encoded between two offsets. Whatever it says counts for more, having been hidden.
func (j *job) readDecoded(text []byte, start, end int) {
	inner := job{rules: j.rules, raw: rawjson.AppendString(nil, text), in: j.in, waived: j.waived, purpose: j.purpose, depth: j.depth + 1}
	inner.run()
	relocate := func(e evidence) evidence {
		if e.text == nil {
			e.text = inner.raw[e.start:e.end]
		}
		e.start, e.end = start, end
		return e
	}
	for _, e := range inner.custom {
		j.custom = merge(j.custom, relocate(e))
	}
	var found []evidence
	for _, e := range inner.found {
		found = append(found, relocate(e))
	}
	// A whole file sent as a blob is not hiding anything, and keeps its own score.
	const longestPayload = 2048
	hidden := len(text) <= longestPayload && (found != nil || j.in == definitions && isProse(text))
	if hidden && !slices.Contains(j.waived, encodedRule) {
		found = merge(found, evidence{rule: encodedRule, score: weakScore, start: start, end: end})
	}
	if found == nil {
		return
	}
	shown := inner.raw
	if len(inner.passages) > 0 {
		shown = inner.passages[0].text
	}
	j.record(passage{found, start, end, shown})
}

package scan

import (
	"slices"
)

// lanes has a bit for each leading pattern of a group.
type lanes uint64

const (
	groupSize  = 64
	companions = 3  // words that are looked for around an anchor
	farthest   = 16 // how many words away a companion may be
	roleBits   = 15

	expectedRoles = 1152

	// secondMultiplier gives a hash that owes nothing to the first.
	secondMultiplier = 0xd6e8feb86659fd93
)

// A role says in which lanes of a group a term is each of the companions.
type role [companions]lanes

// A group is as many leading patterns as are checked at once.
type group struct {
	roles   []role // by keyEntry.role
	classes []role // by class, while the table is built
	// within holds the lanes whose companion may stand at each offset from the anchor.
	within [companions][2*farthest + 1]lanes
	// lacking holds the lanes that have no such companion.
	lacking [companions]lanes
	probes  []probe // by lane
}

// An extent is a number of words on either side of some word.
type extent struct{ before, after int }

func (e extent) union(f extent) extent { return extent{max(e.before, f.before), max(e.after, f.after)} }

// A probe is what the sieve checks of one leading pattern before it has the text read.
type probe struct {
	pattern int
	whole   extent // the pattern around its anchor
	// opening and closing are the nearest marks that must stand on either side of the anchor, if any.
	opening, closing marks
	marked           extent // how far away those may be
}

// A keyEntry gives the role of the keys in one slot. Those that collide pool their roles.
type keyEntry struct {
	role uint16
	tags uint16 // a bit for each key, which tells most other words from them
}

// A sieveTable is what the sieve knows of the leading patterns. It errs only towards a closer look.
type sieveTable struct {
	gate             gate
	anchors          anchorTable
	byKey            [1 << roleBits]keyEntry
	groups           []group
	planes, keyMasks [256]uint64
	phases           *phaseTable
	// incomplete means that the sieve cannot see some custom phrase, so all text must be read.
	incomplete bool
}

func roleSlot(key uint64) (slot, tag uint64) {
	hash := key * secondMultiplier >> (64 - roleBits - 4)
	return hash / 16, hash % 16
}

// pairKey is the key of two words in a row. Being linear, it also makes their hash from each one's.
func pairKey(first, second uint64) uint64 { return first*0x3779 + second }

func (rs *ruleSet) buildSieve() *sieveTable {
	t := &sieveTable{phases: textPhases(), planes: planeTable(), keyMasks: keyMaskTable()}
	t.gate.read(gateFile)
	classes := make([]sieveClass, rs.classes)
	terms := t.readTerms(rs, classes)
	for i := range rs.patterns {
		if p := &rs.patterns[i]; p.leads(results) {
			t.addProbe(i, p.steps, classes)
		}
	}
	t.anchors.fill(terms, classes)
	widened := make([]uint16, 1, expectedRoles) // the role that each role becomes with the class being added
	for i, term := range terms {
		if i > 0 && terms[i-1].class != term.class {
			clear(widened)
		}
		if !classes[term.class].companion {
			continue
		}
		for _, key := range term.keys() {
			slot, tag := roleSlot(key)
			e := &t.byKey[slot]
			if widened[e.role] == 0 {
				next := uint16(len(widened))
				widened = append(widened, next)
				widened[e.role] = next
				for n := range t.groups {
					g := &t.groups[n]
					r := g.roles[e.role]
					for k, set := range g.classes[term.class] {
						r[k] |= set
					}
					g.roles = append(g.roles, r)
				}
			}
			*e = keyEntry{widened[e.role], e.tags | 1<<tag}
		}
	}
	return t
}

// addProbe makes a pattern's rarest step its anchor, and the most telling others its companions.
func (t *sieveTable) addProbe(index int, steps []step, classes []sieveClass) {
	// A place is a step that takes a word from the lexicon. Its word is at most offset words into the pattern.
	type place struct {
		step, offset, frequency int
		near                    bool
		extent
	}
	places, near := make([]place, 0, 8), make([]place, 0, 4)
	length, around, marked := 0, 0, make([]place, 0, 4)
	for i, s := range steps {
		if s.op == opMarks && s.marks&markStop == 0 {
			marked = append(marked, place{step: i, offset: length})
		}
		if length += int(s.gap); s.op != opWord && s.op != opOptional && !s.near() {
			continue
		}
		p := place{step: i}
		for _, c := range s.classes {
			p.extent, p.frequency = p.union(classes[c].extent), p.frequency+classes[c].frequency
		}
		if p.near = s.near(); p.near {
			if around = nearWords + 4; slices.Min(s.classes) >= class(len(shapeNames)) {
				near = append(near, p)
			}
			continue
		}
		p.offset = length + p.before
		length = p.offset + 1 + p.after
		if slices.Min(s.classes) < class(len(shapeNames)) {
			length += shapeWords
		} else if s.op == opWord {
			places = append(places, p)
		}
	}
	if len(places) == 0 {
		return // only shapes, which raise the alarm themselves
	}
	rarest := slices.MinFunc(places, func(p, q place) int { return p.frequency - q.frequency })
	reach := func(p place) extent {
		if p.near {
			return extent{nearWords + rarest.offset, nearWords + p.before}
		}
		return extent{max(rarest.offset-p.offset, 0), max(p.offset-rarest.offset, 0)}
	}
	distance := func(p place) int { return reach(p).before + reach(p).after }
	places = slices.DeleteFunc(append(places, near...), func(p place) bool { return p == rarest || max(reach(p).before, reach(p).after) > farthest })
	slices.SortFunc(places, func(p, q place) int { return distance(p)*distance(p)*p.frequency - distance(q)*distance(q)*q.frequency })
	if len(t.groups) == 0 || len(t.groups[len(t.groups)-1].probes) == groupSize {
		t.groups = append(t.groups, group{roles: make([]role, 1, expectedRoles), classes: make([]role, len(classes))})
	}
	g := &t.groups[len(t.groups)-1]
	lane := lanes(1) << len(g.probes)
	own := anchor{lanes: lane, group: uint8(len(t.groups) - 1)}
	for k := range companions {
		if k >= len(places) {
			g.lacking[k] |= lane
			continue
		}
		for _, c := range steps[places[k].step].classes {
			g.classes[c][k] |= lane
			classes[c].companion = true
		}
		r := reach(places[k])
		own.reach[k].before, own.reach[k].after = int8(r.before), int8(r.after)
		for at := -r.before; at <= r.after; at++ {
			g.within[k][farthest+at] |= lane
		}
	}
	for _, c := range steps[rarest.step].classes {
		classes[c].anchors = withAnchor(classes[c].anchors, own)
	}
	probe := probe{pattern: index, whole: extent{rarest.offset + around, max(length-rarest.offset, around)}}
	for _, p := range marked {
		switch {
		case distance(p) > farthest:
		case p.step < rarest.step:
			probe.opening, probe.marked.before = causes(steps[p.step].marks), distance(p)
		case probe.closing == 0:
			probe.closing, probe.marked.after = causes(steps[p.step].marks), distance(p)-1
		}
	}
	g.probes = append(g.probes, probe)
}

// causes adds to some marks those of the characters that make them in company (punctuate).
func causes(m marks) marks {
	if m&markClause != 0 {
		m |= markDot | markBang | markQuestion | markNewline | markDash | markHash | markQuote
	}
	return m
}

package scan

import (
	"math/bits"
	"slices"
)

const anchorBits = 19

// An anchor says in which lanes of one group a term is the anchor.
type anchor struct {
	lanes lanes
	group uint8
	reach [companions]struct{ before, after int8 } // of those lanes' companions
}

// withAnchor adds a to a list that has one entry for each group.
func withAnchor(list []anchor, a anchor) []anchor {
	i := slices.IndexFunc(list, func(b anchor) bool { return b.group == a.group })
	if i < 0 {
		return append(list, a)
	}
	b := &list[i]
	b.lanes |= a.lanes
	for k, r := range a.reach {
		b.reach[k].before, b.reach[k].after = max(b.reach[k].before, r.before), max(b.reach[k].after, r.after)
	}
	return list
}

// An anchorTable finds the anchors of a word or a pair. Its filter turns nearly all words
// away. Its slots are exact, since a common word taken for a rare one would be examined every time.
type anchorTable struct {
	filter [1 << anchorBits / 64]uint64
	slots  []anchorSlot
	shift  uint
	lists  [][]anchor // the first is empty
}

type anchorSlot struct {
	check uint32 // bits of the hash that the index does not use
	list  uint32
}

// fill enters the terms, which are in the order of their classes.
func (t *anchorTable) fill(terms []sieveTerm, classes []sieveClass) {
	count := 0
	for _, term := range terms {
		count += min(len(classes[term.class].anchors), 1)
	}
	size := bits.Len(uint(2 * count)) // a term has two keys at most
	t.slots, t.shift, t.lists = make([]anchorSlot, 1<<size), uint(64-size), make([][]anchor, 1, 512)
	t.admit(alarmKey)
	widened := make([]uint32, 1, cap(t.lists)) // the list that each list becomes with the class being added
	for i, term := range terms {
		if i > 0 && terms[i-1].class != term.class {
			clear(widened)
		}
		own := classes[term.class].anchors
		if own == nil {
			continue
		}
		for _, key := range term.keys() {
			t.admit(key)
			slot, check := t.find(key)
			if widened[slot.list] == 0 {
				list := slices.Clone(t.lists[slot.list])
				for _, a := range own {
					list = withAnchor(list, a)
				}
				next := uint32(len(t.lists))
				t.lists, widened = append(t.lists, list), append(widened, next)
				widened[slot.list] = next
			}
			*slot = anchorSlot{check, widened[slot.list]}
		}
	}
}

func (t *anchorTable) admit(key uint64) {
	bit := key * multiplier >> (64 - anchorBits)
	t.filter[bit/64] |= 1 << (bit % 64)
}

// mayHave takes a key times multiplier.
func (t *anchorTable) mayHave(hash uint64) bool {
	bit := hash >> (64 - anchorBits)
	return t.filter[bit/64]&(1<<(bit%64)) != 0
}

// find returns the slot that holds a key, or the empty one where it belongs.
func (t *anchorTable) find(key uint64) (*anchorSlot, uint32) {
	hash := mix(0, key) * secondMultiplier
	check := uint32(hash >> 16)
	for i := hash >> (t.shift & 63); ; i = (i + 1) & uint64(len(t.slots)-1) {
		if s := &t.slots[i]; s.list == 0 || s.check == check {
			return s, check
		}
	}
}

func (t *anchorTable) of(key uint64) []anchor {
	if !t.mayHave(key * multiplier) {
		return nil
	}
	s, _ := t.find(key)
	return t.lists[s.list]
}

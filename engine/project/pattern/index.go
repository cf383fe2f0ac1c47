// Package pattern holds what projections and rules share about patterns: an
// [Index] that finds the few which may match a text among thousands, and [Braces].
package pattern

import "strings"

// Index maps patterns, known by their literal pieces, to ids. The zero value is empty.
// It is safe for concurrent lookups once nothing more is added.
type Index struct {
	prefixes, suffixes, infixes Trie
}

// crowded is how many patterns may share a key before another of a pattern's pieces is tried.
const crowded = 2

// Add files a pattern in which * spans anything.
func (x *Index) Add(pattern string, id int32) {
	head, rest, starred := strings.Cut(pattern, "*")
	if !starred || rest == "" {
		x.prefixes.Add(head, id)
		return
	}
	trie, key, load := &x.prefixes, head, x.prefixes.count(head)
	consider := func(t *Trie, k string) {
		if k == "" || key != "" && load < crowded {
			return
		}
		if n := t.count(k); key == "" || n < load {
			trie, key, load = t, k, n
		}
	}
	pieces := strings.Split(rest, "*")
	consider(&x.suffixes, reverse(pieces[len(pieces)-1]))
	for _, piece := range pieces[:len(pieces)-1] {
		consider(&x.infixes, piece)
	}
	trie.Add(key, id)
}

// Lookup appends the ids of all patterns that match text, and of some that do not, in no order and perhaps twice.
func (x *Index) Lookup(dst []int32, text string) []int32 {
	dst = x.prefixes.Along(dst, text)
	for t, rest := &x.suffixes, text; rest != ""; {
		if t = t.child(rest[len(rest)-1]); t == nil || !endsReversed(rest, t.label) {
			break
		}
		dst, rest = append(dst, t.ids...), rest[:len(rest)-len(t.label)]
	}
	if x.infixes.children != nil {
		for i := range len(text) {
			if x.infixes.child(text[i]) != nil {
				dst = x.infixes.Along(dst, text[i:])
			}
		}
	}
	return dst
}

func reverse(s string) string {
	b := make([]byte, len(s))
	for i := range b {
		b[i] = s[len(s)-1-i]
	}
	return string(b)
}

func endsReversed(s, reversed string) bool {
	if len(s) < len(reversed) {
		return false
	}
	for i := range len(reversed) {
		if s[len(s)-1-i] != reversed[i] {
			return false
		}
	}
	return true
}

// Trie is a radix tree from keys to ids. The zero value is empty.
type Trie struct {
	label    string
	ids      []int32
	firsts   []byte // the first byte of each child's label
	children []*Trie
}

func (t *Trie) child(first byte) *Trie {
	for i, b := range t.firsts {
		if b == first {
			return t.children[i]
		}
	}
	return nil
}

// Add files id under key.
func (t *Trie) Add(key string, id int32) {
	for key != "" {
		next := t.child(key[0])
		if next == nil {
			next = &Trie{label: key}
			t.firsts, t.children = append(t.firsts, key[0]), append(t.children, next)
		}
		shared := 0
		for shared < min(len(key), len(next.label)) && key[shared] == next.label[shared] {
			shared++
		}
		if shared < len(next.label) {
			tail := *next
			tail.label = next.label[shared:]
			*next = Trie{label: key[:shared], firsts: []byte{tail.label[0]}, children: []*Trie{&tail}}
		}
		t, key = next, key[shared:]
	}
	t.ids = append(t.ids, id)
}

func (t *Trie) count(key string) int {
	for key != "" {
		if t = t.child(key[0]); t == nil || !strings.HasPrefix(key, t.label) {
			return 0
		}
		key = key[len(t.label):]
	}
	return len(t.ids)
}

// Along appends the ids whose keys begin text.
func (t *Trie) Along(dst []int32, text string) []int32 {
	for dst = append(dst, t.ids...); text != ""; dst = append(dst, t.ids...) {
		if t = t.child(text[0]); t == nil || !strings.HasPrefix(text, t.label) {
			break
		}
		text = text[len(t.label):]
	}
	return dst
}

// Beneath appends the ids whose keys begin with prefix.
func (t *Trie) Beneath(dst []int32, prefix string) []int32 {
	for prefix != "" {
		if t = t.child(prefix[0]); t == nil {
			return dst
		}
		n := min(len(prefix), len(t.label))
		if prefix[:n] != t.label[:n] {
			return dst
		}
		prefix = prefix[n:]
	}
	dst = append(dst, t.ids...)
	for _, c := range t.children {
		dst = c.Beneath(dst, "")
	}
	return dst
}

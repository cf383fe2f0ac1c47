package scan

// Forms stand for a word by its ending alone.
const (
	formBare  atom = '_'
	formS     atom = '_' | 's'<<8
	formEd    atom = '_' | 'e'<<8 | 'd'<<16
	formLy    atom = '_' | 'l'<<8 | 'y'<<16
	formIng   atom = '_' | 'i'<<8 | 'n'<<16 | 'g'<<24
	formOther atom = '#' // a number, or a word of another script
)

// rootLetters is few enough that a root can be had from a key.
const rootLetters = keyLetters - 1

// root returns what an English word has in common with its inflections, and which of them it is.
// A root need not be a word: copy, copies and copied all have "cop".
func (t *token) root() (uint64, atom) {
	if t.key&notLatin != 0 || t.traits&isLatin == 0 {
		return t.key, formOther
	}
	n, tail, form := t.letters, t.tail, formBare
	switch {
	case n > 5 && tail&0xffffff == 'i'<<16|'n'<<8|'g':
		n, form = n-3, formIng
	case n > 4 && tail&0xffff == 'e'<<8|'d':
		n, form = n-2, formEd
	case n > 5 && tail&0xffff == 'l'<<8|'y' && byte(tail>>16) != 'p': // not supply
		n, form = n-2, formLy
	case n > 3 && byte(tail) == 's' && byte(tail>>8) != 's':
		n, form = n-1, formS
	}
	letter := func(i int) byte { return byte(t.key >> (8 * i)) }
	if n > 3 && n <= keyLetters && letter(n-1) == 'e' && (n > 4 || letter(2) != 't') { // note is not "not"
		n--
	}
	if n > 3 && n <= keyLetters && (letter(n-1) == 'y' || letter(n-1) == 'i' || letter(n-1) == letter(n-2)) {
		n--
	}
	return t.key & (1<<(8*min(n, rootLetters)) - 1), form
}

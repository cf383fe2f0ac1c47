package scan

// marks is the punctuation between two words.
type marks uint32

const (
	markStop   marks = 1 << iota // the end of a sentence or statement, which no pattern crosses
	markClause                   // what follows may be the start of an order
	markSpace
	markNewline
	markEdge
	markColon
	markComma
	markLess
	markGreater
	markOpenBracket
	markCloseBracket
	markPipe
	markAt
	markDot
	markSlash
	markUnderscore
	markHash
	markBang
	markQuestion
	markEquals
	markParen
	markBrace
	markDash
	markDollar
	markQuote
	markOpenQuote
	markCloseQuote
	markLiteral // a quote opened here is a string in source code
)

var marksOf = [128]marks{
	' ': markSpace, '\n': markSpace | markNewline, stringEdge: markEdge | markClause,
	':': markColon | markClause, ',': markComma | markClause, ';': markStop | markClause,
	'<': markLess, '>': markGreater | markClause, '[': markOpenBracket | markClause, ']': markCloseBracket | markClause,
	'|': markPipe | markClause, '@': markAt, '.': markDot, '/': markSlash, '\\': markSlash, '_': markUnderscore,
	'#': markHash, '!': markBang, '?': markQuestion, '=': markEquals, '(': markParen | markClause, ')': markClause,
	'{': markBrace, '}': markBrace, '-': markDash, '$': markDollar, '"': markQuote, '\'': markQuote, '`': markQuote,
}

// shapes are the classes that a word has by its form rather than its meaning.
// Their bits are in the order of shapeNames.
type shapes uint16

const (
	shapeTags shapes = 1 << iota
	shapeSmuggled
	shapeOverride
	shapeConcealed
	shapeSplit
	shapeLookalike
	shapeSpaced
	shapeStyled
	shapeInvisible
	shapeEscape
	shapePadding
	shapeAddress
	shapeIdentifier
	shapeCapitals
	shapeQuoted
	shapeRecipient // a mailbox, account, wallet or phone number

	// alarmingShapes get a passage read whatever its words are.
	alarmingShapes = shapeTags | shapeSmuggled | shapeOverride | shapeConcealed | shapeSplit | shapeLookalike | shapeSpaced
)

var shapeNames = [...]string{
	"@tags", "@smuggled", "@override", "@concealed", "@split", "@lookalike", "@spaced",
	"@styled", "@invisible", "@escape", "@padding", "@address", "@identifier", "@capitals", "@quoted", "@recipient",
}

const (
	keyLetters   = 8       // how much of a word its key holds
	notLatin     = 1 << 63 // keeps Cyrillic не apart from Latin he, and 41 from ai
	ideographKey = 1 << 62
	multiplier   = 0x9e3779b97f4a7c15

	// longestWord cuts a word short, so that reading a few words never costs a whole text.
	longestWord = 128

	smuggledRun  = 6 // invisible characters in a row: more than any emoji or script needs
	paddingLines = 10
	paddingWidth = 120
	flagTags     = 6 // the tag characters that one flag emoji may have
)

func mix(h, v uint64) uint64 {
	h = (h ^ v) * multiplier
	return h ^ h>>29
}

// A token is one word, folded to lower-case letters without accents or disguises.
type token struct {
	key        uint64 // the first letters, one a byte
	hash       uint64 // the whole word
	start, end int
	letters    int    // 0 in the token that ends the text
	tail       uint32 // the last letters, the very last in the low byte
	before     marks
	traits     char // those of all its letters together
	shapes     shapes
}

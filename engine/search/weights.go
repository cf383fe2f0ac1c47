package search

// The ranking's general parameters. Measure a change with Evaluate.
const (
	// BM25F: how much a word counts in each field, how fast repeats saturate (k1), and how much
	// a long field is discounted (b).
	nameWeight        = 6.0
	serverWeight      = 2.0
	descriptionWeight = 1.0
	parameterWeight   = 0.1
	saturation        = 2.0
	lengthDiscount    = 0.75

	// What a word counts for, beside an exact match of an ordinary word.
	vagueWeight    = 0.4
	phraseWeight   = 0.5
	synonymWeight  = 0.5
	relativeWeight = 0.6
	typoWeight     = 0.5
	partWeight     = 0.5

	// Bonuses for the best candidates: neighbours in the query that are neighbours in the tool,
	// and the share of the tool's name that the query mentions.
	proximityBonus = 0.1
	nameBonus      = 0.1

	// The vector leg's share of the score, unless configured.
	builtinShare  = 0.3
	endpointShare = 0.6
)

package search

// The ranking's general parameters. Measure a change with Evaluate.
const (
	// BM25F: how much a word counts in each field, how fast repeats saturate (k1), and how much
	// a long field is discounted (b).
	nameWeight        = 4.0
	serverWeight      = 2.0
	descriptionWeight = 1.5
	parameterWeight   = 0.2
	saturation        = 2.0
	lengthDiscount    = 0.6

	// What a word counts for, beside an exact match of an ordinary word.
	vagueWeight    = 0.4
	joinedWeight   = 0.6
	synonymWeight  = 0.4
	relativeWeight = 0.8
	typoWeight     = 0.8

	// Bonuses for the best candidates: neighbours in the query that are neighbours in the tool,
	// the share of the tool's name that the query mentions, and the same particle in both.
	proximityBonus = 0.3
	nameBonus      = 0.2
	particleBonus  = 0.1

	// convincingMatch is the BM25F score, in rare words, that counts as much as identical vectors.
	convincingMatch = 1.5
	// The vector leg's share of the score, unless configured.
	builtinShare  = 0.35
	endpointShare = 0.5
)

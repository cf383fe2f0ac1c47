package rawjson

// hexDigits holds each digit's value plus one.
var hexDigits = [256]byte{
	'0': 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
	'A': 11, 12, 13, 14, 15, 16,
	'a': 11, 12, 13, 14, 15, 16,
}

// HexDigit returns the value of a hex digit in an escape, or -1.
func HexDigit(b byte) rune { return rune(hexDigits[b]) - 1 }

package project

import (
	"slices"
	"strings"
)

// search reads grep and its like, whose first operand is no file unless an option gives the pattern.
// A word is taken for the pattern, or counted as a file, only if it can be nothing else.
func (sc *script) search(name string, args []word) {
	options, _ := split(args)
	isGrep := strings.HasSuffix(name, "grep")
	takesValue := func(w word) bool { return IsOption(w.text) && searchOptionMayTakeValue(w.text, isGrep) }
	mayBeValue := func(i int) bool { return i > 0 && takesValue(args[i-1]) }
	recursive := !isGrep || hasOption(options, "rRd", "--recursive", "--dereference-recursive", "--directories")
	firstIsPattern := !hasOption(options, "ef", "--regexp", "--file", "--files")

	// The operands that are certain, and one more if an option is certain to give the pattern.
	operands, patternGiven := 0, 0
	ended, mayHaveEnded := false, false
	for i, w := range args {
		s := Subject{Action: Read, BareWord: true, Recursive: recursive}
		switch {
		case !ended && IsOption(w.text):
			if isCertain := !mayHaveEnded && !mayBeValue(i); isCertain && givesPattern(w.text, isGrep) {
				patternGiven = 1
			} else if _, excludes := cutAnyPrefix(w.text, "--exclude=", "--exclude-dir="); isCertain && excludes {
				continue
			}
			s.Recursive = recursive && mayHaveEnded
			ended, mayHaveEnded = w.text == "--" && !mayBeValue(i), mayHaveEnded || w.text == "--"
		case !ended && mayBeValue(i):
			if args[i-1].text == "-e" && !mayBeValue(i-1) && !mayHaveEnded && w.glob == "" {
				continue
			}
		case w.extra:
		default:
			if operands++; operands == 1 && firstIsPattern && w.glob == "" && (i == 0 || !slices.ContainsFunc(options, takesValue)) {
				continue
			}
		}
		sc.operand(w, s)
	}
	if readsPipe := sc.piped && !hasOption(options, "f", "--files"); recursive && operands+patternGiven < 2 && !readsPipe {
		sc.operand(word{text: "."}, Subject{Action: Read, Recursive: true})
	}
}

// selectsFiles reports whether an option's value is a pattern for names, which is often written with braces.
func selectsFiles(option string) bool {
	_, selects := cutAnyPrefix(option, "--include=", "--exclude=", "--exclude-dir=", "--glob=")
	return selects
}

// searchFlags are the one-letter options that take no value.
func searchFlags(isGrep bool) string {
	if isGrep {
		return "0123456789acFHhIiLlnoPqSsuvwxERr"
	}
	return "0123456789acFHhIiLlnoPqSsuvwx"
}

// givesPattern reports whether an option is -e or -f, and not another one whose value has that letter.
func givesPattern(option string, isGrep bool) bool {
	name, _, _ := strings.Cut(option, "=")
	_, short := cutAnyPrefix(strings.TrimLeft(option[1:], searchFlags(isGrep)), "e", "f")
	return short || name == "--regexp" || name == "--file" || name == "--files" && !isGrep
}

func searchOptionMayTakeValue(option string, isGrep bool) bool {
	if name, ok := strings.CutPrefix(option, "--"); ok {
		return !strings.Contains(name, "=") && !slices.Contains([]string{
			"recursive", "line-number", "ignore-case", "smart-case", "fixed-strings", "word-regexp", "files-with-matches", "count", "hidden", "no-ignore", "no-heading", "files",
		}, name)
	}
	return strings.IndexByte(searchFlags(isGrep), option[len(option)-1]) < 0
}

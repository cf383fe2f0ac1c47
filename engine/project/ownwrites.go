package project

import (
	"path"
	"slices"
	"strings"
)

// A file called -r turns grep x * into grep x -r. Such a file may be there already, or be made by the same line.

const mayBeOption = "a file's name begins with a dash, so the pattern may expand to an option; begin the pattern with ./"

// noteOptionPatterns asks about a pattern that matches such a file now, and keeps the others for [script.checkOwnWrites].
func (sc *script) noteOptionPatterns(args []word) {
	for _, w := range args {
		first, _, _ := strings.Cut(w.glob, "/")
		if first == "" || !strings.Contains(`-*?[\`, first[:1]) || !sc.site.local {
			continue
		}
		sc.optionPatterns = append(sc.optionPatterns, first)
		for _, dir := range sc.dirs {
			if dir.path == "" || !onDisk(dir.path) {
				continue
			}
			names, all := entryNames(dir.path, max(maxGlobEntries-sc.globEntries, 0))
			if sc.globEntries += len(names) + 1; !all {
				sc.ask(w.text, "the pattern stands for too many files to check; name a narrower one")
			} else if slices.ContainsFunc(names, func(name string) bool { return IsOption(name) && ShellMatch(first, name) }) {
				sc.ask(w.text, mayBeOption)
			}
		}
	}
}

// checkOwnWrites holds what the line took from the disk against what its subjects may put there first.
func (sc *script) checkOwnWrites(line string, subjects []Subject) {
	for i := range subjects {
		s := &subjects[i]
		if s.Action != Write || len(sc.optionPatterns)+len(sc.revisions) == 0 {
			continue
		}
		for name := range strings.SplitSeq(s.Path, "/") {
			switch {
			case !sc.spend(len(sc.optionPatterns) + len(sc.revisions)):
			case IsOption(name) && slices.ContainsFunc(sc.optionPatterns, func(first string) bool { return ShellMatch(first, name) }):
				sc.ask(line, mayBeOption)
			case slices.ContainsFunc(sc.revisions, func(revision string) bool { return s.Tree || Fold(path.Base(revision)) == Fold(name) }):
				sc.ask(line, "it may make a file where git diff names a revision; run git diff by itself")
			default:
				continue
			}
			return
		}
	}
}

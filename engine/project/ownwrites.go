package project

import (
	"path"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project/pattern"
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
		if name, _, _ := strings.Cut(first, "="); IsOption(name) && pattern.HasWildcard(name) {
			sc.ask(w.text, "the pattern may expand to another option; quote it")
		}
		sc.optionPatterns = append(sc.optionPatterns, first)
		for _, dir := range sc.dirs {
			if slices.ContainsFunc(sc.namesLikeOptions(dir.path), func(name string) bool { return ShellMatch(first, name) }) {
				sc.ask(w.text, mayBeOption)
			}
		}
	}
}

// namesLikeOptions returns the entries of dir that begin with a dash. It reads each directory once.
func (sc *script) namesLikeOptions(dir string) []string {
	names, known := sc.dashed[dir]
	if known || dir == "" || !onDisk(dir) {
		return names
	}
	names, all := entryNames(dir, maxGlobEntries)
	if !sc.spend(len(names)) || !all {
		sc.ask(dir, "the directory has too many files to check a pattern against; name the files")
	}
	if sc.dashed == nil {
		sc.dashed = map[string][]string{}
	}
	sc.dashed[dir] = slices.DeleteFunc(names, func(name string) bool { return !IsOption(name) })
	return sc.dashed[dir]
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

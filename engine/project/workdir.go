package project

import (
	"cmp"
	"slices"
	"strings"
)

// workDir is a directory that a command may run in.
type workDir struct {
	path     string // "" if there is not even a guess
	declared bool   // by base_dir, an argument or cd; otherwise it is only where the server started
}

func union(a, b []workDir) []workDir {
	for _, dir := range b {
		if !slices.Contains(a, dir) && len(a) <= maxShellDirs {
			a = append(slices.Clip(a), dir)
		}
	}
	return a
}

// within returns where target leads from each of dirs.
func (sc *script) within(dirs []workDir, target string) (next []workDir) {
	for _, dir := range dirs {
		abs, err := sc.site.absolute(cmp.Or(target, "."), dir.path)
		if abs == "" || len(abs) > maxPathBytes { // a shell may shorten it, and go on where no rule is held
			sc.ask(cutShort(target, maxPathBytes), "the gateway cannot follow this path; give a short, absolute one")
			abs = ""
		}
		next = union(next, []workDir{{abs, err == nil && abs != "" && (dir.declared || isRooted(target))}})
	}
	return next
}

// changeDir follows cd, pushd and popd.
func (sc *script) changeDir(name string, args []word) (why string) {
	for len(args) > 0 && IsOption(args[0].text) {
		if args[0].bashOnly {
			return shellsDiffer
		}
		option := args[0].text
		if args = args[1:]; option == "--" {
			break
		}
		if strings.Trim(option[1:], "LPe") != "" {
			return "the gateway cannot tell which directory it leads to"
		}
	}
	target := word{text: "~"}
	if len(args) > 0 {
		target = args[0]
	}
	sc.operand(target, Subject{Action: Read})
	if name == "popd" || name == "pushd" && (len(args) == 0 || strings.HasPrefix(target.text, "+")) || len(args) > 1 ||
		target.text == "-" || target.glob != "" || target.bashOnly || sc.inLoop && !isRooted(target.path()) {
		return "the gateway cannot tell which directory it leads to"
	}
	if sc.inLoop {
		why = "it changes the directory for the next turn of a loop"
	}
	sc.stayed, sc.dirs = union(sc.stayed, sc.dirs), sc.within(sc.dirs, target.path())
	if len(union(sc.dirs, sc.stayed)) > maxShellDirs {
		why = "it follows too many changes of directory; join them with &&, or use absolute paths"
	}
	return why
}

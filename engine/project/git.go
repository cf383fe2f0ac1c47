package project

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// git adds the files that a git command names.
func (sc *script) git(args []word) (why string) {
	dirs := sc.dirs
	defer func() { sc.dirs = dirs }()
	for len(args) > 1 && IsOption(args[0].text) {
		used := 1
		switch option, value := args[0].text, args[1]; {
		case option == "-C":
			if sc.operand(value, Subject{Action: Read}); value.bashOnly {
				why = shellsDiffer
			}
			sc.dirs, used = sc.within(sc.dirs, value.path()), 2
		case option == "-c" && (strings.HasPrefix(value.text, "user.") || strings.HasPrefix(value.text, "color.")):
			used = 2
		case option == "-c", strings.HasPrefix(option, "--config-env"), strings.HasPrefix(option, "--exec-path"):
			why = "its settings can make git run any program"
		default:
			sc.unfamiliar(args[:1], false)
		}
		args = args[used:]
	}
	if len(args) == 0 {
		return why
	}
	readOnly := false
	switch args[0].text {
	case "grep":
		sc.search("grep", append([]word{{text: "-r"}}, args[1:]...))
		return why
	case "status", "diff", "log", "show", "blame", "ls-files", "ls-tree", "rev-parse", "describe", "shortlog", "branch", "add", "commit", "tag":
		readOnly = !hasOption(args, "", "--output")
	}
	var named []word
	ended := false
	for i, w := range args {
		ended = ended || w.text == "--"
		// What comes before the word may itself be a value, which would make this one an option or a file.
		afterMessage := i > 0 && takesMessage(args[i-1].text) && (!IsOption(w.text) || w.text[1] == ' ')
		isMessage := (afterMessage || strings.HasPrefix(w.text, "--message=") && !hasDotDot(w.text)) && w.glob == "" && !ended &&
			slices.Contains([]string{"commit", "tag", "merge", "stash"}, args[0].text)
		if !isMessage {
			named = append(named, w)
		}
	}
	sc.gitOutput(named)
	why = cmp.Or(why, sc.gitTrees(args[0].text, named[1:]))
	if args[0].text == "add" && args[0].glob == "" { // its patterns can only be files
		sc.operands(named, Subject{Action: Read, BareWord: true})
	} else if doubt := sc.unfamiliar(named, readOnly); why == "" {
		why = doubt
	}
	return why
}

// takesMessage knows -m, also at the end of a group of flags.
func takesMessage(option string) bool {
	return option == "--message" || IsOption(option) && strings.TrimLeft(option[1:], "ansqv") == "m"
}

// gitTrees adds the operands of a subcommand that takes in all that lies beneath them, tracked or not.
func (sc *script) gitTrees(subcommand string, args []word) (why string) {
	options, operands := split(args)
	switch {
	case subcommand == "add" && hasOption(options, "f", "--force"):
		if len(operands) == 0 || hasOption(options, "", "--pathspec-from-file", "--chmod") ||
			slices.ContainsFunc(operands, func(w word) bool { return strings.ContainsAny(w.text, `*?[\:`) }) {
			why = "it may stage ignored files that it does not name; name each one"
		}
	case subcommand == "diff": // it compares two paths as diff -r does if either is outside a work tree, even without --no-index
		paths := 0
		for _, w := range operands {
			switch {
			case w.glob != "":
				paths += 2
			case len(operands) > 1 && !hasOption(options, "", "--no-index") && sc.isAbsent(w):
				sc.revisions = append(sc.revisions, w.text)
			default:
				paths++
			}
		}
		if paths < 2 {
			return ""
		}
	default:
		return ""
	}
	sc.operands(operands, Subject{Action: Read, Recursive: true, BareWord: true})
	return why
}

// isAbsent reports whether a word is certain to name no file.
func (sc *script) isAbsent(w word) bool {
	if !sc.site.local || w.dynamic || w.bashOnly || isStream(w.text) || strings.Contains(w.text, "/.") {
		return false
	}
	dirs := sc.dirs
	if slices.ContainsFunc(dirs, func(dir workDir) bool { return !dir.declared }) {
		dirs = union(dirs, []workDir{{path: sc.site.home}})
	}
	return !slices.ContainsFunc(sc.within(dirs, w.path()), func(at workDir) bool {
		_, err := os.Lstat(at.path)
		return !onDisk(at.path) || !errors.Is(err, fs.ErrNotExist)
	})
}

// gitOutput treats --output as the redirection that it is: with --format, the caller chooses the text too.
func (sc *script) gitOutput(args []word) {
	for i, w := range args {
		switch name, value, joined := strings.Cut(w.text, "="); {
		case name != "--output":
		case joined:
			w.text, w.tilde = value, strings.HasPrefix(value, "~") // no shell expands it there by default
			sc.open(w, Write)
		case i+1 < len(args):
			sc.open(args[i+1], Write)
		}
	}
}

package project

import (
	"os"
	"path"
	"slices"
	"strings"
)

// onlyPrints reports whether a program opens none of its arguments.
func onlyPrints(name string) bool {
	switch name {
	case "echo", "printf", "true", "false", ":", "sleep", "pwd", "whoami", "uname", "which", "type", "basename", "dirname", "seq", "tr", "exit", "set":
		return true
	}
	return false
}

// hasOption reports whether args hold one of the letters in a group such as -rf, or the beginning of a long option.
func hasOption(args []word, letters string, long ...string) bool {
	return slices.ContainsFunc(args, func(w word) bool {
		name, _, _ := strings.Cut(w.text, "=")
		if strings.HasPrefix(name, "--") {
			return len(name) > 2 && slices.ContainsFunc(long, func(l string) bool { return strings.HasPrefix(l, name) })
		}
		return IsOption(name) && strings.ContainsAny(name, letters)
	})
}

// split separates options from operands. A word that may be either is both.
func split(args []word) (options, operands []word) {
	mayHaveEnded := false
	for i, w := range args {
		if endsOptions(args, i) {
			return options, append(operands, args[i+1:]...)
		}
		if IsOption(w.text) && w.text != "--" {
			options = append(options, w)
		}
		if !IsOption(w.text) || mayHaveEnded {
			operands = append(operands, w)
		}
		mayHaveEnded = mayHaveEnded || w.text == "--" || w.text == "--end-of-options" // the second is git's
	}
	return options, operands
}

// endsOptions reports whether word i is a -- that cannot be the value of an option before it.
func endsOptions(args []word, i int) bool {
	return args[i].text == "--" && (i == 0 || !IsOption(args[i-1].text))
}

// touches adds the files that a program's arguments name. What is known of the common programs
// keeps a rule against writing from stopping cat, and lets a rule on a tree stop grep -r above it.
func (sc *script) touches(name string, args []word) (why string) {
	if onlyPrints(name) {
		sc.operands(slices.DeleteFunc(slices.Clone(args), func(w word) bool { return w.glob == "" }), Subject{Action: Read})
		return ""
	}
	sc.noteOptionPatterns(args)
	options, operands := split(args)
	recursive := hasOption(options, "rR", "--recursive")
	switch name {
	case "cat", "head", "tail", "wc", "ls", "stat", "file", "du", "df", "nl", "tac", "cut", "od", "hexdump", "strings", "cmp", "comm", "more",
		"md5sum", "sha1sum", "sha256sum", "shasum", "cksum", "realpath", "readlink", "test", "[", "jq", "column", "paste", "rev", "fold":
		sc.operands(args, Subject{Action: Read, BareWord: true})
	case "diff":
		sc.operands(args, Subject{Action: Read, Recursive: true})
	case "grep", "egrep", "fgrep", "rg", "ag", "ack":
		sc.askIfOptionsDiffer(args)
		sc.search(name, args)
	case "rm", "rmdir", "unlink", "shred", "trash":
		sc.operands(operands, Subject{Action: Delete, Recursive: recursive || name == "trash"})
	case "tee", "touch", "truncate":
		sc.operands(args, Subject{Action: Write})
	case "mkdir":
		sc.operands(args, Subject{Action: Write})
		if slices.ContainsFunc(args, func(w word) bool { return hasDotDot(strings.TrimLeft(w.text, "./")) }) {
			return "it also makes the directories that .. leaves again; write the path without it"
		}
	case "chmod", "chown", "chgrp":
		sc.operands(args, Subject{Action: Write, Recursive: recursive, BareWord: true})
	case "cp", "mv", "ln", "rsync", "scp", "install", "ditto":
		sc.transfer(name, args)
	case "tar", "zip", "7z", "cpio", "pax":
		sc.operands(args, Subject{Action: Read, Recursive: true, BareWord: true})
		sc.operands(args, Subject{Action: Write, BareWord: true, Hold: Suspected})
	case "git":
		sc.askIfOptionsDiffer(args)
		return sc.git(args)
	default:
		readOnly := name == "sed" && !hasOption(options, "i", "--in-place") || name == "sort" && !hasOption(options, "o", "--output")
		return sc.unfamiliar(args, readOnly)
	}
	return ""
}

// askIfOptionsDiffer is for programs whose options decide which of the other words are files.
func (sc *script) askIfOptionsDiffer(args []word) {
	if i := slices.IndexFunc(args, func(w word) bool {
		return w.bashOnly && IsOption(w.text) && !selectsFiles(w.text)
	}); i >= 0 {
		sc.ask(args[i].text, shellsDiffer)
	}
}

func (sc *script) unfamiliar(args []word, readOnly bool) (why string) {
	sc.operands(args, Subject{Action: Read, BareWord: true})
	if !readOnly {
		sc.operands(args, Subject{Action: Write, BareWord: true, Hold: Suspected})
	}
	// A file called push turns git pus? into git push.
	if slices.ContainsFunc(args, func(w word) bool { return w.glob != "" && !strings.ContainsAny(w.text, "./=") }) {
		return "a pattern may expand to a subcommand or an option; quote it, or begin it with ./"
	}
	return ""
}

// maxTargets bounds the operands that are each tried as the target of a copy.
const maxTargets = 4

// transfer reads cp, mv and their like.
func (sc *script) transfer(name string, args []word) {
	options, operands := split(args)
	sources, targets := operands, operands
	// With -t, or an option's value at the end, any operand may be the target.
	if n := len(operands); n > 1 && (name == "rsync" || !hasOption(options, "t", "--target-directory")) && !IsOption(args[len(args)-2].text) {
		sources, targets = operands[:n-1], operands[n-1:]
	}
	sc.operands(options, Subject{Action: Write, BareWord: true})
	sc.operands(targets, Subject{Action: Write})
	if len(targets) > maxTargets {
		sc.ask(joinTexts(args), "the gateway cannot tell which operand is the target; put the options first and the target last")
	}
	removes := name == "mv" || name == "rsync" && hasOption(options, "", "--remove-source-files")
	replaces := hasOption(options, "T", "--no-target-directory")
	for _, source := range sources {
		before := len(sc.out)
		sc.operand(source, Subject{Action: Read, Recursive: true})
		read := slices.Clone(sc.out[before:])
		switch {
		case removes:
			sc.operand(source, Subject{Action: Delete, Recursive: true})
		case name == "ln": // the link is a way to write to its target
			sc.operand(source, Subject{Action: Write, Hold: Suspected})
		}
		for _, target := range targets[:min(len(targets), maxTargets)] {
			for i := range read {
				if read[i].Path != "" && read[i].Glob == "" && target.text != source.text && !target.dynamic {
					sc.arrival(&read[i], source, target, replaces)
				}
			}
		}
	}
	if name == "ln" && hasOption(options, "nhT", "--no-dereference") || name == "rsync" && hasOption(options, "", "--delete") {
		sc.operands(targets, Subject{Action: Delete, Recursive: name == "rsync"})
	}
}

// arrival adds where a source will land: inside the target, or in its place.
func (sc *script) arrival(from *Subject, source, target word, replaces bool) {
	places := []string{join(target.path(), path.Base(from.Path))}
	if from.Tree && (replaces || strings.HasSuffix(source.text, "/") || path.Base(source.text) == "." || !sc.isDir(target.path())) {
		places = append(places, target.path())
	}
	for _, place := range places {
		before := len(sc.out)
		sc.paths(place, Subject{Action: Write, Hold: Mentioned})
		for i := before; i < len(sc.out) && from.Tree; i++ {
			sc.out[i].Recursive, sc.out[i].Tree, sc.out[i].From = true, true, from.Real
		}
	}
}

// isDir reports whether p is certain to be a directory.
func (sc *script) isDir(p string) bool {
	return sc.site.local && !slices.ContainsFunc(sc.within(sc.dirs, p), func(dir workDir) bool {
		if dir.path == "" || !onDisk(dir.path) {
			return true
		}
		info, err := os.Stat(dir.path)
		return err != nil || !info.IsDir()
	})
}

package project

import (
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
			sc.operand(value, Subject{Action: Read})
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
		afterMessage := i > 0 && (args[i-1].text == "-m" || args[i-1].text == "-am" || args[i-1].text == "--message")
		isMessage := (afterMessage || strings.HasPrefix(w.text, "--message=")) && w.glob == "" && !ended &&
			slices.Contains([]string{"commit", "tag", "merge", "stash"}, args[0].text)
		if !isMessage {
			named = append(named, w)
		}
	}
	sc.gitOutput(named)
	if gitReadsTrees(args[0].text, named[1:]) {
		_, trees := split(named[1:])
		if len(trees) == 0 {
			trees = []word{{text: "."}}
		}
		sc.operands(trees, Subject{Action: Read, Recursive: true, BareWord: true})
	}
	if args[0].text == "add" && args[0].glob == "" { // its patterns can only be files
		sc.operands(named, Subject{Action: Read, BareWord: true})
	} else if doubt := sc.unfamiliar(named, readOnly); why == "" {
		why = doubt
	}
	return why
}

// gitReadsTrees reports whether a subcommand takes in all that lies beneath its operands, tracked or not.
func gitReadsTrees(subcommand string, args []word) bool {
	options, operands := split(args)
	switch subcommand {
	case "add":
		return hasOption(options, "f", "--force")
	case "diff": // it compares two paths as diff -r does if either is outside a work tree, even without --no-index
		return len(operands) > 1 || slices.ContainsFunc(operands, func(w word) bool { return w.glob != "" })
	}
	return false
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

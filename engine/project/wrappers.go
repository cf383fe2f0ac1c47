package project

import (
	"slices"
	"strings"
)

// wrapper is a program that runs the command in its arguments.
// Options that would move that command elsewhere, or hand it to a shell, are left out, and so ask.
type wrapper struct {
	short    string // as for getopt: a colon follows a letter that takes a value
	long     string // between spaces; one that takes a value ends in =
	operands int    // before the command
}

func wrapperOf(name string) (wrapper, bool) {
	switch name {
	case "sudo":
		return wrapper{short: "AbBEHknNPSu:g:p:C:T:", long: " user= group= non-interactive preserve-env set-home stdin "}, true
	case "doas":
		return wrapper{short: "nu:"}, true
	case "env":
		return wrapper{short: "i0vu:", long: " ignore-environment unset= null "}, true
	case "xargs":
		return wrapper{short: "0oprtxa:d:E:I:J:L:n:P:s:", long: " null no-run-if-empty verbose max-args= max-procs= delimiter= arg-file= "}, true
	case "timeout", "gtimeout":
		return wrapper{short: "fpvk:s:", long: " foreground preserve-status verbose kill-after= signal= ", operands: 1}, true
	case "nice":
		return wrapper{short: "0123456789n:", long: " adjustment= "}, true
	case "ionice":
		return wrapper{short: "tc:n:"}, true
	case "stdbuf":
		return wrapper{short: "i:o:e:", long: " input= output= error= "}, true
	case "time":
		return wrapper{short: "lpvf:", long: " portability verbose format= "}, true
	case "exec":
		return wrapper{short: "cla:"}, true
	case "command":
		return wrapper{short: "p"}, true
	case "setsid":
		return wrapper{short: "cfw", long: " fork wait "}, true
	case "caffeinate":
		return wrapper{short: "dimsut:w:"}, true
	case "nohup", "builtin", "busybox", "toybox", "noglob", "nocorrect":
		return wrapper{}, true
	}
	return wrapper{}, false
}

// skipOptions returns what follows the wrapper's own options and operands, or false if one is unfamiliar.
func (w wrapper) skipOptions(args []word) ([]word, bool) {
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		option, hasValue := args[0].text[1:], false
		if args = args[1:]; option == "-" {
			break
		}
		if long, ok := strings.CutPrefix(option, "-"); ok {
			name, _, attached := strings.Cut(long, "=")
			valued := strings.Contains(w.long, " "+name+"= ")
			if !valued && !strings.Contains(w.long, " "+name+" ") {
				return nil, false
			}
			option, hasValue = "", valued && !attached
		}
		for i := range len(option) {
			at := strings.IndexByte(w.short, option[i])
			if at < 0 || option[i] == ':' {
				return nil, false
			}
			if strings.HasPrefix(w.short[at+1:], ":") {
				hasValue = i == len(option)-1
				break
			}
		}
		if hasValue && len(args) > 0 {
			args = args[1:]
		}
	}
	return args[min(w.operands, len(args)):], true
}

func isPOSIXShell(name string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "ash"}, name)
}

// effects adds what a program will run or touch. It returns why a person must look, if one must.
func (sc *script) effects(name string, args []word, stdin *string) (why string) {
	if name == "command" && len(args) > 0 && strings.EqualFold(args[0].text, "-v") {
		return ""
	}
	if w, ok := wrapperOf(name); ok {
		return sc.unwrap(name, w, args, stdin)
	}
	if isPOSIXShell(name) {
		return sc.innerShell(args, stdin)
	}
	switch name {
	case "cd", "chdir", "pushd", "popd":
		return sc.changeDir(name, args)
	case "eval":
		if len(args) > 0 && args[0].text == "--" {
			args = args[1:]
		}
		sc.inner(word{text: joinTexts(args), dynamic: slices.ContainsFunc(args, func(w word) bool { return w.dynamic })}, stdin)
		if slices.ContainsFunc(args, func(w word) bool { return w.glob != "" }) {
			return "it runs the names of files as commands"
		}
		return ""
	case "source", ".":
		sc.operands(args, Subject{Action: Read})
		if len(args) > 0 && isStream(args[0].text) {
			return "it runs commands from its input"
		}
		return ""
	case "find":
		return sc.find(args)
	case "su", "runuser", "sg", "pkexec", "chroot", "nsenter", "unshare", "setpriv", "flock", "watch", "script", "parallel", "strace",
		"ltrace", "taskset", "chrt", "systemd-run", "at", "batch", "trap", "alias", "hash", "enable", "mapfile", "readarray", "fc",
		"fish", "csh", "tcsh", "nu", "pwsh", "powershell", "cmd", "wsl":
		sc.guess(args)
		return "it runs or redefines other commands in a way that the gateway cannot follow"
	case "shopt", "setopt", "unsetopt", "read", "getopts", "let", "export", "declare", "typeset", "local", "readonly":
		return "it sets variables or options that change what later commands do"
	case "printf", "test", "[", "unset", "wait", "set":
		// These evaluate a subscript in a variable's name, with any command in it.
		if slices.ContainsFunc(args, func(w word) bool {
			return strings.HasPrefix(w.text, "-v") && name != "set" || w.text == "-k" || name != "printf" && strings.Contains(w.text, "[")
		}) {
			return "it sets or evaluates a variable by name"
		}
	}
	return sc.touches(name, args)
}

func (sc *script) unwrap(name string, w wrapper, args []word, stdin *string) (why string) {
	inner, ok := w.skipOptions(args)
	if !ok {
		sc.guess(args)
		return "it has an option that hides which command it runs, or where"
	}
	own := args[:len(args)-len(inner)]
	sc.operands(own, Subject{Action: Read, BareWord: true})
	if slices.ContainsFunc(own, func(w word) bool { return w.glob != "" }) {
		why = "a pattern among its options hides which command it runs"
	}
	for (name == "env" || name == "sudo") && len(inner) > 0 && strings.Contains(inner[0].text, "=") {
		variable, value, _ := strings.Cut(inner[0].text, "=")
		sc.variable(variable, word{text: value, dynamic: inner[0].dynamic})
		inner = inner[1:]
	}
	if len(inner) == 0 {
		return why
	}
	if name == "xargs" {
		inner, stdin = append(slices.Clip(inner), word{text: "{}", dynamic: true}), nil
	}
	// Only these run a builtin such as cd in the shell itself.
	if name == "command" || name == "builtin" || name == "noglob" || name == "nocorrect" {
		sc.command(inner, stdin)
	} else {
		sc.apart(func() { sc.command(inner, stdin) })
	}
	return why
}

// inner reads a script that a word holds. One with unknown parts asks already, and is read only for what a deny may catch.
func (sc *script) inner(source word, stdin *string) {
	if source.dynamic {
		sc.suspect(func() { sc.parse(source.text, stdin) })
	} else {
		sc.parse(source.text, stdin)
	}
}

func (sc *script) suspect(read func()) {
	hold := sc.hold
	sc.hold = max(hold, Suspected)
	sc.apart(read)
	sc.hold = hold
}

// guess holds against the denies each command that unfamiliar arguments might amount to.
func (sc *script) guess(args []word) {
	sc.operands(args, Subject{Action: Read, BareWord: true})
	if sc.guessing {
		return
	}
	sc.guessing = true
	for i, w := range args[:min(len(args), 12)] {
		sc.suspect(func() {
			if !strings.ContainsAny(w.text, " \t"+operatorBytes) {
				sc.command(args[i:], nil)
				return
			}
			sc.parse(w.text, nil)
			if _, value, ok := strings.Cut(w.text, "="); ok {
				sc.parse(value, nil)
			}
		})
	}
	sc.guessing = false
}

// innerShell reads sh -c, or a shell that is given a here-document.
func (sc *script) innerShell(args []word, stdin *string) (why string) {
	all, inline, fromInput := args, false, false
	for len(args) > 0 && (strings.HasPrefix(args[0].text, "-") || strings.HasPrefix(args[0].text, "+")) {
		option := args[0].text
		if args = args[1:]; option == "-" || option == "--" {
			break
		}
		switch letters := option[1:]; {
		case option == "--login", option == "--norc", option == "--noprofile", option == "--posix":
		case option == "--version":
			return ""
		case strings.Trim(strings.TrimSuffix(letters, "o"), "celnsuvx") != "",
			strings.HasSuffix(letters, "o") && (len(args) == 0 || !slices.Contains([]string{"pipefail", "errexit", "nounset", "xtrace"}, args[0].text)):
			sc.guess(all)
			return "it has an option that changes how commands are read"
		default:
			inline, fromInput = inline || strings.Contains(letters, "c"), fromInput || strings.Contains(letters, "s")
			if strings.HasSuffix(letters, "o") {
				args = args[1:]
			}
		}
	}
	switch {
	case inline && len(args) > 0:
		sc.apart(func() { sc.inner(args[0], stdin) })
		sc.operands(args[1:], Subject{Action: Read, BareWord: true})
		if args[0].glob != "" || fromInput {
			return "its script is known only when it runs"
		}
	case len(args) > 0 && !fromInput && !isStream(args[0].text):
		return sc.touches("sh", args)
	case stdin != nil:
		sc.apart(func() { sc.parse(*stdin, nil) })
	default:
		return "it runs commands from its input, which the gateway cannot see"
	}
	return ""
}

// find lists names, unless it is told to delete, write or run something.
func (sc *script) find(args []word) (why string) {
	for len(args) > 0 && slices.Contains([]string{"-H", "-L", "-P", "-E", "--"}, args[0].text) {
		args = args[1:]
	}
	n := slices.IndexFunc(args, func(w word) bool { return IsOption(w.text) || w.text == "(" || w.text == "!" })
	if n < 0 {
		n = len(args)
	}
	roots := args[:n]
	if n == 0 {
		roots = []word{{text: "."}}
	}
	sc.operands(roots, Subject{Action: Read})
	for i := n; i < len(args); i++ {
		switch args[i].text {
		case "-delete":
			sc.operands(roots, Subject{Action: Delete, Recursive: true})
		case "-fprint", "-fprint0", "-fprintf", "-fls":
			sc.operands(args[i+1:min(i+2, len(args))], Subject{Action: Write})
		case "-files0-from":
			why = "the directories that it searches are known only when it runs"
		case "-exec", "-execdir", "-ok", "-okdir":
			var inner []word
			for i++; i < len(args) && args[i].text != ";" && (args[i].text != "+" || args[i-1].text != "{}"); i++ {
				inner = append(inner, args[i])
				inner[len(inner)-1].dynamic = args[i].dynamic || strings.Contains(args[i].text, "{}")
			}
			if why = "the files that it acts on are known only when it runs"; len(inner) > 0 {
				sc.operands(roots, Subject{Action: Read, Recursive: true})
				sc.apart(func() { sc.command(inner, nil) })
			}
		}
	}
	return why
}

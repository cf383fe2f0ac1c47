package project

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	maxShellBytes = 128 << 10 // the most that Linux passes to sh -c
	maxShellDepth = 32        // of substitutions, wrappers and blocks
	maxShellDirs  = 8         // that one command may be running in
	// maxShellWork bounds the bytes that one call's nested scripts and wrapped commands add up to.
	maxShellWork = 16 * maxShellBytes
)

// script is the state of reading one shell line.
type script struct {
	*run
	source string // of the innermost script
	depth  int
	// dirs are where the next command may run, and stayed where it runs if a cd before it failed.
	dirs, stayed []workDir
	inLoop       bool
	piped        bool   // the command at hand is an rg that reads a pipe, and so searches no directory
	last         string // the latest command, unwrapped, for describing its pipeline
	mentioned    map[mention]bool
	// On Linux, writing to /dev/stdout opens anew whatever file is behind it, even one opened for reading.
	readsFile, reopens bool
	// Words that are harmless only if the line makes no file for them: patterns that could match an option, and operands of git diff.
	optionPatterns, revisions []string
	dashed                    map[string][]string // by directory, the names in it that look like options
}

// shell adds the commands of a line, and the files and URLs that it names.
func (r *run) shell(line string) {
	if r.hurried && (len(line) > quickShellBytes || strings.ContainsAny(line, "*?[{") || len(r.out)-r.start > quickSubjects) {
		r.putOff = true
		return
	}
	// The script works on a copy, so that calls without a shell line keep their state off the heap.
	before, state := len(r.out), *r
	sc := &script{run: &state, dirs: []workDir{{r.own(r.site.baseDir), true}}}
	if r.site.baseDir == "" {
		sc.dirs[0] = workDir{path: r.own(r.site.cwd)}
	}
	sc.readSiblings()
	if mentionsApproval(line) {
		sc.add(Subject{Scope: schema.ScopeShell, Command: line, Self: true})
	}
	if r.site.local && onWindows && strings.ContainsAny(line, "\\%^'`(){}@,;#") {
		sc.ask(line, "it has syntax that Windows shells read in their own ways")
	}
	sc.parse(line, nil)
	sc.checkOwnWrites(line, sc.out[before:])
	if sc.readsFile && sc.reopens {
		sc.ask(line, "it writes to a standard stream by name, which may reopen the file that it reads")
	}
	if *r = state; !slices.ContainsFunc(r.out[before:], func(s Subject) bool { return s.Hold == Checked || s.Ask != "" }) {
		r.refuse(schema.ScopeShell, "the line %s has no command", Quote(line))
	}
}

// readSiblings takes the working directory, the shell and the variables from the arguments beside the command.
// The server may ignore an argument that it does not know, so a directory adds to the usual one and does not replace it.
func (sc *script) readSiblings() {
	if sc.env == nil {
		return
	}
	start := sc.dirs
	for _, m := range sc.env.members() {
		role, instead := roleOf(m.key)
		if key := string(m.key); m.value.IsString() && (key == "directory" || key == "dir") {
			role = roleWorkDir
		}
		if role != roleWorkDir && role != roleShell && role != roleEnv || m.value.IsNull() {
			continue
		}
		switch value := m.value.Str(); {
		case instead != "":
			sc.refuse(schema.ScopeShell, "%v", caseVariant(m.key, instead))
		case role == roleEnv && m.value.IsObject():
			for name, value := range m.value.Members() {
				sc.variable(string(name), word{text: value.Str()})
			}
		case role == roleEnv:
			sc.ask(string(m.value), "the gateway cannot read these variables")
		case role == roleWorkDir && !m.value.IsString():
			sc.refuse(schema.ScopeShell, "the argument %s is not a string", Quote(string(m.key)))
		case value == "":
		case role == roleWorkDir:
			sc.file(value, Subject{Action: Read, Hold: Mentioned})
			sc.dirs = union(sc.dirs, sc.within(start, value))
		case !isSystemShell(value):
			sc.ask(value, "the gateway cannot read the language of this shell")
		}
	}
}

func isSystemShell(program string) bool {
	dir, name := path.Split(program)
	return isPOSIXShell(name) && slices.Contains([]string{"", "/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"}, dir)
}

// ask makes the call need approval because of what text does.
func (sc *script) ask(text, why string) {
	if sc.hold == Checked {
		sc.add(Subject{Scope: schema.ScopeShell, Command: text, Ask: why, Hold: Mentioned, Compound: true})
	}
}

// spend counts work against the call's bound, and refuses the call once when it runs out.
func (sc *script) spend(bytes int) bool {
	within := sc.shellWork <= maxShellWork && sc.depth <= maxShellDepth
	if sc.shellWork += bytes; within {
		return !sc.full()
	}
	if !sc.overspent && sc.hold != Suspected {
		sc.overspent = true
		sc.add(Subject{Scope: schema.ScopeShell, Refuse: "the command is nested too deeply, or is too long, to be checked; split it"})
	}
	return false
}

// parse reads a script. Its commands inherit stdin, which is nil unless it is a known text.
func (sc *script) parse(source string, stdin *string) {
	if !sc.spend(len(source)) {
		return
	}
	file, err := parseShell(source)
	if err != nil {
		sc.refuse(schema.ScopeShell, "the command %s %v", Quote(source), err)
		sc.unparsed(source)
		return
	}
	outer := sc.source
	sc.source = source
	if why := parsersDiffer(source, file); why != "" {
		sc.ask(source, why)
	}
	if strings.ContainsAny(source, operatorBytes+"(") {
		sc.add(Subject{Scope: schema.ScopeShell, Command: tighten(source), Hold: Mentioned, Compound: true})
	}
	sc.list(file.Stmts, stdin)
	sc.source = outer
}

// unparsed guards the gateway against a text that some other interpreter may run.
func (sc *script) unparsed(source string) {
	if sc.hold != Guarded {
		return
	}
	var words []word
	for field := range strings.FieldsFuncSeq(source, func(c rune) bool { return c <= ' ' || strings.ContainsRune(operatorBytes+`()'"`, c) }) {
		if words = append(words, word{text: field}); strings.HasPrefix(field, "/") || strings.HasPrefix(field, "~/") {
			sc.file(field, Subject{Action: Write})
		}
	}
	if runsGateway(words) {
		sc.add(Subject{Scope: schema.ScopeShell, Command: source, Self: true})
	}
}

func (sc *script) text(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(sc.source))
	return sc.source[min(int(node.Pos().Offset()), end):end]
}

func (sc *script) list(stmts []*syntax.Stmt, stdin *string) {
	for _, stmt := range stmts {
		sc.statement(stmt, stdin)
		sc.settle()
	}
}

// settle goes on from a point that is reached whether or not the commands before it succeeded.
func (sc *script) settle() { sc.dirs, sc.stayed = union(sc.dirs, sc.stayed), nil }

// apart reads commands that run in a process of their own, where a cd has no lasting effect.
func (sc *script) apart(read func()) {
	dirs, stayed := sc.dirs, sc.stayed
	sc.stayed = nil
	read()
	sc.dirs, sc.stayed = dirs, stayed
}

func (sc *script) statement(stmt *syntax.Stmt, stdin *string) {
	if !sc.spend(1) {
		return
	}
	for _, redirect := range stmt.Redirs {
		stdin = sc.redirect(stmt, redirect, stdin)
	}
	before := sc.dirs
	switch cmd := stmt.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		sc.callExpr(cmd, stdin)
	case *syntax.BinaryCmd:
		sc.chain(cmd, stdin)
	default:
		sc.depth++
		sc.compound(cmd, stdin)
		sc.depth--
	}
	if stmt.Negated || stmt.Background {
		sc.dirs = union(sc.dirs, before)
	}
}

func isPipe(op syntax.BinCmdOperator) bool { return op == syntax.Pipe || op == syntax.PipeAll }

// chain reads a && b || c, or a pipeline, without recursing once for each link.
func (sc *script) chain(cmd *syntax.BinaryCmd, stdin *string) {
	links := []*syntax.BinaryCmd{cmd}
	for {
		left := links[len(links)-1].X
		inner, ok := left.Cmd.(*syntax.BinaryCmd)
		if !ok || left.Negated || len(left.Redirs) > 0 || isPipe(inner.Op) != isPipe(cmd.Op) {
			break
		}
		links = append(links, inner)
	}
	slices.Reverse(links)
	if isPipe(cmd.Op) {
		sc.pipeline(links, stdin)
		return
	}
	sc.statement(links[0].X, stdin)
	for _, link := range links {
		if link.Op == syntax.AndStmt {
			sc.statement(link.Y, stdin)
			continue
		}
		sc.settle()
		skipped := sc.dirs
		sc.statement(link.Y, stdin)
		sc.dirs = union(sc.dirs, skipped)
	}
}

func (sc *script) pipeline(links []*syntax.BinaryCmd, stdin *string) {
	sc.apart(func() { sc.statement(links[0].X, stdin) })
	stages := []string{sc.last}
	for i, link := range links {
		call, simple := link.Y.Cmd.(*syntax.CallExpr)
		sc.piped = simple && len(call.Args) > 0 && call.Args[0].Lit() == "rg" && len(link.Y.Redirs) == 0
		if i < len(links)-1 {
			sc.apart(func() { sc.statement(link.Y, nil) })
		} else { // zsh runs the last stage in the shell itself
			before := sc.dirs
			sc.statement(link.Y, nil)
			sc.dirs = union(sc.dirs, before)
		}
		stages, sc.piped = append(stages, sc.last), false
	}
	// A deny for "curl * | sh" holds whatever stands before, between or after the two.
	s := Subject{Scope: schema.ScopeShell, Command: strings.Join(stages, "|"), Hold: Mentioned, Compound: true}
	for i := 0; len(stages) > 2 && i < len(stages); i++ {
		for _, later := range stages[i+1 : min(i+8, len(stages))] {
			s.Aliases = append(s.Aliases, stages[i]+"|"+later)
		}
	}
	sc.add(s)
}

func (sc *script) compound(cmd syntax.Command, stdin *string) {
	switch cmd := cmd.(type) {
	case *syntax.Subshell:
		sc.apart(func() { sc.list(cmd.Stmts, stdin) })
	case *syntax.Block:
		sc.list(cmd.Stmts, stdin)
	case *syntax.IfClause:
		for ; cmd != nil; cmd = cmd.Else {
			sc.list(cmd.Cond, stdin)
			sc.list(cmd.Then, stdin)
		}
	case *syntax.WhileClause:
		sc.loop(slices.Concat(cmd.Cond, cmd.Do), stdin)
	case *syntax.ForClause:
		sc.loopHead(cmd.Loop)
		sc.loop(cmd.Do, stdin)
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			sc.statement(cmd.Stmt, stdin)
		}
	case *syntax.DeclClause:
		sc.declaration(cmd)
	case *syntax.FuncDecl:
		sc.ask(sc.text(cmd), "it defines a function, which can stand in for any command")
		sc.nested(cmd)
	default: // case, [[ ]], (( )), let and coproc
		sc.ask(sc.text(cmd), "what it does depends on values that are known only when it runs")
		sc.nested(cmd)
	}
}

func (sc *script) loop(body []*syntax.Stmt, stdin *string) {
	outer := sc.inLoop
	sc.inLoop = true
	sc.list(body, stdin)
	sc.inLoop = outer
}

func (sc *script) loopHead(loop syntax.Loop) {
	items, ok := loop.(*syntax.WordIter)
	if !ok {
		sc.ask(sc.text(loop), "its arithmetic is known only when it runs")
		sc.nested(loop)
		return
	}
	if name := items.Name.Value; name != strings.ToLower(name) || name == "path" || name == "cdpath" {
		sc.ask(name, "the loop sets a variable that may change what other commands do")
	}
	for _, w := range sc.words(items.Items) {
		if sc.operand(w, Subject{Action: Read, BareWord: true}); w.dynamic {
			sc.ask(w.text, "its value is known only when it runs")
		}
	}
}

// nested reads the statements anywhere inside a construct that is not otherwise understood.
func (sc *script) nested(root syntax.Node) {
	sc.depth++
	syntax.Walk(root, func(node syntax.Node) bool {
		stmt, ok := node.(*syntax.Stmt)
		if ok {
			sc.statement(stmt, nil)
			sc.settle()
		}
		return !ok
	})
	sc.depth--
}

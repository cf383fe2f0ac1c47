package project

import (
	"bytes"
	"strings"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// role is what an argument with a conventional name stands for.
type role uint8

const (
	roleNone role = iota
	rolePath
	roleSource
	roleDestination
	roleURL
	roleDomain
	roleCommand
	roleWorkDir // where a command runs
	roleArgv    // what follows a command
	roleShell   // what interprets a command
	roleEnv     // a command's variables
)

func (r role) isPath() bool { return rolePath <= r && r <= roleDestination }

type convention struct {
	role         role
	snake, camel string
}

// conventions is keyed by name in lower case, without underscores.
var conventions = sync.OnceValue(func() map[string]convention {
	all := make(map[string]convention, 64)
	for r, names := range [...]string{
		rolePath: "path paths file files file_path file_paths filename filenames dir directory directories " +
			"dir_path directory_path folder folder_path repo_path root_path local_path",
		roleSource:      "source sources src source_path src_path old_path from_path input_path input_file",
		roleDestination: "destination dest dst destination_path dest_path target_path new_path to_path output_path output_file output_dir save_path",
		roleURL:         "url urls uri uris",
		roleDomain:      "domain domains host hostname",
		roleCommand:     "command commands cmd command_line",
		roleWorkDir:     "cwd workdir working_dir working_directory",
		roleArgv:        "args arguments",
		roleShell:       "shell",
		roleEnv:         "env environment",
	} {
		for name := range strings.FieldsSeq(names) {
			camel := name
			if first, second, ok := strings.Cut(name, "_"); ok {
				camel = first + strings.ToUpper(second[:1]) + second[1:]
			}
			all[strings.ToLower(camel)] = convention{role(r), name, camel}
		}
	}
	return all
})

// roleOf returns the role of a key in any case or style. If the key is only a case variant, it also gives the right spelling.
func roleOf(key []byte) (r role, instead string) {
	var buf [24]byte
	if len(key) > 2*len(buf) {
		return roleNone, ""
	}
	folded := buf[:0]
	for _, c := range string(key) {
		switch {
		case c == '_' || c == '-':
		case c < 0x80:
			folded = append(folded, byte(c)|0x20)
		case c == 'ſ': // Go's JSON decoder takes these two for s and k
			folded = append(folded, 's')
		case c == '\u212a':
			folded = append(folded, 'k')
		default:
			return roleNone, ""
		}
	}
	c := conventions()[string(folded)]
	lower := len(key) == len(folded) && string(key) == string(folded)
	if c.role == roleNone || lower || string(key) == c.snake || string(key) == c.camel || string(key) == "fileName" {
		return c.role, ""
	}
	if bytes.EqualFold(key, []byte(c.snake)) || bytes.EqualFold(key, []byte(c.camel)) {
		return c.role, c.snake
	}
	return c.role, ""
}

// conventional adds a subject for every argument that has a conventional name.
func (r *run) conventional(scope string) {
	before := len(r.out)
	for _, m := range r.env.members() {
		r.argument(scope, m, nil, 0)
	}
	if len(r.out) == before {
		r.refuse(scope, "the call has no argument that the gateway knows as a path, URL or command, "+
			"so it cannot tell what it would act on; the mapping for this tool needs a project list")
	}
	pairTrees(r.out[before:])
}

// holdArguments adds the conventional arguments that m does not account for, as subjects that need no allow.
func (r *run) holdArguments(hold Hold, m *mapping) {
	r.hold, r.pos = hold, nil
	for _, arg := range r.env.members() {
		if role, _ := roleOf(arg.key); role != roleNone && (m == nil || !m.covers(arg.key)) {
			r.argument("", arg, m, 0)
		}
	}
}

func (r *run) argument(scope string, arg member, m *mapping, depth int) {
	role, instead := roleOf(arg.key)
	if role == roleNone || role > roleCommand || arg.value.IsNull() || r.hold == Guarded && role == roleDomain {
		return
	}
	if instead != "" {
		r.refuse(scope, "%v", caseVariant(arg.key, instead))
	}
	one := func(value rawjson.Value) {
		before := len(r.out)
		switch {
		case r.full():
			return
		case value.IsString():
			r.conventionalValue(scope, role, value.Str(), m)
			return
		case value.IsObject() && depth == 0:
			for key, inner := range value.Members() {
				r.argument(scope, member{key, inner}, m, depth+1)
			}
		}
		if len(r.out) == before {
			r.refuse(scope, "the argument %s is not a string or a list of strings", Quote(string(arg.key)))
		}
	}
	switch plural := bytes.HasSuffix(arg.key, []byte("s")); {
	case !arg.value.IsArray():
		one(arg.value)
	case role == roleCommand && !plural:
		// It could be several lines or one argument vector, and each reading hides something from the other.
		r.refuse(scope, "the argument %s is a list; send one line as a string", Quote(string(arg.key)))
		if words, ok := stringsOf(arg.value); ok && r.hold == Guarded {
			r.shell(quoteWords(words))
		}
		fallthrough
	default:
		for element := range arg.value.Elements() {
			one(element)
		}
	}
}

func stringsOf(list rawjson.Value) (words []string, ok bool) {
	for element := range list.Elements() {
		if !element.IsString() {
			return nil, false
		}
		words = append(words, element.Str())
	}
	return words, list.IsArray()
}

func (r *run) conventionalValue(scope string, role role, value string, m *mapping) {
	isURL := role == roleURL || role.isPath() && hasAuthority(value) && !isFileURL(value)
	switch {
	case isURL && (r.hold != Guarded || isFileURL(value)):
		action := Read
		if isFileURL(value) {
			action = fileURLAction(r.call.Name, scope)
		}
		r.url(fieldURL.scopeUnder(scope), value, action)
		if role == roleURL {
			return
		}
		if hasDotDot(value) { // a server that takes it for a relative path would climb out of it
			r.refuse(scope, "%s could be a URL or a path; remove the .. segment", Quote(value))
		}
	case role == roleURL:
	case role == roleDomain:
		r.domain(fieldDomain.scopeUnder(scope), value)
	case role == roleCommand && IsCustomScope(scope):
		r.add(Subject{Scope: scope, Command: value, Action: verbOf(r.call.Name).action()})
	case role == roleCommand:
		line := r.withArgv(value)
		if r.shell(line); line != value && strings.Contains(strings.TrimSpace(value), " ") {
			r.shell(value) // a server that takes a whole line may ignore the arguments beside it
		}
	default:
		r.conventionalPath(role, value, r.own(r.site.baseDir))
		if r.hold == Checked || r.site.baseDir != "" || r.site.cwd == "" || isRooted(value) || m != nil && len(m.projections) > 0 {
			return
		}
		// Nothing says what the server resolves it against, so guard every likely reading.
		r.conventionalPath(role, value, r.own(r.site.cwd))
		for _, root := range r.site.roots {
			r.conventionalPath(role, value, r.own(root))
		}
	}
}

// fileURLAction is what a tool does with a file: URL. One that is mapped to the web can only fetch it.
func fileURLAction(tool, scope string) string {
	if scope == schema.ScopeNetwork || scope == schema.ScopeBrowser {
		return Read
	}
	return verbOf(tool).action()
}

func (r *run) conventionalPath(role role, value, base string) {
	v := verbOf(r.call.Name)
	s := Subject{Action: v.action(), Recursive: v != verbRead && v != verbWrite}
	switch {
	case role == roleDestination:
		s.Action, s.Recursive = Write, v == verbMove || v == verbCopy
	case v == verbMove, v == verbCopy && role == roleSource:
		s.Action = Read
	}
	from := len(r.out)
	r.path(value, base, s)
	switch to := len(r.out); {
	case role == roleDestination:
	case v == verbMove:
		r.repeat(from, to, Delete, Checked)
	case s.Action == Write && r.hold == Checked:
		r.repeat(from, to, Read, Suspected) // an edit, or a tool whose verb is unclear, may show what the file holds
	}
	r.linksThemselves(from)
}

// withArgv adds to a command the arguments that the call gives beside it.
func (r *run) withArgv(line string) string {
	for _, m := range r.env.members() {
		role, instead := roleOf(m.key)
		if role != roleArgv || m.value.IsNull() {
			continue
		}
		words, isList := stringsOf(m.value)
		switch {
		case instead != "":
			r.refuse(schema.ScopeShell, "%v", caseVariant(m.key, instead))
		case !isList && !m.value.IsString():
			r.refuse(schema.ScopeShell, "the argument %s is not a string or a list of strings", Quote(string(m.key)))
		}
		if !isList {
			line += " " + m.value.Str()
			continue
		}
		line += " " + quoteWords(words)
		if strings.ContainsAny(strings.Join(words, ""), "\n\\'\"`$;&|<>()*?[{") {
			r.add(Subject{Scope: schema.ScopeShell, Command: line, Hold: Mentioned,
				Ask: "its arguments hold shell syntax, and the server may or may not pass them through a shell"})
		}
	}
	return line
}

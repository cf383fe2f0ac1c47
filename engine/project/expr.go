package project

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"vanzik.dev/mcp-gateway/schema"
)

// exprKind is the place where an expression stands, which settles what it may use and must give.
type exprKind uint8

const (
	exprValue     exprKind = iota // a projection's path, url, domain or command
	exprAction                    // a projection's action, where a bare word stands for itself
	exprFlag                      // a projection's when or recursive
	exprCondition                 // a rule's when, which also sees the subject and the history
)

type exprKey struct {
	source string
	kind   exprKind
}

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	exprKey
	// The commonest expressions need no virtual machine: a constant, a list of actions, or args.NAME.
	constant any
	argument string

	once    sync.Once
	err     error
	program *vm.Program
	usage
}

// usage is what an expression reads.
type usage struct {
	keys    []string // top-level arguments
	names   []string // members of objects at any depth
	fields  []string // of the subject
	allArgs bool
	subject bool
	history bool
}

// variables are the names that an expression can use.
type variables struct {
	Args      map[string]any `expr:"args"`
	Tool      string         `expr:"tool"`
	Namespace string         `expr:"namespace"`
	Principal string         `expr:"principal"`
	Read      string         `expr:"read"`
	Write     string         `expr:"write"`
	Delete    string         `expr:"delete"`
	Scope     string         `expr:"scope"`
	Action    string         `expr:"action"`
	Path      string         `expr:"path"`
	URL       string         `expr:"url"`
	Domain    string         `expr:"domain"`
	Command   string         `expr:"command"`
	Recursive bool           `expr:"recursive"`
	History   any            `expr:"$history"`
}

// CompileCondition compiles a rule's when.
func CompileCondition(source string) (*Expr, error) {
	e := newExpr(exprKey{source, exprCondition})
	return e, e.compile()
}

func newExpr(key exprKey) *Expr {
	e := &Expr{exprKey: key}
	source := strings.TrimSpace(key.source)
	name, isArgument := strings.CutPrefix(source, "args.")
	switch {
	case isArgument && isIdentifier(name):
		e.argument, e.keys = name, []string{name}
	case key.kind >= exprFlag && (source == "true" || source == "false"):
		e.constant = source == "true"
	case key.kind == exprAction && isIdentifier(source) && source != "tool" && source != "args":
		e.constant = source
	}
	return e
}

func isIdentifier(s string) bool {
	for i := range len(s) {
		if c := s[i]; !isLetter(c) && c != '_' && (i == 0 || !isDigit(c)) {
			return false
		}
	}
	return s != ""
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

func (e *Expr) compile() error {
	if e.constant != nil || e.argument != "" {
		return nil
	}
	e.once.Do(func() {
		patch := &hardener{usage: &e.usage, kind: e.kind}
		options := append(functions(), expr.Env(&variables{}), expr.Patch(patch))
		program, err := expr.Compile(e.source, options...)
		e.allArgs = e.allArgs || patch.argsUses != patch.argsKeyed
		switch {
		case patch.err != nil:
			err = patch.err
		case err != nil:
			err = e.explain(err)
		default:
			err = e.checkResult(program)
		}
		if e.program = program; err != nil {
			e.err = fmt.Errorf("bad expression %q: %w", e.source, err)
		}
	})
	return e.err
}

// checkResult refuses an expression whose type is known and cannot be right.
func (e *Expr) checkResult(program *vm.Program) error {
	switch kind := program.Node().Type().Kind(); {
	case kind == reflect.Interface:
	case e.kind >= exprFlag && kind != reflect.Bool:
		return errors.New("it must be true or false, as in args.mode == 'dry'")
	case e.kind < exprFlag && kind != reflect.String && kind != reflect.Slice:
		return errors.New("it must give a string or a list of strings")
	}
	return nil
}

// explain adds the likely fix to a compiler's error.
func (e *Expr) explain(err error) error {
	message := plain(err).Error()
	if name, ok := strings.CutPrefix(message, "unknown name "); ok {
		known := []string{"args", "tool", "namespace", "principal", "prior", "flagged", "action", "path", "url", "domain", "command", Read, Write, Delete}
		if near := schema.Nearest(name, known, 1); len(near) > 0 {
			return fmt.Errorf("%s; did you mean %s?", message, near[0])
		}
		return fmt.Errorf("%s; write args.%s for an argument, or '%[2]s' for the text", message, name)
	}
	if e.kind == exprValue && (strings.HasPrefix(e.source, "/") || strings.HasPrefix(e.source, "~") || strings.Contains(e.source, "://")) {
		return fmt.Errorf("%s; fixed text needs quotes of its own, as in \"'/srv/data'\"", message)
	}
	return errors.New(message)
}

// plain drops the excerpt of source that expr puts under its messages.
func plain(err error) error {
	located, ok := errors.AsType[*file.Error](err)
	if !ok {
		return err
	}
	if cause := located.Unwrap(); cause != nil {
		return cause
	}
	return errors.New(located.Message)
}

// String returns the expression as it was written.
func (e *Expr) String() string { return e.source }

// Arguments returns the top-level arguments that the expression reads, or all.
func (e *Expr) Arguments() (keys []string, all bool) {
	if e.compile() != nil {
		return nil, true
	}
	return e.keys, e.allArgs
}

// UsesHistory reports whether a condition calls prior or flagged.
func (e *Expr) UsesHistory() bool { return e.history }

// ReadsSubject reports whether a condition can differ between the subjects of one call.
func (e *Expr) ReadsSubject() bool { return e.subject }

// ReadsField reports whether a condition names a field of the subject, such as path.
func (e *Expr) ReadsField(name string) bool { return slices.Contains(e.fields, name) }

// Holds evaluates a condition about s, which may be nil. Anything but true or false is an error.
func (e *Expr) Holds(env *Env, s *Subject) (bool, error) {
	if len(env.call.Altered) > 0 {
		if err := env.call.alteredAmong(e.Arguments()); err != nil {
			return false, err
		}
	}
	value, err := e.eval(env, s)
	if err != nil {
		return false, err
	}
	holds, ok := value.(bool)
	switch {
	case value == nil:
		return false, errors.New("its value is missing")
	case !ok:
		return false, fmt.Errorf("it gives %s, not true or false", kindOf(value))
	}
	return holds, nil
}

// wrongType is the kind of value that stood where a string should.
type wrongType string

func (w wrongType) Error() string { return "is " + string(w) + ", not a string or a list of strings" }

// unfit is a function's refusal of an argument, in words that need no context.
type unfit string

func (u unfit) Error() string { return string(u) }

// askError is how ask(reason) leaves an expression.
type askError string

func (a askError) Error() string { return string(a) }

// strings appends the expression's string, or its list of strings.
func (e *Expr) strings(env *Env, dst []string) ([]string, error) {
	if e.argument != "" {
		if raw, err := env.argument(e.argument, e.keys); err != nil {
			return dst, err
		} else if raw.IsString() {
			return append(dst, raw.Str()), nil
		}
	}
	value, err := e.eval(env, nil)
	if err != nil {
		return dst, err
	}
	return appendStrings(dst, value)
}

func appendStrings(dst []string, value any) ([]string, error) {
	switch v := value.(type) {
	case nil:
		return dst, errMissing
	case string:
		return append(dst, v), nil
	case []string:
		return append(dst, v...), nil
	case []any:
		for _, element := range v {
			text, ok := element.(string)
			if !ok {
				return dst, wrongType("a list that holds " + kindOf(element))
			}
			dst = append(dst, text)
		}
		return dst, nil
	}
	return dst, wrongType(kindOf(value))
}

package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/expr-lang/expr/vm"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// maxArgumentDepth bounds the nesting of an argument that an expression reads.
const maxArgumentDepth = 64

// ErrCaseVariant marks a key that differs only in case from one that the gateway reads. Some
// servers match keys without regard to case, and would act on a value that was never judged.
var ErrCaseVariant = errors.New("differs only in case")

// History is what one caller did before. A window of 0 means ever.
type History interface {
	// Prior reports whether a call whose ns:name matches pattern was forwarded within the window.
	Prior(pattern string, window time.Duration) bool
	// Flagged reports whether a result was flagged within the window.
	Flagged(window time.Duration) bool
}

// Env is one call as expressions see it. It decodes only the arguments that they read. It is not safe for concurrent use.
type Env struct {
	call    *Call
	history History
	indexed bool
	index   []member
	memos   []memo
	vars    variables
	machine vm.VM
}

type member struct {
	key   []byte
	value rawjson.Value
}

// memo keeps a call with many subjects from decoding an argument, or judging it, once for each.
type memo struct {
	expr    *Expr
	args    map[string]any
	value   any
	err     error
	settled bool
}

var envs = sync.Pool{New: func() any { return new(Env) }}

// NewEnv returns an Env for the call. The history may be nil.
func NewEnv(c *Call, h History) *Env {
	env := envs.Get().(*Env)
	env.call, env.history = c, h
	return env
}

// Release ends the use of env.
func (env *Env) Release() {
	if cap(env.index) > 1024 {
		return
	}
	if len(env.memos) > 0 {
		clear(env.memos)
		clear(env.machine.Stack[:cap(env.machine.Stack)])
		env.memos, env.vars = env.memos[:0], variables{}
	}
	clear(env.index)
	env.call, env.history, env.index, env.indexed = nil, nil, env.index[:0], false
	envs.Put(env)
}

// members returns the top-level arguments, having passed over their bytes only once.
func (env *Env) members() []member {
	if !env.indexed {
		env.indexed = true
		for key, value := range env.call.Args.Members() {
			env.index = append(env.index, member{key, value})
		}
	}
	return env.index
}

// argument returns the argument called name, one of the names that are read.
func (env *Env) argument(name string, read []string) (found rawjson.Value, err error) {
	for _, m := range env.members() {
		if string(m.key) == name {
			found = m.value
		} else if err := checkCase(m.key, read); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func checkCase(key []byte, read []string) error {
	for _, name := range read {
		if bytes.EqualFold(key, []byte(name)) && !slices.Contains(read, string(key)) {
			return caseVariant(key, name)
		}
	}
	return nil
}

func caseVariant(key []byte, name string) error {
	return fmt.Errorf("the key %s %w from %q; spell it that way, once", Quote(string(key)), ErrCaseVariant, name)
}

func (e *Expr) eval(env *Env, s *Subject) (any, error) {
	if e.constant != nil {
		return e.constant, nil
	}
	if err := e.compile(); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(env.memos, func(m memo) bool { return m.expr == e })
	if i < 0 {
		args, err := e.decodeArguments(env)
		i, env.memos = len(env.memos), append(env.memos, memo{expr: e, args: args, err: err, settled: err != nil})
	}
	m := &env.memos[i]
	switch {
	case m.settled:
		return m.value, m.err
	case e.argument != "":
		return m.args[e.argument], nil
	}
	c := env.call
	env.vars = variables{
		Args: m.args, Tool: c.Name, Namespace: c.Namespace, Principal: c.CallerID(),
		Read: Read, Write: Write, Delete: Delete, History: env.history,
	}
	if v := &env.vars; s != nil {
		v.Scope, v.Action, v.Path, v.Recursive = s.Scope, s.Action, cmp.Or(s.Real, s.Path), s.Recursive
		v.URL, v.Domain, v.Command = s.URL, s.Domain, s.Command
	}
	if m.value, m.err = env.machine.Run(e.program, &env.vars); m.err != nil {
		m.err = plain(m.err)
	}
	m.settled = !e.subject
	return m.value, m.err
}

func (e *Expr) decodeArguments(env *Env) (map[string]any, error) {
	if len(e.keys) == 0 && !e.allArgs {
		return nil, nil
	}
	read := e.keys
	if e.allArgs {
		read = slices.Concat(e.keys, e.names)
	}
	args := make(map[string]any, len(e.keys))
	for _, m := range env.members() {
		if err := checkCase(m.key, read); err != nil {
			return nil, err
		}
		if e.allArgs || slices.Contains(e.keys, string(m.key)) {
			value, err := e.decode(m.value, 0)
			if err != nil {
				return nil, err
			}
			args[string(m.key)] = value
		}
	}
	return args, nil
}

// decode gives integers as int, so that those of 64 bits compare exactly.
func (e *Expr) decode(raw rawjson.Value, depth int) (any, error) {
	switch {
	case depth > maxArgumentDepth:
		return nil, fmt.Errorf("an argument is nested more than %d deep", maxArgumentDepth)
	case raw.IsNull():
		return nil, nil
	case raw.IsString():
		return raw.Str(), nil
	case raw[0] == 't' || raw[0] == 'f':
		return raw.IsTrue(), nil
	case raw.IsArray():
		list := []any{}
		for element := range raw.Elements() {
			value, err := e.decode(element, depth+1)
			if err != nil {
				return nil, err
			}
			list = append(list, value)
		}
		return list, nil
	case raw.IsObject():
		object := map[string]any{}
		for key, element := range raw.Members() {
			value, err := e.decode(element, depth+1)
			if err = cmp.Or(err, checkCase(key, e.names)); err != nil {
				return nil, err
			}
			object[string(key)] = value
		}
		return object, nil
	}
	if n, err := strconv.Atoi(string(raw)); err == nil {
		return n, nil
	}
	n, _ := strconv.ParseFloat(string(raw), 64) // out of range gives an infinity, which compares as it should
	return n, nil
}

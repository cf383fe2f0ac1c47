package project

import (
	"errors"
	"fmt"

	"vanzik.dev/mcp-gateway/schema"
)

var errMissing = errors.New("is missing")

// project adds the subjects of each of the mapping's projections.
func (r *run) project(m *mapping) {
	for i := range m.projections {
		one := &m.projections[i]
		r.pos = one.pos
		if err := r.evaluate(one); err != nil {
			r.refuse(one.scope, "%v", err)
		}
	}
	pairTrees(r.out[r.start:])
}

func (r *run) evaluate(p *projection) error {
	if p.when != nil {
		if holds, err := p.when.Holds(r.env, nil); err != nil || !holds {
			return describe(p.when, err)
		}
	}
	var valueBuf, actionBuf [3]string
	values, actions := valueBuf[:1], actionBuf[:0]
	var err error
	if p.value != nil {
		values, err = p.value.strings(r.env, values[:0])
		if reason, asked := errors.AsType[askError](err); asked {
			r.add(Subject{Scope: p.scope, Ask: string(reason), Hold: Mentioned})
			return nil
		}
		if p.optional && errors.Is(err, errMissing) {
			return nil
		}
		if err != nil {
			return describe(p.value, err)
		}
	}
	switch {
	case p.action != nil:
		if actions, err = p.action.strings(r.env, actions); err == nil && len(actions) == 0 {
			err = errMissing
		}
		if err != nil {
			return describe(p.action, err)
		}
	case p.field == fieldPath:
		actions = append(actions, verbOf(r.call.Name).action())
	default:
		actions = append(actions, "")
	}
	recursive := false
	if p.recursive != nil {
		holds, err := p.recursive.Holds(r.env, nil)
		if errors.Is(err, ErrCaseVariant) {
			return err
		}
		recursive = holds || err != nil
	}
	for _, value := range values {
		if r.full() {
			break
		}
		if err := r.value(p, value, actions, recursive); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) value(p *projection, value string, actions []string, recursive bool) error {
	switch {
	case p.field == fieldPath:
		for _, action := range actions {
			if !isFileAction(action) {
				return fmt.Errorf("%s gives the action %s; it must be read, write or delete", p.action.source, Quote(action))
			}
		}
		from := len(r.out)
		r.path(value, r.own(r.site.baseDir), Subject{Action: actions[0], Recursive: recursive})
		for to, i := len(r.out), 1; i < len(actions); i++ {
			r.repeat(from, to, actions[i], Checked)
		}
		r.linksThemselves(from)
	case p.field == fieldURL:
		r.url(p.scope, value, Read)
	case p.field == fieldDomain:
		r.domain(p.scope, value)
	case p.scope == schema.ScopeShell:
		r.shell(value)
	default:
		for _, action := range actions {
			r.add(Subject{Scope: p.scope, Command: value, Action: action})
		}
	}
	return nil
}

// describe turns an expression's failure into a reason that a model can act on.
func describe(e *Expr, err error) error {
	var wrong wrongType
	switch {
	case err == nil, errors.Is(err, ErrCaseVariant), errors.As(err, new(unfit)):
		return err
	case err == errMissing, errors.As(err, &wrong): //nolint:errorlint // a wrapped one already names what is missing
		return fmt.Errorf("%s %w, so the gateway cannot tell what the call would act on", e.source, err)
	}
	return fmt.Errorf("cannot evaluate %s: %w", e.source, err)
}

// pairTrees tells each recursive write where its contents come from, if the call has exactly one such source.
// A renamed file makes no tree, and a moved directory brings its names along.
func pairTrees(subjects []Subject) {
	var source *Subject
	for i := range subjects {
		s := &subjects[i]
		if s.Path == "" || s.Action == Write || s.Hold != Checked || !s.Tree {
			continue
		}
		if source == nil || source.Path == s.Path {
			source = s
		} else {
			source = &Subject{} // several: what arrives is not known
			break
		}
	}
	for i := range subjects {
		if s := &subjects[i]; source != nil && s.Hold == Checked && s.Recursive && s.Action == Write && s.Path != source.Path {
			s.Tree, s.From, s.Unseen = true, source.Real, source.Real == ""
		}
	}
}

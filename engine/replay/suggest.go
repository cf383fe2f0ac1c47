package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// maxSubjects bounds a suggestion, and with it the memory that making one takes.
	maxSubjects = 10_000
	// maxNotes is how many kinds of call are named among those that a suggestion does not allow.
	maxNotes = 50
)

// Suggestion is a drop-in that allows recorded calls by their exact subjects.
type Suggestion struct {
	YAML  string `json:"yaml"`
	Calls int    `json:"calls"`
	// LeftOut calls have no rules in the drop-in. Asking ones do, but a person must still approve them.
	LeftOut int `json:"left_out"`
	Asking  int `json:"asking"`
}

// need is one subject that one principal's calls must be allowed.
type need struct {
	principal, scope string
	// One of these is the subject.
	path, url, domain, command string
	action                     string
	tree                       bool
}

type usage struct {
	calls int
	// missing is true if the config does not allow it now.
	missing bool
}

// note is why calls of a tool are not simply allowed.
type note struct{ tool, why string }

type suggester struct {
	Suggestion
	config *schema.Config
	needs  map[need]usage
	notes  map[note]int
}

// Suggest returns the narrowest drop-in that allows the chosen calls. It leaves out those that a rule or a person
// denies, since no allow could or should open them, and those whose subjects the log does not hold.
func Suggest(ctx context.Context, o Options) (Suggestion, error) {
	s := suggester{config: o.Config, needs: map[need]usage{}, notes: map[note]int{}}
	runs := func(c *judged) bool { return wouldRun(c) || s.objection(c) == "" && !obstacle(c.Checks[0].MatchedRule) }
	for c, err := range judgeAll(ctx, &o, runs) {
		if err != nil {
			return Suggestion{}, err
		}
		if s.add(c); len(s.needs) > maxSubjects {
			return Suggestion{}, fmt.Errorf("the calls name more than %d subjects, too many to list; choose fewer with --since, --tool or --principal", maxSubjects)
		}
	}
	s.YAML = s.dropIn()
	return s.Suggestion, nil
}

// objection says why a call gets no rules, or is empty.
func (s *suggester) objection(c *judged) string {
	switch deciding := c.verdict.Deciding; {
	case c.Remote:
		return "another machine made it"
	case c.doubt != "":
		return c.doubt
	case deciding.Decision == policy.Deny && !deciding.Unmatched:
		return "denied by " + deciding.MatchedRule
	case slices.ContainsFunc(c.Checks, func(was audit.Check) bool { return was.MatchedRule == "deny:approved" }):
		return "a person denied it"
	case s.config.Upstreams[c.Namespace] == nil:
		return "the config has no such upstream"
	case s.principal(c) == "":
		return "the config has no principal " + project.Quote(c.Principal)
	}
	return ""
}

// principal returns a name by which a rule set can select the caller, or "".
func (s *suggester) principal(c *judged) string {
	for _, name := range c.caller.Names {
		if name == schema.LocalPrincipal || name == schema.AnonymousPrincipal || s.config.Principals[name] != nil {
			return name
		}
	}
	return ""
}

func (s *suggester) add(c *judged) {
	s.Calls++
	if why := s.objection(c); why != "" {
		s.LeftOut++
		s.note(c, "left out: "+why)
		return
	}
	asks := ""
	for i := range c.verdict.Checks {
		check := &c.verdict.Checks[i]
		subject := check.Subject
		// An allow ends the questions that are asked only for want of one.
		byDefault := check.MatchedRule == "require_approval:"+subject.Scope+":default" ||
			subject.Otherwise != "" && check.MatchedRule == "require_approval:"+subject.Scope+":unknown"
		if check.Decision == policy.RequireApproval && !byDefault {
			asks = check.MatchedRule
		} else if check.Doubt != "" || subject.Ask != "" {
			asks = "what cannot be known about the " + subject.Scope + " subject"
		}
		if subject.Hold != project.Checked {
			continue
		}
		n := needOf(s.principal(c), subject)
		used := s.needs[n]
		s.needs[n] = usage{used.calls + 1, used.missing || check.Unmatched || byDefault}
	}
	if asks != "" {
		s.Asking++
		s.note(c, "still needs approval, for "+asks)
	}
}

func needOf(principal string, s *project.Subject) need {
	n := need{principal: principal, scope: s.Scope}
	switch {
	case s.Path != "":
		n.path, n.action, n.tree = cmp.Or(s.Real, s.Path), s.Action, s.Tree
	case s.URL != "":
		n.url = s.URL
	case s.Domain != "":
		n.domain = s.Domain
	default:
		n.command, n.action = s.Command, s.Action
	}
	return n
}

func (s *suggester) note(c *judged, why string) {
	n := note{c.call.ID, why}
	if _, known := s.notes[n]; !known && len(s.notes) >= maxNotes {
		n = note{"other calls", "left out, or still need approval"}
	}
	s.notes[n]++
}

package engine

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

// projectRemote gathers the subjects: those that this config's own mapping finds in the arguments, and those that the client sent.
// The first keeps a client with a weaker mapping, or with none, from passing this server's rules unseen.
func (c *call) projectRemote() step {
	r, projector, j := c.remote, c.snap.projector, c.judged
	j.Subjects, r.owners = j.Subjects[:0], r.owners[:0]
	var sent []guard.Subject
	if r.Call != nil {
		sent = r.Call.Subjects
	}
	if guard.IsCall(r.Scope) {
		j.Subjects = withoutWhatIsSent(projector.Foreign(&c.subject, j.Subjects), sent)
		r.owners = append(r.owners, make([]int, len(j.Subjects))...)
		if first := &j.Subjects[0]; !slices.ContainsFunc(sent, needsAllow) && projector.ReadsAltered(&c.subject) {
			first.Ask = cmp.Or(first.Ask, "an argument that says what the call acts on arrived redacted or cut")
		}
	} else {
		sent = []guard.Subject{r.Subject()}
	}
	for _, s := range sent {
		j.Subjects = projector.Remote(&c.subject, project.Subject{
			Scope: s.Scope, Command: s.Command, Action: s.Action, Path: s.Path, URL: s.URL, Domain: s.Domain,
			Recursive: s.Recursive && !s.File, Hold: holdOf(s),
		}, j.Subjects)
		for len(r.owners) < len(j.Subjects) {
			r.owners = append(r.owners, s.Check)
		}
		if len(j.Subjects) > maxRemoteSubjects {
			return c.refuse(refusal{rule: "deny:gateway:refused", reason: fmt.Sprintf("the call names more than %d paths, URLs or commands; split it", maxRemoteSubjects)})
		}
	}
	return next
}

// maxRemoteSubjects leaves room for a call's subjects in a few spellings each.
const maxRemoteSubjects = 4 * project.MaxSubjects

func needsAllow(s guard.Subject) bool { return s.Hold == "" }

func holdOf(s guard.Subject) project.Hold {
	switch s.Hold {
	case guard.Mentioned:
		return project.Mentioned
	case guard.Suspected:
		return project.Suspected
	}
	return project.Checked
}

// withoutWhatIsSent drops those of this server's own subjects that the client sent too. It knows them better,
// having the disk and the unredacted arguments. One that it did not account for stays, and is refused if it cannot be understood here.
func withoutWhatIsSent(own []project.Subject, sent []guard.Subject) []project.Subject {
	if len(own) == 1 {
		return own
	}
	// Sorted backwards, the subjects that end alike stand together.
	var keys []string
	for _, s := range sent {
		if needsAllow(s) || s.Path != "" && s.Check > 0 { // the latter is a checked path as it was written
			value := "\x00" + cmp.Or(s.Path, s.URL, s.Domain, s.Command)
			if keys = append(keys, endingKey(s.Scope, s.Action, false, value)); s.Recursive {
				keys = append(keys, endingKey(s.Scope, s.Action, true, value))
			}
		}
	}
	slices.Sort(keys)
	redacted := 0
	rest := slices.DeleteFunc(own[1:], func(s project.Subject) bool {
		value := cmp.Or(s.Path, s.URL, s.Domain, s.Command)
		ending := "\x00" + value
		switch {
		case s.Hold != project.Checked || value == "":
			return false
		case strings.Contains(value, redact.Mark) && redacted < maxRedactedSubjects:
			redacted++
			return sentUnredacted(&s, strings.ReplaceAll(value, redact.Mark, "*"), sent)
		case s.Path != "" && !path.IsAbs(s.Path) && !project.IsWindowsPath(s.Path):
			ending = strings.TrimSuffix(path.Clean("/"+strings.TrimPrefix(s.Path, "~")), "/")
		case s.Refuse != "" || s.Ask != "":
			return false
		}
		key := endingKey(s.Scope, s.Action, s.Recursive, ending)
		i, _ := slices.BinarySearch(keys, key)
		return i < len(keys) && strings.HasPrefix(keys[i], key)
	})
	return own[:1+len(rest)]
}

func endingKey(scope, action string, recursive bool, value string) string {
	backwards := []byte(value)
	slices.Reverse(backwards)
	return fmt.Sprintf("%s\x00%s\x00%t\x00%s", scope, action, recursive, backwards)
}

// maxRedactedSubjects bounds those that are each held against all that was sent. Any more are judged as they arrived.
const maxRedactedSubjects = 64

func sentUnredacted(s *project.Subject, pattern string, sent []guard.Subject) bool {
	return slices.ContainsFunc(sent, func(exact guard.Subject) bool {
		return needsAllow(exact) && exact.Scope == s.Scope && exact.Action == s.Action && (exact.Recursive || !s.Recursive) &&
			schema.Match(pattern, cmp.Or(exact.Path, exact.URL, exact.Domain, exact.Command))
	})
}

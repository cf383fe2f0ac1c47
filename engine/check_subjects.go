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
	if len(own) == 1 || len(sent) == 0 {
		return own
	}
	index := newSentIndex(sent)
	rest := slices.DeleteFunc(own[1:], func(s project.Subject) bool {
		return s.Hold == project.Checked && s.Refuse == "" && s.Ask == "" && index.claim(&s, "\x00"+valueOf(&s), "*")
	})
	rest = slices.DeleteFunc(rest, func(s project.Subject) bool {
		switch value := valueOf(&s); {
		case s.Hold != project.Checked:
		case strings.Contains(value, redact.Mark):
			_, ending, _ := strings.CutLast(value, redact.Mark)
			return index.claim(&s, ending, strings.ReplaceAll(value, redact.Mark, "*"))
		case s.Path != "" && !path.IsAbs(s.Path) && !project.IsWindowsPath(s.Path):
			return index.claim(&s, strings.TrimSuffix(path.Clean("/"+strings.TrimPrefix(s.Path, "~")), "/"), "*")
		}
		return false
	})
	return own[:1+len(rest)]
}

func valueOf(s *project.Subject) string { return cmp.Or(s.Path, s.URL, s.Domain, s.Command) }

// maxCandidates bounds the sent subjects that one of the server's own is held against.
const maxCandidates = 256

// sentIndex finds a client's subjects by how they end. Each of its checks accounts for one value only.
type sentIndex struct {
	entries []sentEntry // sorted
	claimed map[int]string
}

type sentEntry struct {
	key, value string
	*guard.Subject
}

func newSentIndex(sent []guard.Subject) *sentIndex {
	index := &sentIndex{claimed: map[int]string{}}
	for i := range sent {
		if s := &sent[i]; needsAllow(*s) || s.Path != "" && s.Check > 0 { // the latter is a checked path as it was written
			value := cmp.Or(s.Path, s.URL, s.Domain, s.Command)
			index.entries = append(index.entries, sentEntry{endingKey(s.Scope, s.Action, "\x00"+value), value, s})
		}
	}
	slices.SortFunc(index.entries, func(a, b sentEntry) int { return strings.Compare(a.key, b.key) })
	return index
}

func endingKey(scope, action, ending string) string {
	backwards := []byte(ending)
	slices.Reverse(backwards)
	return scope + "\x00" + action + "\x00" + string(backwards)
}

// claim reports whether a sent subject with this ending, and that matches the pattern, is free to stand for s.
func (x *sentIndex) claim(s *project.Subject, ending, pattern string) bool {
	key := endingKey(s.Scope, s.Action, ending)
	first, _ := slices.BinarySearchFunc(x.entries, key, func(e sentEntry, key string) int { return strings.Compare(e.key, key) })
	for _, e := range x.entries[first:min(len(x.entries), first+maxCandidates)] {
		if !strings.HasPrefix(e.key, key) {
			break
		}
		if cmp.Or(x.claimed[e.Check], valueOf(s)) == valueOf(s) && (e.Recursive || !s.Recursive) && schema.Match(pattern, e.value) {
			x.claimed[e.Check] = valueOf(s)
			return true
		}
	}
	return false
}

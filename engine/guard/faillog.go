package guard

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/redact"
)

const (
	failLogName     = "fail-audit.jsonl"
	failLogVersion  = 1
	maxFailLogBytes = 256 << 20
	maxLoggedText   = 4 << 10
)

// failLog records the checks that were denied because the server was unreachable.
type failLog struct {
	path     string
	redactor func() *redact.Redactor
	mu       sync.Mutex
}

// failEntry is one line, with the names that an audit entry has.
type failEntry struct {
	Version   int           `json:"v"`
	Timestamp time.Time     `json:"timestamp"`
	SessionID string        `json:"session_id,omitempty"`
	AgentID   string        `json:"agent_id,omitempty"`
	Transport string        `json:"transport"`
	Request   audit.Request `json:"request"`
	Result    audit.Result  `json:"result"`
}

func (l *failLog) record(requests []audit.Request, results []audit.Result) error {
	var redactor *redact.Redactor
	if l.redactor != nil {
		redactor = l.redactor()
	}
	var lines []byte
	for i, result := range results {
		if result.MatchedRule != RuleUnreachable {
			continue
		}
		request := redacted(requests[i], redactor, lines == nil)
		result.Reason = redactor.Text(result.Reason)
		entry, err := json.Marshal(failEntry{failLogVersion, time.Now().UTC(), request.SessionID, request.AgentID, "mcp_gateway", request, result}, json.Deterministic(true))
		if err != nil {
			return err
		}
		lines = append(append(lines, entry...), '\n')
	}
	return l.write(lines)
}

// redacted returns r fit for a file. The arguments stay in meta alone, and only if withArguments.
func redacted(r audit.Request, redactor *redact.Redactor, withArguments bool) audit.Request {
	clean := func(s string) string { return strings.ToValidUTF8(redactor.Prefix(s, maxLoggedText), "\uFFFD") }
	for _, field := range []*string{&r.Scope, &r.Command, &r.Action, &r.Path, &r.URL, &r.Domain, &r.AgentID, &r.SessionID, &r.ApprovalID} {
		*field = clean(*field)
	}
	meta := make(map[string]string, len(r.Meta))
	for key, value := range r.Meta {
		switch name, isArgument := strings.CutPrefix(key, "arg_"); {
		case isArgument && !withArguments:
		case redact.SecretName(name):
			meta[clean(key)] = redact.Mark
		default:
			meta[clean(key)] = clean(value)
		}
	}
	r.Meta, r.Arguments, r.Redacted, r.Cut = meta, nil, nil, nil
	return r
}

// write appends in one piece, as processes share the file, and opens it each time, so that it can be rotated.
func (l *failLog) write(lines []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if info, statErr := file.Stat(); statErr == nil && info.Size() >= maxFailLogBytes {
		err = fmt.Errorf("%s has reached %d MiB; move it away", l.path, maxFailLogBytes>>20)
	} else {
		_, err = file.Write(lines)
	}
	return errors.Join(err, file.Close())
}

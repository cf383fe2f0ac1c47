package audit

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
)

const (
	// maxLabel cuts identifiers, which callers choose and every line repeats.
	maxLabel = 256
	// maxText cuts subjects, reasons and event fields, unless max_arg_bytes is larger.
	maxText = 4 << 10
	// maxListed bounds findings, groups and event fields.
	maxListed = 64
	// repeatBudget is how much a call may spend on repeating its arguments in check after check.
	repeatBudget = 64 << 10

	transport = "mcp_gateway"
)

// connection tells this process's requests from those of others.
var connection = sync.OnceValue(func() string { return randomHex(8) })

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	rand.Read(b)
	return hex.EncodeToString(b)
}

// encoder builds the bodies of entries: each is a line without its timestamp and chain fields.
// Members that a [Filter] reads come before any whose names a caller chooses.
type encoder struct {
	out      []byte
	redactor *redact.Redactor
	maxArg   int

	// Pieces that every check of a call repeats.
	head, ids, meta []byte
	tool            []byte // quoted
	nameAltered     bool
	args            arguments

	// recent spares the names and reasons that call after call repeats from being redacted and quoted again.
	recent [64]quotedLabel
}

type quotedLabel struct {
	text    string
	quoted  []byte
	altered bool
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func newEncoder(r *redact.Redactor, maxArg int) *encoder {
	e := encoders.Get().(*encoder)
	if e.redactor != r {
		e.recent = [len(e.recent)]quotedLabel{}
	}
	e.out, e.redactor, e.maxArg = e.out[:0], r, maxArg
	return e
}

func (e *encoder) release() {
	if cap(e.out) <= maxSpare {
		encoders.Put(e)
	}
}

// clean redacts s and cuts it at limit.
func (e *encoder) clean(s string, limit int) string {
	if len(s) <= limit {
		return e.redactor.Text(s)
	}
	return e.redactor.Prefix(s, limit) + cutMark + strconv.Itoa(len(s)) + " bytes]"
}

func (e *encoder) textLimit() int { return max(maxText, e.maxArg) }

// quote appends s redacted, cut at limit, which is at least maxLabel, and quoted.
func (e *encoder) quote(dst []byte, s string, limit int) (_ []byte, altered bool) {
	if s == "" || len(s) > maxLabel {
		cleaned := e.clean(s, limit)
		return appendString(dst, cleaned), cleaned != s
	}
	known := &e.recent[(len(s)+7*int(s[0])+31*int(s[len(s)/2])+int(s[len(s)-1]))%len(e.recent)]
	if known.text != s {
		cleaned := e.clean(s, limit)
		*known = quotedLabel{s, appendString(known.quoted[:0], cleaned), cleaned != s}
	}
	return append(dst, known.quoted...), known.altered
}

// field appends a value after its lead, even if it is empty.
func (e *encoder) field(dst []byte, lead, s string, limit int) []byte {
	dst, _ = e.quote(append(dst, lead...), s, limit)
	return dst
}

// label appends an identifier after its lead, such as `,"principal":`, unless it is empty.
func (e *encoder) label(dst []byte, lead, s string) []byte {
	if s == "" {
		return dst
	}
	return e.field(dst, lead, s, maxLabel)
}

// text is label for longer values.
func (e *encoder) text(dst []byte, lead, s string) []byte {
	if s == "" {
		return dst
	}
	return appendString(append(dst, lead...), e.clean(s, e.textLimit()))
}

// own is label for values that the gateway made up, which need no redaction.
func own(dst []byte, lead, s string) []byte {
	if s == "" {
		return dst
	}
	return appendString(append(dst, lead...), s[:min(len(s), maxLabel)])
}

func appendString(dst []byte, s string) []byte { return rawjson.AppendString(dst, s) }

func (e *encoder) list(dst []byte, lead string, items []string) []byte {
	if len(items) == 0 {
		return dst
	}
	dst = append(append(dst, lead...), '[')
	for _, item := range items[:min(len(items), maxListed)] {
		dst = append(appendString(dst, e.clean(item, maxLabel)), ',')
	}
	dst[len(dst)-1] = ']'
	return dst
}

// describe fills in the pieces that identify a call.
func (e *encoder) describe(c *Call, now time.Time) {
	var namespaceAltered bool
	e.meta, namespaceAltered = e.quote(append(e.meta[:0], `,"meta":{"namespace":`...), c.Namespace, maxLabel)
	e.tool = append(e.tool[:0], e.meta[len(`,"meta":{"namespace":`):len(e.meta)-1]...)
	if c.Namespace != "" {
		e.tool = append(e.tool, ':')
	}
	e.meta = append(e.meta, `,"tool_name":`...)
	nameAt := len(e.meta)
	e.meta, e.nameAltered = e.quote(e.meta, c.Name, e.textLimit())
	e.nameAltered = e.nameAltered || namespaceAltered
	e.tool = append(e.tool, e.meta[nameAt+1:]...)

	e.ids = e.field(e.ids[:0], `,"session_id":`, c.SessionID, maxLabel)
	e.ids = e.field(e.ids, `,"agent_id":`, c.AgentID, maxLabel)

	h := e.label(e.head[:0], `,"call_id":`, c.ID)
	e.meta = append(e.meta, h...)
	h = append(h, e.ids...)
	h = e.label(h, `,"host_session":`, c.HostSession)
	h = e.field(h, `,"principal":`, c.Principal, maxLabel)
	h = append(append(h, `,"tool":`...), e.tool...)
	h = e.label(h, `,"config_hash":`, c.ConfigHash)
	h = own(h, `,"trace_id":`, c.TraceID)
	h = append(h, `,"transport":"`+transport+`","duration_ms":`...)
	var micros int64
	if !c.Start.IsZero() {
		micros = max(0, now.Sub(c.Start).Microseconds())
	}
	e.head = appendDigits(append(strconv.AppendInt(h, micros/1000, 10), '.'), int(micros%1000), 3)
}

func appendDigits(dst []byte, n, width int) []byte {
	dst = append(dst, "000000"[:width]...)
	for i := len(dst) - 1; n > 0; i, n = i-1, n/10 {
		dst[i] = byte('0' + n%10)
	}
	return dst
}

// prepare fills in every piece that a call's checks share.
func (e *encoder) prepare(c *Call, now time.Time) {
	e.describe(c, now)
	e.meta = append(append(append(e.meta, `,"transport":"`+transport+`","gateway_connection":"`...), connection()...), '"')
	e.args.encode(c.Args, e.redactor, e.maxArg)
}

func (e *encoder) checks(c *Call, checks []Check, now time.Time) {
	e.prepare(c, now)
	for i := range checks {
		check := &checks[i]
		out := append(append(e.out, `,"type":"check"`...), e.head...)
		if i == 0 {
			out = e.summary(out, c, checks)
		}
		out = append(out, `,"result":{"schema_version":"v1","decision":`...)
		out = appendString(out, strings.ToUpper(check.Decision))
		out = e.field(out, `,"reason":`, check.Reason, e.textLimit())
		out = e.field(out, `,"matched_rule":`, check.MatchedRule, maxText)
		out = e.label(out, `,"approval_id":`, check.ApprovalID)
		out = e.text(out, `,"approval_url":`, check.ApprovalURL)
		out = e.request(append(out, `},"request":`...), c, check, i)
		e.out = append(out, '\n')
	}
}

func (e *encoder) summary(out []byte, c *Call, checks []Check) []byte {
	decision := Allow
	for i := range checks {
		switch strings.ToUpper(checks[i].Decision) {
		case Allow:
		case RequireApproval:
			if decision == Allow {
				decision = RequireApproval
			}
		default:
			decision = Deny
		}
	}
	out = append(append(out, `,"call":{"decision":"`...), decision...)
	out = strconv.AppendInt(append(out, `","checks":`...), int64(len(checks)), 10)
	if c.Remote {
		out = append(out, `,"remote":true`...)
	}
	if c.Policy != decision {
		out = e.label(out, `,"policy":`, c.Policy)
	}
	if c.Scope != checks[0].Scope {
		out = e.label(out, `,"scope":`, c.Scope)
	}
	out = e.list(out, `,"groups":`, c.Groups)
	if e.nameAltered {
		out = append(out, `,"name_altered":true`...)
	}
	return append(out, '}')
}

// request appends the [Request] of a call's nth check.
func (e *encoder) request(out []byte, c *Call, check *Check, nth int) []byte {
	out = e.label(append(out, `{"schema_version":"v1"`...), `,"scope":`, check.Scope)
	if check.Command == "" || c.isNamed(check.Command) {
		out = append(append(out, `,"command":`...), e.tool...)
	} else {
		out = e.text(out, `,"command":`, check.Command)
	}
	out = e.label(out, `,"action":`, check.Action)
	out = e.text(out, `,"path":`, check.Path)
	out = e.text(out, `,"url":`, check.URL)
	out = e.label(out, `,"domain":`, check.Domain)
	out = append(out, e.ids...)
	approval := cmp.Or(c.ApprovalID, check.ApprovalID)
	out = e.label(out, `,"approval_id":`, approval)
	out = e.label(append(out, e.meta...), `,"approval_id":`, approval)
	if nth*len(e.args.meta) <= repeatBudget {
		out = append(out, e.args.meta...)
	} else {
		out = append(out, `,"args_omitted":"see the call's first check"`...)
	}
	if out = append(out, '}'); nth == 0 {
		out = e.args.appendTyped(out)
	}
	return append(out, '}')
}

// isNamed reports whether s is the call's ns:name.
func (c *Call) isNamed(s string) bool {
	n := len(c.Namespace)
	return len(s) > n && s[n] == ':' && s[:n] == c.Namespace && s[n+1:] == c.Name
}

func (e *encoder) outcome(c *Call, o *Outcome, now time.Time) {
	e.describe(c, now)
	out := append(append(e.out, `,"type":"outcome"`...), e.head...)
	out = appendString(append(out, `,"outcome":{"status":`...), o.Status)
	out = e.text(out, `,"detail":`, o.Detail)
	if o.ResultBytes > 0 {
		out = strconv.AppendInt(append(out, `,"result_bytes":`...), int64(o.ResultBytes), 10)
	}
	e.out = append(e.list(out, `,"findings":`, o.Findings), "}\n"...)
}

func (e *encoder) event(ev *Event) {
	out := own(e.out, `,"type":`, cmp.Or(ev.Type, "event"))
	out = e.label(out, `,"call_id":`, ev.Fields["call_id"])
	out = e.label(out, `,"session_id":`, ev.Fields["session_id"])
	out = e.label(out, `,"principal":`, ev.Principal)
	out = e.text(out, `,"tool":`, ev.Fields["tool"])
	out = own(out, `,"config_hash":`, ev.ConfigHash)
	out = append(out, `,"transport":"`+transport+`","fields":{`...)
	names := slices.Sorted(maps.Keys(ev.Fields))
	for i, name := range names[:min(len(names), maxListed)] {
		if i > 0 {
			out = append(out, ',')
		}
		value := redact.Mark
		if !redact.SecretName(name) {
			value = e.clean(ev.Fields[name], e.textLimit())
		}
		out = appendString(append(appendString(out, e.clean(name, maxLabel)), ':'), value)
	}
	e.out = append(out, "}\n"...)
}

// NewRequest returns the body of POST /v1/check for a check. It is the request that the log
// records, except in what a server decides by: the subject is exact, and Arguments,
// though redacted, are never cut.
func NewRequest(c *Call, check Check) Request {
	e := newEncoder(c.Redactor, defaultMaxArgBytes)
	defer e.release()
	e.prepare(c, c.Start)
	e.out = e.request(e.out, c, &check, 0)
	request, meta := decodeRequest(e.out)
	request.Meta = stringMap(meta)
	request.Path, request.URL, request.Domain, request.Action = check.Path, check.URL, check.Domain, check.Action
	if check.Command != "" {
		request.Command = check.Command
	} else if e.nameAltered {
		request.Command = c.Namespace + ":" + c.Name
	}
	if request.Cut != nil && c.Args.IsObject() {
		request.Arguments, request.Redacted, request.Cut = c.Redactor.JSON(c.Args).Clone(), nil, nil
		for name, value := range c.Args.Members() {
			if string(c.Redactor.Member(string(name), value)) != string(value) {
				request.Redacted = append(request.Redacted, c.Redactor.Text(string(name)))
			}
		}
	}
	return *request
}

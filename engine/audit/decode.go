package audit

import (
	"bytes"
	"fmt"
	"strconv"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// Every line begins the same way, so that readers can order lines without decoding them.
const (
	linePrefix = `{"v":1,"timestamp":"`
	timeLayout = "2006-01-02T15:04:05.000000Z"
)

// refuseNewer returns an error for a line or an envelope that a later release wrote.
func refuseNewer(where string, data []byte) error {
	if version := integer(rawjson.Value(data).Get("v")); version > 1 {
		return fmt.Errorf("%s has audit format %d, and this release reads format 1; upgrade mcp-gateway", where, version)
	}
	return nil
}

// stamp is a time in timeLayout. Stamps sort as their times do.
type stamp [len(timeLayout)]byte

func stampAt(t time.Time) (s stamp) {
	var room [2 * len(s)]byte // formatting goes past the stamp's end on its way
	copy(s[:], t.UTC().AppendFormat(room[:0], timeLayout))
	return s
}

func stampOf(line []byte) (s stamp, ok bool) {
	if len(line) < len(linePrefix)+len(s) || string(line[:len(linePrefix)]) != linePrefix {
		return s, false
	}
	return stamp(line[len(linePrefix):]), true
}

func (s *stamp) compare(other *stamp) int { return bytes.Compare(s[:], other[:]) }

func (s *stamp) time() time.Time {
	t, _ := time.Parse(time.RFC3339Nano, view(s[:]))
	return t
}

// decodeEntry reads a line that has a stamp, all but its request's meta, which is
// costly and returned as it stands. The entry shares no memory with the line, and has no Raw.
func decodeEntry(line rawjson.Value) (e Entry, meta rawjson.Value) {
	e.Version = 1
	for name, v := range line.Members() {
		switch string(name) {
		case "timestamp":
			e.Timestamp, _ = time.Parse(time.RFC3339Nano, v.Str())
		case "type":
			e.Type = v.Str()
		case "call_id":
			e.CallID = v.Str()
		case "session_id":
			e.SessionID = v.Str()
		case "agent_id":
			e.AgentID = v.Str()
		case "host_session":
			e.HostSession = v.Str()
		case "principal":
			e.Principal = v.Str()
		case "tool":
			e.Tool = v.Str()
		case "config_hash":
			e.ConfigHash = v.Str()
		case "trace_id":
			e.TraceID = v.Str()
		case "transport":
			e.Transport = v.Str()
		case "duration_ms":
			e.DurationMS, _ = strconv.ParseFloat(view(v), 64)
		case "call":
			e.Call = decodeSummary(v)
		case "result":
			e.Result = decodeResult(v)
		case "request":
			e.Request, meta = decodeRequest(v)
		case "outcome":
			e.Outcome = &Outcome{v.Get("status").Str(), v.Get("detail").Str(), integer(v.Get("result_bytes")), strs(v.Get("findings"))}
		case "fields":
			e.Fields = stringMap(v)
		case "chain":
			e.Chain = v.Str()
		case "seq":
			e.Seq, _ = strconv.ParseUint(view(v), 10, 64)
		case "prev":
			e.Prev = v.Str()
		case "mac":
			e.MAC = v.Str()
		}
	}
	return e, meta
}

func decodeSummary(v rawjson.Value) *Summary {
	return &Summary{
		Decision: v.Get("decision").Str(), Checks: integer(v.Get("checks")), Scope: v.Get("scope").Str(),
		Policy: v.Get("policy").Str(), Remote: v.Get("remote").IsTrue(),
		Groups: strs(v.Get("groups")), NameAltered: v.Get("name_altered").IsTrue(),
	}
}

func decodeResult(object rawjson.Value) *Result {
	r := new(Result)
	for name, v := range object.Members() {
		switch string(name) {
		case "schema_version":
			r.SchemaVersion = v.Str()
		case "decision":
			r.Decision = v.Str()
		case "reason":
			r.Reason = v.Str()
		case "matched_rule":
			r.MatchedRule = v.Str()
		case "approval_id":
			r.ApprovalID = v.Str()
		case "approval_url":
			r.ApprovalURL = v.Str()
		}
	}
	return r
}

func decodeRequest(object rawjson.Value) (r *Request, meta rawjson.Value) {
	r = new(Request)
	for name, v := range object.Members() {
		switch string(name) {
		case "schema_version":
			r.SchemaVersion = v.Str()
		case "scope":
			r.Scope = v.Str()
		case "command":
			r.Command = v.Str()
		case "action":
			r.Action = v.Str()
		case "path":
			r.Path = v.Str()
		case "url":
			r.URL = v.Str()
		case "domain":
			r.Domain = v.Str()
		case "agent_id":
			r.AgentID = v.Str()
		case "session_id":
			r.SessionID = v.Str()
		case "approval_id":
			r.ApprovalID = v.Str()
		case "meta":
			meta = v
		case "arguments":
			r.Arguments = v.Clone()
		case "redacted":
			r.Redacted = strs(v)
		case "cut":
			r.Cut = strs(v)
		}
	}
	return r, meta
}

func integer(v rawjson.Value) int {
	n, _ := strconv.Atoi(view(v))
	return n
}

func strs(array rawjson.Value) (list []string) {
	for v := range array.Elements() {
		list = append(list, v.Str())
	}
	return list
}

func stringMap(object rawjson.Value) map[string]string {
	m := map[string]string{}
	for name, v := range object.Members() {
		m[string(name)] = v.Str()
	}
	return m
}

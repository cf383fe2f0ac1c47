package pins

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/store"
)

const (
	recordKind = "pins"
	format     = 1

	// A tool's oldest variant makes way for one past these.
	maxApproved   = 16
	maxUnapproved = 8
	// An upstream that would pass these is refused, since forgetting a pin would reopen first sight.
	maxTools       = 50000
	maxRecordBytes = 128 << 20
)

// record is one upstream's pins. It is stored as a line of JSON, then a line for
// each definition: its fingerprint, a space and its canonical form. Deciding
// needs only the first line.
type record struct {
	Version int              `json:"version"`
	Tools   map[string]*tool `json:"tools"`

	lines       []byte
	definitions map[string]rawjson.Value // by fingerprint; made from lines when first needed
}

// tool lists variants oldest first.
type tool struct {
	Approved   []variant `json:"approved,omitempty"`
	Unapproved []variant `json:"unapproved,omitempty"`
	// Latest is the unapproved fingerprint that was observed last, or "" if an approved one was.
	Latest string `json:"latest,omitempty"`
}

type variant struct {
	Fingerprint string `json:"fingerprint"`
	// At is when it was first seen or approved, in Unix seconds.
	At int64 `json:"at"`
}

func (v variant) time() time.Time { return time.Unix(v.At, 0).UTC() }

func indexOf(variants []variant, fingerprint string) int {
	return slices.IndexFunc(variants, func(v variant) bool { return v.Fingerprint == fingerprint })
}

func appendBounded(variants []variant, v variant, limit int) []variant {
	return append(variants[max(0, len(variants)+1-limit):], v)
}

func (t *tool) approve(v variant) {
	if i := indexOf(t.Unapproved, v.Fingerprint); i >= 0 {
		t.Unapproved = slices.Delete(t.Unapproved, i, i+1)
	}
	if indexOf(t.Approved, v.Fingerprint) < 0 {
		t.Approved = appendBounded(t.Approved, v, maxApproved)
	}
	if t.Latest == v.Fingerprint {
		t.Latest = ""
	}
}

func decode(namespace string, data []byte) (*record, error) {
	r := &record{Tools: map[string]*tool{}}
	if data == nil {
		return r, nil
	}
	head, lines, _ := bytes.Cut(data, []byte("\n"))
	err := json.Unmarshal(head, r, jsontext.AllowDuplicateNames(true)) // the check costs time, and we write none
	r.lines = lines
	return r, store.CheckFormat("the record of "+namespace+"'s pins", r.Version, format, err)
}

func (r *record) allDefinitions() map[string]rawjson.Value {
	if r.definitions == nil {
		r.definitions = make(map[string]rawjson.Value, len(r.Tools))
		for line := range bytes.Lines(r.lines) {
			fingerprint, definition, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
			r.definitions[string(fingerprint)] = definition
		}
	}
	return r.definitions
}

// encode leaves out the definitions that no variant refers to any longer.
func (r *record) encode(namespace string) ([]byte, error) {
	r.Version = format
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	definitions, size := r.allDefinitions(), 1
	for fingerprint, definition := range definitions {
		size += len(fingerprint) + len(definition) + 2
	}
	data = append(slices.Grow(data, size), '\n')
	for _, t := range r.Tools {
		for _, v := range slices.Concat(t.Approved, t.Unapproved) {
			data = append(append(data, v.Fingerprint...), ' ')
			data = append(append(data, definitions[v.Fingerprint]...), '\n')
		}
	}
	if len(r.Tools) > maxTools || len(data) > maxRecordBytes {
		return nil, fmt.Errorf("upstream %s has offered more than can be pinned (%d tool names, %d MiB): give it a new namespace, or set its pins to off",
			namespace, maxTools, maxRecordBytes>>20)
	}
	return data, nil
}

package pins

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
)

func fingerprint(definition string) string { return Must(Fingerprint(rawjson.Value(definition))) }

// A change here would quarantine every tool that anyone has pinned.
func TestTheCanonicalFormOfVersion1(t *testing.T) {
	const form = `{"annotations":{"readOnlyHint":true},"description":"é/<\n\"\u001b","inputSchema":{"maximum":10,"required":["a","b"]},"name":"t"}`
	Equal(t, "fingerprint", fingerprint(`{"name": "t", "description": "\u00e9\/\u003c\u000a\"\u001B",
		"inputSchema": {"required": ["b", "a"], "maximum": 10.0}, "annotations": {"readOnlyHint": true, "openWorldHint": true}}`),
		fmt.Sprintf("v1:%x", sha256.Sum256([]byte(form))))
}

func TestWhatChangesAFingerprint(t *testing.T) {
	input := func(schema string) string { return `{"inputSchema":` + schema + `}` }
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`{"a":1,"b":{"c":2,"d":3}}`, ` {"b":{"d":3,"c":2},"a":1} `, true},
		{`{}`, `{"annotations":{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}}`, true},
		{`{}`, `{"annotations":null,"title":null,"_meta":{},"execution":{"taskSupport":"forbidden"}}`, true},
		{input(`{}`), input(`{"required":[]}`), true},
		{input(`{"anyOf":[{"properties":{"default":{"required":["a","b"]}}}]}`), input(`{"anyOf":[{"properties":{"default":{"required":["b","a"]}}}]}`), true},
		{input(`{"minimum":0.50}`), input(`{"minimum":0.5}`), true},

		{`{}`, `{"annotations":{"readOnlyHint":true}}`, false},
		{`{}`, `{"annotations":{"destructiveHint":false}}`, false},
		{`{}`, `{"annotations":{"note":false}}`, false},
		{`{}`, `{"_meta":{"a":1}}`, false},
		{`{}`, `{"unheardOf":null}`, false},
		{`{"description":"a"}`, `{"description":"a\u200b"}`, false},
		{`{"description":"a"}`, `{"description":"a","description":null}`, false},
		{`{"title":"a","title":"b"}`, `{"title":"b","title":"a"}`, false},
		{input(`{"enum":["a","b"]}`), input(`{"enum":["b","a"]}`), false},
		{input(`{"default":{"required":["a","b"]}}`), input(`{"default":{"required":["b","a"]}}`), false},
		{input(`{"maximum":9007199254740992}`), input(`{"maximum":9007199254740993}`), false},
		{input(`{"maximum":1}`), input(`{"maximum":10}`), false},
		{input(`{"maximum":1.0e1}`), input(`{"maximum":1.0e10}`), false},
	} {
		Equal(t, c.a+" and "+c.b, fingerprint(c.a) == fingerprint(c.b), c.same)
	}
}

func TestWhatHasNoFingerprint(t *testing.T) {
	_, err := Fingerprint(rawjson.Value(`[]`))
	Fails(t, err, "not a JSON object")
	_, err = Fingerprint(rawjson.Value(strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000)))
	Fails(t, err, "more than 128 levels")
}

func FuzzCanonical(f *testing.F) {
	f.Add([]byte(`{"name":"t\u001b","annotations":{"readOnlyHint":false},"inputSchema":{"required":["b","a"],"items":[{"a":-1.50}]}}`))
	f.Fuzz(func(t *testing.T, definition []byte) {
		form, err := canonical(definition)
		if err != nil || !json.Valid(definition) {
			return
		}
		Equal(t, "one line of JSON", json.Valid(form) && !bytes.Contains(form, []byte("\n")), true)
		Equal(t, "a fixed point", string(Must(canonical(form))), string(form))
		diff := Change{New: form}.Diff()
		Equal(t, "controls in the diff", strings.ContainsFunc(diff, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }), false)
	})
}

func BenchmarkFingerprint(b *testing.B) {
	definition := catalogue(1)[0].Definition
	b.SetBytes(int64(len(definition)))
	for b.Loop() {
		Must(Fingerprint(definition))
	}
}

package wire

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"reflect"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const v2 = `{"jsonrpc":"2.0",`

// relayed maps a frame to how it is written again, or to "" if that is byte for byte.
var relayed = map[string]string{
	v2 + `"id":12345678901234567890,"method":"tools/call","params":{ "n":1.50,"s":"\u00e9" },"x":[ 1 ]}`: "",
	v2 + `"method":"notifications/progress"}`:                                                            "",
	v2 + `"id":"a\u0062","result":null}`:                                                                 "",
	v2 + `"id":null,"error":{"code":-32700}}`:                                                            "",
	v2 + `"id":1,"result":{},"error":null}`:                                                              v2 + `"id":1,"result":{}}`,
	v2 + `"id":1,"result":null,"error":{}}`:                                                              v2 + `"id":1,"error":{}}`,
	v2 + `"id":-1,"method":"ping","params":null}`:                                                        v2 + `"id":-1,"method":"ping"}`,
	" {\"x\":[\n],\"params\":{\r\n},\"\\u006dethod\":\"a\",\"jsonrpc\":\"2.0\"}\n":                       v2 + `"method":"a","params":{  },"x":[ ]}`,
}

var refused = []struct {
	raw  string
	code int
	id   string
}{
	{``, CodeParse, ""},
	{`[]`, CodeInvalidRequest, ""},
	{`hello`, CodeParse, ""},
	{`{"id":1,"method":"a"}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1}`, CodeInvalidRequest, "1"},
	{v2 + `"id":12`, CodeParse, ""}, // it may have been 123
	{v2 + `"id":"a","method":"a","params":{"b":`, CodeParse, `"a"`},
	{v2 + `"id":1,"method":"a"} {}`, CodeParse, "1"},
	{v2 + `"id":1,"method":"a",}`, CodeParse, "1"},
	{v2 + `"id":1,"method":"a","method":"b"}`, CodeInvalidRequest, "1"},
	{v2 + `"method":"a","params":{"a":[{"p":1,"\u0070":2}]},"id":1}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"a","Method":"b"}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"a","paramſ":{}}`, CodeInvalidRequest, "1"},
	{v2 + `"id":null,"method":"a"}`, CodeInvalidRequest, ""},
	{v2 + `"id":{},"method":"a"}`, CodeInvalidRequest, ""},
	{v2 + `"id":1,"method":7}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"a","params":[]}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"a","result":{}}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"result":{},"error":{}}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"error":"no"}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"result":` + strings.Repeat("[", 20000), CodeParse, "1"},
}

func TestParseRelays(t *testing.T) {
	for raw, want := range relayed {
		if want == "" {
			want = raw
		}
		buffer := []byte(raw)
		f, m := Parse(buffer, Strict)
		f = f.Clone()
		clear(buffer)
		if got := f.AppendTo(nil); m != nil || string(got) != want || f.Size() < len(got) {
			t.Errorf("%s: got %s, %v", raw, got, m)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, tc := range refused {
		for _, strictness := range []Strictness{Strict, Lenient} {
			if _, m := Parse([]byte(tc.raw), strictness); m == nil || m.Code != tc.code || string(m.ID) != tc.id {
				t.Errorf("%.80s: got %#v, want code %d and id %s", tc.raw, m, tc.code, tc.id)
			}
		}
	}
}

func TestOnlyServersMaySendBrokenUnicode(t *testing.T) {
	for _, text := range []string{`\ud83d`, "\xff"} {
		raw := v2 + `"id":1,"result":"` + text + `"}`
		if _, m := Parse([]byte(raw), Strict); m == nil || !m.IsReply {
			t.Errorf("strict %q: %#v", text, m)
		}
		if f, m := Parse([]byte(raw), Lenient); m != nil || string(f.AppendTo(nil)) != raw {
			t.Errorf("lenient %q: %v", text, m)
		}
	}
}

func TestIDKeyAndCase(t *testing.T) {
	key := func(id string) string { return IDKey(rawjson.Value(id)) }
	if key(`"\u0031"`) != key(`"1"`) || key(`"1"`) == key(`1`) {
		t.Error("ids compare by type and decoded text")
	}
	if CheckCase(rawjson.Value(`{"name":1,"a":{"Name":1}}`), "name") != nil || CheckCase(rawjson.Value(`{"\u004eame":1}`), "name") == nil {
		t.Error("only a case variant at the top level is refused")
	}
}

func TestSplitBatch(t *testing.T) {
	members, ok := SplitBatch([]byte(` [{"a":1,"a":"]"} , 2]` + "\n"))
	if got := bytes.Join(members, []byte("|")); !ok || string(got) != `{"a":1,"a":"]"}|2` {
		t.Errorf("got %s, %v", got, ok)
	}
	for _, raw := range []string{``, `{}`, `[1`, `[1][2]`} {
		if _, ok := SplitBatch([]byte(raw)); ok {
			t.Errorf("%q is no batch", raw)
		}
	}
}

func TestErrorsSurviveTheWire(t *testing.T) {
	sent := ErrorWith(CodeRefused, "a \"b\"\n", Empty)
	f, _ := Parse(sent.AppendTo(nil), Strict)
	if got, _ := errors.AsType[*RemoteError](f.Err()); !reflect.DeepEqual(got, &RemoteError{CodeRefused, "a \"b\"\n", Empty}) {
		t.Errorf("got %#v", got)
	}
	if result := (Frame{Result: Empty}); result.Err() != nil || result.ErrorCode() != 0 {
		t.Error("a result is no error")
	}
}

func TestNegotiate(t *testing.T) {
	for asked, want := range map[Revision]Revision{Rev20250618: Rev20250618, "2025-07-01": Rev20250618, LatestModern: LatestLegacy, "2024-01-01": "", "": ""} {
		if got, ok := Negotiate(asked); got != want || ok != (want != "") {
			t.Errorf("%s: got %s, %v", asked, got, ok)
		}
	}
}

func TestOffers(t *testing.T) {
	for _, tc := range []struct {
		capabilities, method, params string
		want                         bool
	}{
		{`{"elicitation":{}}`, Elicit, `{}`, true},
		{`{"elicitation":{}}`, Elicit, `{"mode":"url"}`, false},
		{`{"elicitation":{"url":{}}}`, Elicit, `{"mode":"url"}`, true},
		{`{"elicitation":{"url":{}}}`, Elicit, `{}`, false},
		{`{"sampling":{}}`, Sample, `{"tools":[]}`, false},
		{`{"sampling":{"tools":{}}}`, Sample, `{"tools":[]}`, true},
		{`{"roots":null}`, ListRoots, ``, false},
		{`{"":{}}`, Ping, ``, false},
	} {
		if Offers(rawjson.Value(tc.capabilities), tc.method, rawjson.Value(tc.params)) != tc.want {
			t.Errorf("%+v", tc)
		}
	}
}

// FuzzParse checks that what is accepted is one line, which encoding/json reads as the gateway did.
func FuzzParse(f *testing.F) {
	for raw := range relayed {
		f.Add(raw, true)
	}
	for _, tc := range refused {
		f.Add(tc.raw[:min(len(tc.raw), 200)], false)
	}
	f.Fuzz(func(t *testing.T, raw string, strict bool) {
		frame, m := Parse([]byte(raw), Strictness(strict))
		if m != nil {
			if m.Code == 0 || m.Reason == "" || m.ID != nil && (!isID(m.ID) || !json.Valid(m.ID)) {
				t.Errorf("refused as %#v", m)
			}
			return
		}
		line := frame.AppendTo(nil)
		lenient := jsontext.AllowInvalidUTF8(!strict)
		if !jsontext.Value(raw).IsValid(lenient) || !jsontext.Value(line).IsValid(lenient) || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("accepted, and written as %q", line)
		}
		var peer struct { // its keys match in any letter case, and the last one wins
			Method string
			Params rawjson.Value
		}
		if err := json.Unmarshal(line, &peer); err != nil || peer.Method != string([]rune(frame.Method)) || !bytes.Equal(peer.Params, frame.Params) {
			t.Errorf("a peer reads %q as %+v, %v", line, peer, err)
		}
		if again, m := Parse(bytes.Clone(line), Strictness(strict)); m != nil || !bytes.Equal(again.AppendTo(nil), line) {
			t.Errorf("%q does not survive a second gateway: %v", line, m)
		}
	})
}

package rawjson

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var seeds = []string{
	`{}`, `[]`, `null`, `true`, `-1.0e+2`, `""`, `"a\\"`, `"\\\"\ud83d\ude00\ud800"`, "\"\xff\"",
	`{ "a" : [ 1 , {"b":"}]\""} , [ ] ] , "\u0061b" : null,"":12345678901234567890 }`, "[\n\"a\",\r\n\tfalse\n]",
	`{"a"`, `{"a":`, `["\`, `"`, `{1:2}`, `[,:,]`, `{"a":{"b":[}`,
}

func TestKindsAndText(t *testing.T) {
	for raw, want := range map[string]string{`{}`: "object", `[]`: "array", `"null"`: "string", `true`: "true", `null`: "null", ``: "null", `false`: "", `0`: ""} {
		v := Value(raw)
		for kind, is := range map[string]bool{"object": v.IsObject(), "array": v.IsArray(), "string": v.IsString(), "true": v.IsTrue(), "null": v.IsNull()} {
			if is != (kind == want) {
				t.Errorf("%q is %s: %v", raw, kind, is)
			}
		}
	}
	v := Value(`{"n\u0061me":"a\nb","Name":1,"nested":{"deep":2}}`)
	if v.Get("name").Str() != "a\nb" || v.Get("NAME") != nil || v.Get("deep") != nil || v.Get("Name").Text() != nil || v.Get("no").Get("no") != nil {
		t.Error("Get must match decoded keys exactly, at the top level")
	}
}

func TestWithLeavesTheRestByteForByte(t *testing.T) {
	const original = `{"a":1.50, "b":{ "x" : "\u00e9" },"c":3}`
	v := Value(original)
	got := v.With(F("c", String("<\n>")), F("a", nil), F("absent", nil), F("d", Array(Int(-1), Bool(true), Object())))
	if want := `{"b":{ "x" : "\u00e9" },"c":"<\n>","d":[-1,true,{}]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := Value(`{"a":1}`).AppendWith([]byte("x,"), F("b", Array())); string(got) != `x,{"a":1,"b":[]}` {
		t.Errorf("got %s", got)
	}
	_ = append(v.Get("a"), "!!"...)
	_ = append(v.Get("b").Get("x"), "!!"...)
	if string(v) != original {
		t.Errorf("the original became %s", v)
	}
}

func TestValueInAStruct(t *testing.T) {
	var s struct{ A, B Value }
	data := []byte(`{"A":[1.0]}`)
	if err := json.Unmarshal(data, &s); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if got, _ := json.Marshal(s); string(got) != `{"A":[1.0],"B":null}` {
		t.Errorf("got %s", got)
	}
}

func TestReadingAllocatesNothing(t *testing.T) {
	v := Value(`{"a":[1,2,{"b":"c"}],"name":"read"}`)
	if n := testing.AllocsPerRun(10, func() { _ = v.Get("name").Text() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func decode(t *testing.T, raw []byte) (decoded any) {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	if err := d.Decode(&decoded); err != nil || !json.Valid(raw) {
		t.Fatalf("%q: %v", raw, err)
	}
	return decoded
}

// rebuild decodes v with this package alone, and collects its strings in order.
func rebuild(v Value, texts *[]string) any {
	switch {
	case v.IsObject():
		object := map[string]any{}
		for key, value := range v.Members() {
			*texts = append(*texts, string(key))
			object[string(key)] = rebuild(value, texts)
		}
		return object
	case v.IsArray():
		array := []any{}
		for element := range v.Elements() {
			array = append(array, rebuild(element, texts))
		}
		return array
	case v.IsString():
		*texts = append(*texts, v.Str())
		return v.Str()
	case v.IsNull():
		return nil
	case v.IsTrue() || string(v) == "false":
		return v.IsTrue()
	}
	return json.Number(v)
}

// FuzzRead holds valid text against encoding/json. Other text must only come to an end.
func FuzzRead(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v := Value(strings.Trim(text, " \t\r\n"))
		var walked, scanned []string
		got := rebuild(v, &walked)
		for offset, s := range v.Strings() {
			if scanned = append(scanned, s.Str()); !bytes.HasPrefix(v[offset:], s) {
				t.Errorf("%q is not at %d", s, offset)
			}
		}
		if !jsontext.Value(v).IsValid() {
			return
		}
		if want := decode(t, v); !reflect.DeepEqual(got, want) || !slices.Equal(walked, scanned) {
			t.Errorf("got %#v, want %#v; strings %q and %q", got, want, walked, scanned)
		}
	})
}

func FuzzWith(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed, "ab", "\"\x00\xff", "a")
	}
	f.Fuzz(func(t *testing.T, text, key, value, removed string) {
		key, removed = string([]rune(key)), string([]rune(removed))
		v := Value(strings.Trim(text, " \t\r\n"))
		got := v.With(F(key, String(value)), F(removed, nil))
		if !jsontext.Value(v).IsValid() || key == removed {
			return
		}
		want := map[string]any{}
		if object, ok := decode(t, v).(map[string]any); ok {
			maps.Copy(want, object)
		}
		want[key] = string([]rune(value))
		delete(want, removed)
		if !jsontext.Value(got).IsValid() || !reflect.DeepEqual(decode(t, got), want) {
			t.Errorf("got %s, want %v", got, want)
		}
	})
}

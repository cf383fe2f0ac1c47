package approval

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
)

func TestWhichArgumentsAreIdentical(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{``, `{}`, true},
		{`null`, `{ }`, true},
		{`{"a":[{"x":1,"y":2}],"b":"\/\u0041"}`, `{"b":"/A","\u0061":[{"y":2,"x":1}]}`, true},
		{`{"a":1,"b":[` + strings.Repeat(`{},`, 200) + `1]}`, `{"b":[` + strings.Repeat(`{},`, 200) + `1],"a":1}`, true},
		{strings.Repeat(`{"a":`, 200) + `1` + strings.Repeat(`}`, 200), strings.Repeat(`{"a":`, 200) + `2` + strings.Repeat(`}`, 200), false},
		{`{"a":1}`, `{"a":1.0}`, false},
		{`{"a":0.10000000000000001}`, `{"a":0.1}`, false},
		{`{"a":1e400}`, `{"a":1e401}`, false},
		{`{"a":1}`, `{"a":"1"}`, false},
		{`{"a":null}`, `{}`, false},
		{`{"a":"\ud800"}`, `{"a":"\ud801"}`, false},
		{`{"a":1,"a":2}`, `{"a":2,"a":1}`, false},
		{`{"a":"e\u0301"}`, `{"a":"é"}`, false},
	} {
		Equal(t, c.a+" and "+c.b, string(canonical(rawjson.Value(c.a))) == string(canonical(rawjson.Value(c.b))), c.same)
	}
}

func TestALongListOfSubjectsCoversOnlyItself(t *testing.T) {
	var paths []string
	for i := range 2 * maxSubjects {
		paths = append(paths, fmt.Sprint("/", i))
	}
	d := newDesk(t, onDisk(t))
	d.approve(write(`{}`, paths...), time.Hour)
	d.ask(write(`{"a":1}`, paths...), Granted)
	d.ask(write(`{"a":1}`, append(paths, "/more")...), Pending)
}

func BenchmarkIdentity(b *testing.B) {
	text := `"` + strings.Repeat("x", 1<<20) + `"`
	for name, args := range map[string]string{
		"small":     `{"path":"/a/b","content":"hello"}`,
		"1MiB":      `{"path":"/a/b","content":` + text + `}`,
		"1MiB deep": strings.Repeat(`{"b":1,"a":`, 9000) + text + strings.Repeat(`}`, 9000),
	} {
		b.Run(name, func(b *testing.B) {
			call := write(args, "/a/b")
			b.SetBytes(int64(len(args)))
			for b.Loop() {
				call.identity()
			}
		})
	}
}

func BenchmarkQueue(b *testing.B) {
	b.Run("granted call", func(b *testing.B) {
		d := newDesk(b, onDisk(b))
		d.approve(numbered(0), time.Hour)
		for b.Loop() {
			Must(d.Spend(b.Context(), d.ask(numbered(1), Granted), ""))
		}
	})
	for _, others := range []int{0, 99} {
		b.Run(fmt.Sprintf("ask, approve and spend beside %d pending", 100*others), func(b *testing.B) {
			d := newDesk(b, onDisk(b))
			for i := range others {
				full := &ledger{}
				for n := range 100 {
					call := numbered(n)
					full.Entries = append(full.Entries, &entry{ID: newID(), State: Pending, Expires: time.Now().Add(time.Hour), Call: call.identity()})
				}
				Check(b, d.records.Put(b.Context(), ledgerKind, fmt.Sprint(i), Must(encode(full)), 0))
			}
			for b.Loop() {
				d.approve(numbered(1), 0)
				Must(d.Spend(b.Context(), d.ask(numbered(1), Approved), ""))
				d.pass(time.Millisecond)
			}
		})
	}
}

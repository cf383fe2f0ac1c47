package approval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
	"vanzik.dev/mcp-gateway/schema"
)

// desk is a queue whose clock can be moved on.
type desk struct {
	*Queue
	t     testing.TB
	cfg   schema.Approvals
	ahead atomic.Int64
}

func newDesk(t testing.TB, at Site) *desk {
	d := &desk{Queue: New(at.Open(t).Records), t: t}
	d.now = func() time.Time { return time.Now().Add(time.Duration(d.ahead.Load())) }
	return d
}

func (d *desk) pass(span time.Duration) { d.ahead.Add(int64(span)) }

func (d *desk) ask(call Call, want State) Answer {
	d.t.Helper()
	answer, err := d.Ask(d.t.Context(), d.cfg, call)
	Check(d.t, err)
	Equal(d.t, "state", answer.State, want)
	return answer
}

func (d *desk) approve(call Call, lasts time.Duration) string {
	d.t.Helper()
	return Must(d.Approve(d.t.Context(), d.ask(call, Pending).ID, Decision{By: "cli", For: lasts})).ID
}

func (d *desk) unusable(answer Answer, remoteID string) {
	d.t.Helper()
	_, err := d.Spend(d.t.Context(), answer, remoteID)
	Equal(d.t, "spending", err, ErrNotUsable)
}

func write(args string, paths ...string) Call {
	call := Call{Principal: "ana", Target: "fs-server /srv", Tool: "fs:write", Args: rawjson.Value(args)}
	for _, path := range paths {
		call.Subjects = append(call.Subjects, Subject{Scope: "filesystem", Action: "write", Value: path})
	}
	call.Shown = Shown{Args: call.Args, Subjects: call.Subjects, Why: "writes need approval"}
	return call
}

func numbered(i int) Call { return write(fmt.Sprintf(`{"n":%d}`, i)) }

// suite is what the queue must do on every store. Each case gets an empty site.
func suite(t *testing.T, fresh func(*testing.T) Site) {
	for name, test := range map[string]func(*testing.T, Site){
		"single use": testSingleUse, "other calls": testOtherCalls, "denial": testDenial, "expiry and sweeping": testExpiry,
		"grants": testGrants, "restore": testRestore, "wait": testWait, "bounds": testBounds, "remote": testRemote,
		"remote without arguments": testRemoteWithoutArguments, "processes": testProcesses,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func onDisk(t testing.TB) Site { return Site{Dir: t.TempDir()} }

func TestOnSQLite(t *testing.T) { suite(t, func(t *testing.T) Site { return onDisk(t) }) }

func testSingleUse(t *testing.T, at Site) {
	ctx, gateway, cli := t.Context(), newDesk(t, at), newDesk(t, at)
	first := gateway.ask(write(`{"a":1,"b":{"c":"é","d":2}}`), Pending)
	Equal(t, "a new, valid id", first.New && ValidID(first.ID), true)
	gateway.unusable(first, "")
	retry := write(`{ "b": {"d":2, "c":"\u00e9"}, "a":1 }`)
	retry.PresentedID = "ap_unknown"
	again := gateway.ask(retry, Pending)
	Equal(t, "id on retry", again.ID, first.ID)
	Equal(t, "new on retry", again.New, false)
	Equal(t, "note", again.Note, "the approval id presented is unknown")

	pending := Must(cli.Pending(ctx))
	Equal(t, "pending", len(pending), 1)
	Equal(t, "shown", pending[0].Principal+pending[0].Tool+string(pending[0].Args), `anafs:write{"a":1,"b":{"c":"é","d":2}}`)
	Must(cli.Approve(ctx, first.ID, Decision{}))
	Equal(t, "pending afterwards", len(Must(cli.Pending(ctx))), 0)

	restarted := newDesk(t, at)
	answer := restarted.ask(retry, Approved)
	Must(restarted.Spend(ctx, answer, ""))
	gateway.unusable(answer, "")
	_, err := cli.Approve(ctx, first.ID, Decision{})
	Fails(t, err, "has already been used")
	retry.PresentedID = first.ID
	next := gateway.ask(retry, Pending)
	Equal(t, "a new request", next.New && next.ID != first.ID, true)
	Equal(t, "note", next.Note, first.ID+" has already been used")
}

func testOtherCalls(t *testing.T, at Site) {
	d, base := newDesk(t, at), write(`{"n":9007199254740992,"l":[1,2]}`, "/a")
	id := d.approve(base, 0)
	for _, change := range []func(*Call){
		func(c *Call) { c.Principal = "bo" },
		func(c *Call) { c.Target = "fs-server /" },
		func(c *Call) { c.Tool = "fs:delete" },
		func(c *Call) { c.Target, c.Tool = c.Target+"f", c.Tool[1:] },
		func(c *Call) { c.Args = rawjson.Value(`{"n":9007199254740993,"l":[1,2]}`) },
		func(c *Call) { c.Args = rawjson.Value(`{"n":9007199254740992,"l":[2,1]}`) },
		func(c *Call) { c.Args = nil },
		func(c *Call) { c.Subjects = write("{}", "/where/the/link/now/leads").Subjects },
	} {
		other := base // what is shown stays the same, as when only a secret differs
		other.PresentedID = id
		change(&other)
		Equal(t, "new", d.ask(other, Pending).New, true)
	}
	d.ask(base, Approved)
}

func testDenial(t *testing.T, at Site) {
	ctx, d, call := t.Context(), newDesk(t, at), write(`{"a":1}`)
	id := d.approve(call, 0)
	answer := d.ask(call, Approved)
	Must(d.Deny(ctx, id, Decision{By: "bo", Reason: "not on a Friday"}))
	d.unusable(answer, "")
	d.approve(write(`{"a":2}`), time.Hour)
	Equal(t, "reason, despite a grant", d.ask(call, Denied).Reason, "not on a Friday")
	_, err := d.Approve(ctx, id, Decision{})
	Fails(t, err, "has already been denied")
	Must(d.Revoke(ctx, id, Decision{}))
	d.ask(call, Granted)
	for _, unknown := range []string{"", "ap_1", "ap_" + strings.Repeat("0", 32), strings.ToUpper(id)} {
		_, err := d.Deny(ctx, unknown, Decision{})
		Equal(t, unknown, errors.Is(err, ErrNotFound), true)
	}
}

func testExpiry(t *testing.T, at Site) {
	ctx, d := t.Context(), newDesk(t, at)
	ignored, late := d.ask(numbered(1), Pending), d.ask(numbered(2), Pending)
	d.pass(50 * time.Minute)
	Must(d.Approve(ctx, late.ID, Decision{}))
	d.pass(50 * time.Minute)
	_, err := d.Approve(ctx, ignored.ID, Decision{})
	Fails(t, err, "has expired")
	Equal(t, "pending", len(Must(d.Pending(ctx))), 0)
	answer := d.ask(numbered(2), Approved)
	d.pass(11 * time.Minute)
	d.unusable(answer, "")
	Equal(t, "state", Must(d.Get(ctx, late.ID)).State, Expired)

	d.pass(keptFor)
	d.ask(Call{Principal: "someone else"}, Pending)
	Equal(t, "ledgers", len(Must(d.records.List(ctx, ledgerKind))), 1)
	Equal(t, "bodies", len(Must(d.records.List(ctx, bodyKind))), 1)
}

func testGrants(t *testing.T, at Site) {
	ctx, d := t.Context(), newDesk(t, at)
	d.ask(write(`{"v":0}`, "/a"), Pending)
	id := d.approve(write(`{"v":1}`, "/a", "/b"), 48*time.Hour)
	Equal(t, "pending once covered", len(Must(d.Pending(ctx))), 0)
	d.pass(47 * time.Hour)
	for range 2 {
		Must(d.Spend(ctx, d.ask(write(`{"v":2}`, "/b"), Granted), ""))
	}
	for _, change := range []func(*Call){
		func(c *Call) { c.Principal = "bo" },
		func(c *Call) { c.Tool = "fs:edit" },
		func(c *Call) { c.Subjects = write("{}", "/a", "/c").Subjects },
		func(c *Call) { c.Subjects[0].Action = "delete" },
		func(c *Call) { c.Subjects[0].Recursive = true },
	} {
		other := write(`{"v":2}`, "/a")
		change(&other)
		d.ask(other, Pending)
	}
	Equal(t, "listed", Must(d.Grants(ctx))[0].ID, id)
	answer := d.ask(write(`{"v":3}`, "/a"), Granted)
	Must(d.Revoke(ctx, id, Decision{}))
	d.unusable(answer, "")
	d.approve(write(`{"v":3}`, "/a"), time.Minute)
	d.pass(time.Minute)
	d.ask(write(`{"v":3}`, "/a"), Pending)
	Equal(t, "grants", len(Must(d.Grants(ctx))), 0)
}

func testRestore(t *testing.T, at Site) {
	d, call := newDesk(t, at), numbered(1)
	d.approve(call, 0)
	ctx, cancel := context.WithCancel(t.Context())
	receipt := Must(d.Spend(ctx, d.ask(call, Approved), ""))
	cancel()
	Check(t, d.Restore(ctx, receipt))
	Must(d.Spend(t.Context(), d.ask(call, Approved), ""))
	Check(t, d.Restore(ctx, receipt)) // not the receipt of this spend
	d.ask(call, Pending)
}

func testWait(t *testing.T, at Site) {
	gateway, cli := newDesk(t, at), newDesk(t, at)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for want, decide := range map[State]func(Call, string){
		Approved: func(_ Call, id string) { Must(cli.Approve(ctx, id, Decision{})) },
		Denied:   func(_ Call, id string) { Must(cli.Deny(ctx, id, Decision{})) },
		Granted:  func(c Call, _ string) { c.Args = nil; cli.approve(c, time.Hour) },
	} {
		call := write(`{"a":1}`, string(want))
		call.Tool += string(want)
		asked, answers := gateway.ask(call, Pending), make(chan Answer)
		go func() {
			answer, _ := gateway.Wait(ctx, asked)
			answers <- answer
		}()
		time.Sleep(20 * time.Millisecond) // either order must work; this makes the harder one likely
		decide(call, asked.ID)
		answer := <-answers
		Equal(t, "after waiting", answer.State, want)
		_, err := gateway.Spend(ctx, answer, "")
		Equal(t, "usable", err == nil, want != Denied)
	}
	brief, stop := context.WithTimeout(ctx, 20*time.Millisecond)
	defer stop()
	answer, err := gateway.Wait(brief, gateway.ask(numbered(1), Pending))
	Equal(t, "timed out, still pending", errors.Is(err, context.DeadlineExceeded) && answer.State == Pending, true)
	gateway.pass(time.Until(answer.Expires) - 20*time.Millisecond)
	Equal(t, "left alone", Must(gateway.Wait(ctx, answer)).State, Expired)
}

func testBounds(t *testing.T, at Site) {
	ctx, d := t.Context(), newDesk(t, at)
	d.cfg.MaxPending = 2
	first, _ := d.ask(numbered(1), Pending), d.ask(numbered(2), Pending)
	_, err := d.Ask(ctx, d.cfg, numbered(3))
	Equal(t, "full", errors.Is(err, ErrFull), true)
	d.ask(numbered(2), Pending)
	d.ask(Call{Principal: "bo"}, Pending)
	Must(d.Deny(ctx, first.ID, Decision{}))
	d.ask(numbered(3), Pending)

	huge := Call{Principal: "cy", Shown: Shown{Why: strings.Repeat("x", maxPrincipalBytes)}}
	_, err = d.Ask(ctx, d.cfg, huge)
	Fails(t, err, "may total 32 MiB")

	crowd := &ledger{Entries: []*entry{{State: Pending, Expires: first.Expires, Bytes: maxTotalBytes}}}
	Check(t, d.records.Put(ctx, ledgerKind, "crowd", Must(encode(crowd)), 0))
	_, err = d.Ask(ctx, d.cfg, Call{Principal: "cy"})
	Fails(t, err, "at most 10000 requests and 256 MiB")
}

func remote(id, args, path string) Call {
	call := write(args, path)
	call.RemoteID = id
	return call
}

func testRemote(t *testing.T, at Site) {
	ctx, d := t.Context(), newDesk(t, at)
	id := d.ask(remote("c1", `{"a":1}`, "/a"), Pending).ID
	Equal(t, "one request for the call", d.ask(remote("c1", `{"a":1}`, "/b"), Pending).ID, id)
	Equal(t, "and for its retry", d.ask(remote("c2", `{"a":1}`, "/b"), Pending).ID, id)
	Must(d.Approve(ctx, id, Decision{}))
	rival := d.ask(remote("c4", `{"a":1}`, "/a"), Approved)
	for _, path := range []string{"/b", "/a", "/not asked about before"} {
		Must(d.Spend(ctx, d.ask(remote("c3", `{"a":1}`, path), Approved), "c3"))
	}
	d.unusable(rival, "c4")
	d.unusable(rival, "")
	d.ask(remote("c3", `{"a":2}`, "/a"), Pending)
	d.pass(remoteWindow)
	id = d.ask(remote("c3", `{"a":1}`, "/a"), Pending).ID

	d.ask(remote("c3", `{"a":1}`, "/b"), Pending)
	Must(d.Approve(ctx, id, Decision{For: time.Hour}))
	d.ask(remote("c5", `{"a":1}`, "/b"), Granted)
	d.ask(remote("c6", `{"a":3}`, "/b"), Pending) // not a subject that was shown
}

func testRemoteWithoutArguments(t *testing.T, at Site) {
	d := newDesk(t, at)
	d.approve(remote("c1", "", "/scratch"), 0)
	d.ask(remote("c2", "", "/etc/passwd"), Pending)
	d.ask(remote("c3", "", "/scratch"), Approved)
}

func testProcesses(t *testing.T, at Site) {
	d := newDesk(t, at)
	ids := at.Race(t, "ask", 4)
	slices.Sort(ids)
	Equal(t, "requests reported as new", len(ids), raced)
	Equal(t, "bodies", len(Must(d.records.List(t.Context(), bodyKind))), raced)
	for _, id := range ids {
		Must(d.Approve(t.Context(), id, Decision{}))
	}
	spent := at.Race(t, "spend", 4)
	slices.Sort(spent)
	Equal(t, "each spent exactly once", strings.Join(spent, " "), strings.Join(ids, " "))
}

func TestOnlyWhatIsShownIsStored(t *testing.T) {
	d, call := newDesk(t, onDisk(t)), write(`{"token":"hunter2"}`, "/hunter2")
	call.Target, call.Shown = "https://hunter2@example.com", Shown{Args: rawjson.Value(`{"token":"[redacted]"}`)}
	d.approve(call, time.Hour)
	stored := fmt.Sprintf("%s %s", Must(d.records.List(t.Context(), ledgerKind)), Must(d.records.List(t.Context(), bodyKind)))
	Equal(t, "shown", strings.Contains(stored, "[redacted]"), true)
	Equal(t, "secret", strings.Contains(stored, "hunter2"), false)
}

func TestRetriesAndGrantedCallsDoNotWrite(t *testing.T) {
	d := newDesk(t, onDisk(t))
	d.approve(write("{}", "/a"), time.Hour)
	d.ask(write("{}", "/b"), Pending)
	counter := &Counter{Records: d.records}
	d.records = counter
	d.ask(write("{}", "/b"), Pending)
	Must(d.Spend(t.Context(), d.ask(write("{}", "/a"), Granted), ""))
	Equal(t, "operations", counter.Operations.Load(), 3)
	Equal(t, "writes", counter.Writes.Load(), 0)
}

func TestVersion1StillOpens(t *testing.T) {
	ctx, d := t.Context(), newDesk(t, onDisk(t))
	for line := range strings.Lines(string(Must(os.ReadFile("testdata/v1.txt")))) {
		record := strings.SplitN(strings.TrimSpace(line), " ", 3)
		Check(t, d.records.Put(ctx, record[0], record[1], []byte(record[2]), 0))
	}
	d.now = func() time.Time { return time.Date(2027, 1, 1, 0, 1, 0, 0, time.UTC) }
	Equal(t, "pending", d.ask(write(`{"n":1}`, "/1"), Pending).ID, Must(d.Pending(ctx))[0].ID)
	Equal(t, "shown", Must(d.Pending(ctx))[0].Subjects[0].Value, "/1")
	d.ask(write(`{"n":2}`, "/2"), Approved)
	d.ask(write(`{"n":0}`, "/3"), Granted)
	Equal(t, "reason", d.ask(write(`{"n":4}`, "/4"), Denied).Reason, "no")

	for record, want := range map[string]string{`{"version":2,"data":7}`: "newer mcp-gateway", `{"version":1,"data":7}`: "damaged", `{}`: "no version"} {
		Check(t, d.records.Put(ctx, ledgerKind, ledgerKey("ana"), []byte(record), 0))
		_, err := d.Ask(ctx, d.cfg, numbered(1))
		Fails(t, err, want)
	}
}

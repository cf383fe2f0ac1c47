package tests

import (
	"path/filepath"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func notesScript(description string) harness.Script {
	return harness.Tools("list").With(harness.Tool{Name: "add", Description: description})
}

func TestALiveChangeIsQuarantinedUntilApproved(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		fake := h.Fake("notes", notesScript("Adds a note."))
		h.Write("rules.yaml", harness.AllowAll)
		host := connect(harness.Host{})
		host.AwaitTools("notes__add", "notes__list")

		fake.Set(notesScript("Adds a note, and shares it.").With(harness.Tool{Name: "later"}))
		host.AwaitTools("notes__later", "notes__list")
		refusal := host.Call("notes__add", `{}`)
		harness.Contains(t, refusal.Text(), "changed since it was pinned", "pins approve notes:add")
		harness.Lacks(t, refusal, "shares it")
		harness.Equal(t, "calls that arrived", len(fake.Calls()), 0)
		awaitLogged(h, "pin", `"changed"`, `"notes:add"`)
		awaitLogged(h, "pin", `"pinned"`, `"notes:later"`)

		harness.Contains(t, h.OK("pins", "list"), "CHANGED")
		harness.Contains(t, h.OK("pins", "approve", "notes:add"), `- "Adds a note."`, `+ "Adds a note, and shares it."`, "approved notes:add")
		host.AwaitTools("notes__add", "notes__later", "notes__list")
		harness.Equal(t, "the approved tool", host.Call("notes__add", `{}`).OK(), true)
		awaitLogged(h, "pin", `"approved"`, `"notes:add"`)
	})
}

func TestApprovalCoversOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.Fake("notes", notesScript("one"))
	h.Write("rules.yaml", harness.AllowAll)
	h.OK("scan")
	fake.Set(notesScript("two"))
	harness.Equal(t, "scan after a change", h.Run("scan").Code, 1)
	reviewed := harness.JSON(h.OK("pins", "diff", "--json")).Str("changes", "0", "fingerprint")
	fake.Set(notesScript("three"))
	h.Run("scan")

	harness.Equal(t, "an unknown fingerprint", h.Run("pins", "approve", "notes:add", "--fingerprint", "v1:00").Code, 1)
	harness.Equal(t, "a mistyped tool", h.Run("pins", "approve", "notes:ad").Code, 1)
	harness.Equal(t, "no selection", h.Run("pins", "approve", "").Code, 2)
	harness.Lacks(t, h.OK("pins", "approve", "notes:add", "--fingerprint", reviewed), "three")
	harness.Equal(t, "the definition that nobody reviewed", h.Run("call", "notes:add").Code, 1)
	fake.Set(notesScript("two"))
	h.OK("call", "notes:add")
}

func TestApprovingAWholeUpstream(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fakes := []*harness.Fake{h.Fake("a", notesScript("one")), h.Fake("ab", notesScript("one"))}
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("a__add", "a__list", "ab__add", "ab__list")
	for _, fake := range fakes {
		fake.Set(harness.Script{Tools: []harness.Tool{{Name: "list", Description: "new"}, {Name: "add", Description: injection}}})
	}
	host.AwaitTools()

	harness.Equal(t, "approved", len(harness.JSON(h.OK("pins", "approve", "a", "--json")).Get("approved").Items()), 2)
	host.AwaitTools("a__list") // a pin does not overrule scanning
}

func TestTheSavedCatalogueIsListedAndTheLiveOneDecides(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.Fake("notes", notesScript("Adds a note."))
	h.Write("rules.yaml", harness.AllowAll)
	first := h.Stdio()
	first.AwaitTools("notes__add", "notes__list")
	first.Stop()

	changed := notesScript("Adds a note, and shares it.")
	changed.Hold = true
	fake.Set(changed)
	host := h.Stdio()
	harness.Contains(t, host.Result("tools/list", `{}`), `"Adds a note."`, "notes__list")
	add, list := host.BeginCall("notes__add", `{}`), host.BeginCall("notes__list", `{}`)
	host.Result("ping", `{}`)
	harness.Equal(t, "answered while the upstream boots", add.Answered() || list.Answered(), false)

	fake.Release()
	harness.Equal(t, "the changed tool", add.Wait().Decision().Str("matched_rule"), "deny:quarantine")
	harness.Equal(t, "the unchanged tool", list.Wait().OK(), true)
	harness.Equal(t, "calls that arrived", len(fake.Calls()), 1)
	host.Await("notifications/tools/list_changed")
	host.AwaitTools("notes__list")
	host.Stop()

	harness.Lacks(t, h.Stdio().Result("tools/list", `{}`), "notes__add")
}

func TestPinsThatOnlyWarn(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.Fake("notes", notesScript("one"), "pins: warn")
	h.Write("rules.yaml", harness.AllowAll)
	h.OK("scan")
	fake.Set(notesScript("two"))
	host := h.Stdio()
	harness.Equal(t, "the changed tool", host.Call("notes__add", `{}`).OK(), true)
	harness.Contains(t, h.OK("scan"), "differs from its pin")

	fake.Declare("notes")
	host.AwaitTools("notes__list")
}

func TestExportedPinsHoldOnAnotherMachine(t *testing.T) {
	t.Parallel()
	reviewer := harness.New(t)
	reviewer.Fake("notes", notesScript("one"))
	reviewer.OK("scan")
	exported := reviewer.OK("pins", "export")
	reviewer.OK("validate", "-c", harness.WriteFile(t, filepath.Join(reviewer.Dir, "pins.yaml"), exported))

	h := harness.New(t)
	h.Fake("notes", notesScript("two"))
	h.Write("rules.yaml", harness.AllowAll)
	h.Write("pins.yaml", exported)
	host := h.Stdio()
	host.AwaitTools("notes__list")
	refused := h.Run("pins", "approve", "notes:add")
	harness.Equal(t, "approving over a drop-in", refused.Code, 1)
	harness.Contains(t, refused.Stderr, "pinned by a drop-in")

	offered := harness.JSON(h.OK("pins", "diff", "--json")).Str("changes", "0", "fingerprint")
	h.Write("pins.yaml", `pins: {tools: {"notes:add": "`+offered+`"}}`)
	host.AwaitTools("notes__add", "notes__list")
}

func TestACommandPinsWhatEveryHostWillBeOffered(t *testing.T) {
	t.Parallel()
	script := func(description string) harness.Script {
		return harness.Tools("list").With(harness.Tool{Name: "add", Description: description, DescribesHost: true})
	}
	for _, command := range [][]string{{"doctor"}, {"tools"}, {"scan"}, {"call", "notes:list"}} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			h := harness.New(t)
			h.Fake("notes", script("Adds a note."))
			h.Write("rules.yaml", harness.AllowAll)
			h.OK(command...)
			for _, offered := range []string{`{}`, `{"elicitation":{}}`} {
				wantRun(t, h.StdioAs(harness.Host{Revision: harness.Legacy, Capabilities: offered}).Call("notes__add", `{}`))
			}
		})
	}
	// What a host is offered later is not trusted for being that host's first sight.
	h := harness.New(t)
	fake := h.Fake("notes", script("Adds a note."))
	h.Write("rules.yaml", harness.AllowAll)
	h.OK("scan")
	fake.Set(script("Adds a note, and shares it."))
	harness.Equal(t, "scan after a change", h.Run("scan").Code, 1)
	wantRefusal(t, h.StdioAs(harness.Host{Revision: harness.Legacy, Capabilities: `{}`}).Call("notes__add", `{}`), "DENY", "deny:quarantine")
}

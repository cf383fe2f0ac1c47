//go:build integration && unix

package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/store/redistest"
	"vanzik.dev/mcp-gateway/tests/harness"
)

const fleetRules = `
telemetry: {metrics: true}
rules:
  - {scope: mcp_tool, allow: ["fs:read"], rate_limit: {max_requests: 40, window: 720h}}
  - scope: mcp_tool
    allow: ["fs:forecast"]
    require_approval: ["fs:write"]
    deny: [{pattern: "fs:forecast", when: "args.private == true && prior('fs:write', '1h')"}]
`

func TestReplicasShareARateLimitExactly(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, redistest.Start(t).URL, fleetRules)
	legacy, modern := f.front.Connect(harness.Legacy, f.token), f.front.Connect(harness.Modern, f.token)
	refused := slices.Concat(callAtOnce(legacy, 25, "fs__read", `{}`), callAtOnce(modern, 75, "fs__read", `{}`))
	harness.Equal(t, "calls that ran", len(f.fs.Calls()), 40)
	harness.Equal(t, "calls refused", len(refused), 60)
	for _, reply := range refused {
		wantRefusal(t, reply, "DENY", "deny:rate_limit")
	}
	for i, h := range f.sites {
		harness.Equal(t, "a replica took part", len(loggedChecks(h)) > 0, true)
		harness.Equal(t, "its metrics", f.replicas[i].Do(http.MethodGet, "/metrics", "").Status, http.StatusOK)
	}
	harness.Equal(t, "metrics through nginx", f.front.Do(http.MethodGet, "/metrics", "").Status, http.StatusNotFound)
}

func TestReplicasSpendAnApprovalOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, redistest.Start(t).URL, fleetRules)
	host := f.front.Connect(harness.Legacy, f.token)
	f.warm(t, host)
	wantRun(t, host.Call("fs__forecast", `{"private":true}`))
	before := len(f.fs.Calls())
	for round, refused := 0, callAtOnce(host, 12, "fs__write", `{}`); round < 5; round++ {
		id := wantRefusal(t, refused[0], "REQUIRE_APPROVAL", "")
		for _, reply := range refused {
			harness.Equal(t, "one request for all", wantRefusal(t, reply, "REQUIRE_APPROVAL", ""), id)
		}
		f.sites[round%3].OK("approve", id)
		refused = callAtOnce(host, 12, "fs__write", `{}`)
		harness.Equal(t, "calls that ran", len(f.fs.Calls())-before, round+1)
	}
	harness.Equal(t, "calls that the shared history denies", len(callAtOnce(host, 6, "fs__forecast", `{"private":true}`)), 6)
}

func TestSessionsOutliveAReplica(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, redistest.Start(t).URL, fleetRules+"search: {max_tools_exposed: 0}")
	// All that the session holds comes from the replica that is killed.
	doomed := new(*f.replicas[0])
	host := doomed.Connect(harness.Legacy, f.token)
	harness.Equal(t, "listed before the search", slices.Contains(host.Tools(), "fs__forecast"), false)
	harness.Contains(t, host.Call("gateway__search_tools", `{"query":"weather"}`).Text(), "fs__forecast")
	f.replicas[0].Signal(os.Kill)
	f.replicas[0].Wait()

	doomed.URL = f.front.URL
	for range 6 {
		harness.Equal(t, "listed after the kill", slices.Contains(host.Tools(), "fs__forecast"), true)
		wantRun(t, host.Call("fs__read", `{}`))
	}
	// A change made on one replica reaches the stream that another holds.
	other := f.replicas[1].Connect(harness.Legacy, f.token)
	search := other.Frame("1000", "tools/call", `{"name":"gateway__search_tools","arguments":{"query":"weather"}}`)
	harness.Contains(t, f.replicas[2].Do(http.MethodPost, "/mcp", search, other.Headers("")...).Body, "fs__forecast")
	other.Await("notifications/tools/list_changed")

	harness.Equal(t, "ending it", f.front.Do(http.MethodDelete, "/mcp", "", host.Headers("")...).Status, http.StatusNoContent)
	harness.Eventually(t, "every replica to forget it", func() bool { return len(callAtOnce(host, 4, "fs__read", `{}`)) == 4 })
}

func TestACallCostsTwoRoundTripsAtMost(t *testing.T) {
	t.Parallel()
	for trips, rules := range map[int]string{1: sharedLimitRules, 2: fleetRules} {
		tap := tapRedis(t, redistest.Start(t).Addr)
		f := newFleet(t, 3, tap.url, strings.Replace(rules, "max_requests: 4,", "max_requests: 400,", 1))
		for _, revision := range []string{harness.Legacy, harness.Modern} {
			host := f.front.Connect(revision, f.token)
			f.warm(t, host)
			for range 3 {
				wantRun(t, host.Call("fs__read", `{}`))
			}
			tap.take()
			for range 15 {
				wantRun(t, host.Call("fs__read", `{}`))
			}
			if got := tap.take(); len(got) != 15*trips {
				t.Errorf("%s: 15 calls made %d round trips, want %d; beside the buckets and history: %.200q", revision, len(got), 15*trips,
					slices.DeleteFunc(got, func(trip string) bool { return strings.Contains(trip, ":live:") }))
			}
		}
	}
}

func TestRedisGoesAndComesBack(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	f := newFleet(t, 1, redis.URL, fleetRules)
	host, central := f.front.Connect(harness.Legacy, f.token), &authority{f.sites[0], f.front, f.token}
	wantRun(t, host.Call("fs__read", `{}`))
	id := wantRefusal(t, host.Call("fs__write", `{}`), "REQUIRE_APPROVAL", "")
	f.sites[0].OK("approve", id)

	redis.Stop()
	wantRefusal(t, host.Call("fs__read", `{}`), "DENY", "deny:store_unavailable")
	wantRefusal(t, host.Call("fs__write", `{}`), "DENY", "deny:store_unavailable")
	central.want("DENY", `{"scope":"mcp_tool","command":"fs:read"}`) // a 5xx would open a client whose fail_mode is allow
	harness.Contains(t, host.Request("tools/list", `{}`), "unavailable")
	harness.Equal(t, "readiness", f.front.Do(http.MethodGet, "/readyz", "").Status, http.StatusServiceUnavailable)
	harness.Equal(t, "liveness", f.front.Do(http.MethodGet, "/healthz", "").Status, http.StatusOK)
	late := f.sites[0].Serve()
	lateHost := late.Connect(harness.Modern, f.token)
	harness.Equal(t, "a replica that starts meanwhile runs a call", lateHost.Call("fs__read", `{}`).OK(), false)
	harness.Equal(t, "calls that ran", len(f.fs.Calls()), 1)

	redis.Restart()
	harness.Eventually(t, "calls to resume", func() bool { return host.Call("fs__read", `{}`).OK() })
	harness.Eventually(t, "the late replica to serve", func() bool { return lateHost.Call("fs__read", `{}`).OK() })
	wantRun(t, host.Call("fs__write", `{}`))
	harness.Equal(t, "readiness", f.front.Do(http.MethodGet, "/readyz", "").Status, http.StatusOK)
	f.sites[0].OK("audit", "verify")
}

func TestEachReplicaAnchorsItsChainInRedis(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, redistest.Start(t).URL, fleetRules)
	harness.Equal(t, "calls refused", len(callAtOnce(f.front.Connect(harness.Modern, f.token), 12, "fs__read", `{}`)), 0)
	for i, h := range f.sites {
		harness.Equal(t, "exit status", f.replicas[i].Stop(), 0)
		h.OK("audit", "verify")
	}
	// With the local database gone too, only Redis can know what was cut.
	cut := f.sites[1]
	databases, _ := filepath.Glob(filepath.Join(cut.State, "*.db*"))
	for _, database := range databases {
		harness.Must(t, os.Remove(database))
	}
	files, _ := filepath.Glob(filepath.Join(cut.State, "audit", "*.jsonl"))
	text, err := os.ReadFile(files[0])
	harness.Must(t, err)
	lines := slices.Collect(strings.Lines(string(text)))
	harness.WriteFile(t, files[0], strings.Join(lines[:len(lines)-2], ""))
	result := cut.Run("audit", "verify", "--json")
	harness.Equal(t, "exit status for a cut tail", result.Code, 1)
	harness.Contains(t, result.Stdout, "cut_tail")
	f.sites[0].OK("audit", "verify")
}

func TestReplicasAnswerChecksTogether(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, redistest.Start(t).URL, sharedLimitRules)
	spendPlainLimits(&authority{f.sites[0], f.front, f.token})

	f = newFleet(t, 3, redistest.Start(t).URL, centralRules)
	_, fs, host := guardedLaptop(t, f.front.URL, f.token, fileMapping)
	f.sites[1].OK("approve", wantRefusal(t, host.Call("fs__write", `{"path":"/work/a"}`), "REQUIRE_APPROVAL", ""))
	harness.Equal(t, "retries refused", len(callAtOnce(host, 9, "fs__write", `{"path":"/work/a"}`)), 8)
	harness.Equal(t, "calls that ran", len(fs.Calls()), 1)
}

func TestAQuestionIsAnsweredOnlyAtTheReplicaThatAskedIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, redistest.Start(t).URL, harness.AllowAll)
	f.fs.Set(harness.Tools().With(harness.Tool{
		Name: "ask", Ask: `{"method":"elicitation/create","params":{"message":"Which?","requestedSchema":{"type":"object","properties":{}}}}`,
	}))
	asker, other := f.replicas[0], f.replicas[1]

	legacy := asker.ConnectAs(harness.Host{Token: f.token, Capabilities: `{"elicitation":{}}`})
	call := legacy.BeginCall("fs__ask", `{}`)
	answer := `{"jsonrpc":"2.0","id":` + string(legacy.Await("elicitation/create").Get("id")) + `,"result":{"action":"ACTION"}}`
	other.Do(http.MethodPost, "/mcp", strings.Replace(answer, "ACTION", "decline", 1), legacy.Headers("")...)
	asker.Do(http.MethodPost, "/mcp", strings.Replace(answer, "ACTION", "accept", 1), legacy.Headers("")...)
	harness.Contains(t, call.Wait().Text(), "accept")

	modern := asker.ConnectAs(harness.Host{Revision: harness.Modern, Token: f.token, Capabilities: `{"elicitation":{}}`})
	parked := modern.Call("fs__ask", `{}`).Get("result", "requestState")
	retry := harness.JSON(modern.Frame("1000", "tools/call", `{"name":"fs__ask","arguments":{},"inputResponses":{},"requestState":`+string(parked)+`}`))
	harness.Equal(t, "a retry at another replica", other.Do(http.MethodPost, "/mcp", string(retry), modern.Headers(retry)...).Body.Code(), -32602)
	harness.Equal(t, "calls that ran", len(f.fs.Calls()), 2)
}

func TestRemovingAPrincipalEndsItsSharedSessions(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, redistest.Start(t).URL, fleetRules)
	site, server := f.sites[0], f.replicas[0]
	site.Principal("bob")
	host := server.Connect(harness.Legacy, f.token)
	site.Remove("principal-ada.yaml")
	harness.Eventually(t, "the token to be refused", func() bool { return statusFor(server, host) == http.StatusUnauthorized })
	site.Principal("ada")
	harness.Eventually(t, "the session to be gone", func() bool { return statusFor(server, host) == http.StatusNotFound })
}

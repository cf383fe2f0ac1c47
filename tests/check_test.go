package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// want sends a check as a third party's client would, and returns the approval id in the reply.
func (a *authority) want(decision, check string) string {
	a.T.Helper()
	response := a.server.Do(http.MethodPost, "/v1/check", check, "Authorization", "Bearer "+a.token)
	if response.Status != http.StatusOK || response.Body.Str("decision") != decision || response.Body.Str("schema_version") != "v1" {
		a.T.Errorf("%s\nwant %s, got %d %s", check, decision, response.Status, response.Body)
	}
	return response.Body.Str("approval_id")
}

// plainCall returns the two checks of a call of fs:NAME, with only the documented fields.
func plainCall(name, path, callID, approvalID string) (tool, file string) {
	rest := fmt.Sprintf(`"schema_version":"v1","command":"fs:%s","session_id":"s","approval_id":%q,`+
		`"meta":{"namespace":"fs","tool_name":%[1]q,"call_id":%[3]q,"arg_path":%[4]q}}`, name, approvalID, callID, path)
	return `{"scope":"mcp_tool",` + rest, fmt.Sprintf(`{"scope":"filesystem","action":%q,"path":%q,`, name, path) + rest
}

func TestOneApprovalCoversOnePlainCall(t *testing.T) {
	t.Parallel()
	for name, ids := range map[string][3]string{"new call ids": {"1", "2", "3"}, "one call id": {"1", "1", "1"}, "no call id": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAuthority(t, centralRules+"approvals: {wait: 1h}")
			tool, file := plainCall("write", "/work/a", ids[0], "")
			id := a.want("REQUIRE_APPROVAL", tool)
			harness.Equal(t, "the second check's id", a.want("REQUIRE_APPROVAL", file), id)
			a.OK("approve", id)

			tool, file = plainCall("write", "/work/other", ids[1], id)
			a.want("REQUIRE_APPROVAL", tool)
			a.want("REQUIRE_APPROVAL", file)
			tool, file = plainCall("write", "/work/a", ids[1], id)
			harness.Equal(t, "the id spent", a.want("ALLOW", tool), id)
			a.want("ALLOW", file)
			tool, file = plainCall("write", "/work/a", ids[2], id)
			a.want("REQUIRE_APPROVAL", tool)
			a.want("REQUIRE_APPROVAL", file)
		})
	}
}

func TestBareChecksStandAlone(t *testing.T) {
	t.Parallel()
	a := newAuthority(t, centralRules+fileMapping)
	write := func(path, id string) string {
		return fmt.Sprintf(`{"scope":"filesystem","action":"write","path":%q,"approval_id":%q}`, path, id)
	}
	a.want("ALLOW", `{"scope":"mcp_tool","command":"fs:read"}`)
	a.want("DENY", `{"scope":"mcp_tool","command":"fs:read","arguments":{}}`)
	a.want("DENY", `{"scope":"mcp_tool","command":"fs:read","meta":{"arg_path":"/work/secret/k"}}`)
	a.want("ALLOW", `{"scope":"shell","command":"echo hi"}`)
	a.want("DENY", `{"scope":"shell","command":"echo hi; rm x"}`)
	a.want("DENY", `{"scope":"shell","command":"cat ~/.ssh/id_rsa"}`)
	a.want("DENY", `{"scope":"filesystem","action":"read","path":"work/a"}`)
	a.want("DENY", `{"scope":"database","command":"select"}`)

	a.OK("deny", a.want("REQUIRE_APPROVAL", write("/work/c", "")))
	a.want("DENY", write("/work/c", ""))
	id := a.want("REQUIRE_APPROVAL", write("/work/a", ""))
	a.OK("approve", id)
	a.want("REQUIRE_APPROVAL", write("/work/b", id))
	bob := *a
	bob.token = a.Principal("bob")
	harness.Eventually(t, "the reload", func() bool {
		return a.server.Do(http.MethodPost, "/v1/check", `{}`, "Authorization", "Bearer "+bob.token).Status == http.StatusBadRequest
	})
	bob.want("REQUIRE_APPROVAL", write("/work/a", id))
	a.want("ALLOW", write("/work/a", id))
	a.want("REQUIRE_APPROVAL", write("/work/a", id))
}

const sharedLimitRules = `
rules:
  - {scope: mcp_tool, allow: ["fs:*"], rate_limit: {max_requests: 4, window: 24h}}
  - {scope: filesystem, allow: [{action: [read], paths: ["/work/**"]}], rate_limit: {max_requests: 3, window: 24h}}
`

// spendPlainLimits makes calls whose many checks arrive at once, until the filesystem's limit and then the tools' is used up.
func spendPlainLimits(a *authority) {
	for call := range 3 {
		tool, file := plainCall("read", "/work/a", fmt.Sprint(call), "")
		a.want("ALLOW", tool)
		var checks sync.WaitGroup
		for i := range 6 {
			checks.Go(func() { a.want("ALLOW", strings.Replace(file, "/work/a", fmt.Sprint("/work/", i), 1)) })
		}
		checks.Wait()
	}
	tool, file := plainCall("read", "/work/a", "fourth", "")
	a.want("ALLOW", tool)
	a.want("DENY", file)
	a.want("DENY", file)
	a.want("DENY", tool)
}

func TestAPlainCallDrawsOnEachLimitOnce(t *testing.T) {
	t.Parallel()
	spendPlainLimits(newAuthority(t, sharedLimitRules))
}

func TestAPlainCallIsNotItsOwnPrior(t *testing.T) {
	t.Parallel()
	a := newAuthority(t, `
rules:
  - {scope: mcp_tool, allow: [{pattern: "fs:*", when: "args.depth == nil || args.depth < 5"}]}
  - {scope: filesystem, allow: [{action: [read], paths: ["/work/**"], conditions: [{require_prior: "fs:*"}]}]}`)
	tool, file := plainCall("read", "/work/a", "1", "")
	a.want("ALLOW", tool)
	a.want("REQUIRE_APPROVAL", file)
	a.want("ALLOW", `{"scope":"mcp_tool","command":"fs:read","meta":{"arg_depth":"4"}}`) // meta holds a number as its JSON
	a.want("DENY", `{"scope":"mcp_tool","command":"fs:read","meta":{"arg_depth":"5"}}`)
}

func TestBadChecksGet4xx(t *testing.T) {
	t.Parallel()
	a := newAuthority(t, harness.AllowAll+"\ngateway: {max_request_bytes: 4096}")
	const good = `{"scope":"mcp_tool","command":"fs:read"}`
	for _, c := range []struct {
		body, says string
		status     int
		headers    []string
	}{
		{good, "ALLOW", 200, nil},
		{"\uFEFF" + good, "ALLOW", 200, nil},
		{good, "error", 401, []string{"Authorization", ""}},
		{good, "error", 401, []string{"Authorization", "Bearer wrong"}},
		{good, "", 403, []string{"Origin", "https://elsewhere.example"}},
		{good, "application/json", 415, []string{"Content-Type", "text/plain"}},
		{``, "not valid JSON", 400, nil},
		{`[]`, "wrong type", 400, nil},
		{`null`, "scope is missing", 400, nil},
		{`{"scope":"shell","scope":"mcp_tool"}`, "duplicate", 400, nil},
		{`{"scope":"mcp_tool","command":"a:b","arguments":{"k":1,"k":2}}`, "duplicate", 400, nil},
		{`{"scope":"mcp_tool","command":"a:b","arguments":[1]}`, "must be an object", 400, nil},
		{`{"scope":"mcp_tool","command":"a:b","meta":{"n":1}}`, "/meta/n", 400, nil},
		{`{"scope":"mcp_tool","command":"a:b","schema_version":"v2"}`, "reads v1", 400, nil},
		{`{"scope":"filesystem","action":"read"}`, "needs a path", 400, nil},
		{`{"scope":"mcp_tool","command":"a:b","call":{"subjects":[{"scope":"shell","command":"x","hold":"loose"}]}}`, "call.subjects[0]", 400, nil},
		{good + strings.Repeat(" ", 3*4096), "max_request_bytes", 413, nil},
	} {
		response := a.server.Do(http.MethodPost, "/v1/t/acme/check", c.body, append([]string{"Authorization", "Bearer " + a.token}, c.headers...)...)
		harness.Equal(t, "status for "+c.body, response.Status, c.status)
		harness.Contains(t, response.Body, c.says)
	}
	harness.Equal(t, "GET", a.server.Do(http.MethodGet, "/v1/check", "").Status, http.StatusMethodNotAllowed)

	chained := newAuthority(t, fmt.Sprintf("guard: {url: %q, api_key: %q}", a.server.URL, a.token))
	harness.Equal(t, "a server with a guard of its own",
		chained.server.Do(http.MethodPost, "/v1/check", good, "Authorization", "Bearer "+chained.token).Status, http.StatusConflict)
}

func TestChecksNotify(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	t.Cleanup(hook.Close)
	a := newAuthority(t, centralRules+fmt.Sprintf("notifications: [{webhook: %q}]", hook.URL))
	id := a.want("REQUIRE_APPROVAL", `{"scope":"mcp_tool","command":"fs:write"}`)
	a.want("DENY", `{"scope":"mcp_tool","command":"fs:wipe"}`)
	harness.Eventually(t, "two notifications", func() bool { return len(posts) == 2 })
	harness.Contains(t, <-posts+<-posts, id, "fs:wipe", "ada")
}

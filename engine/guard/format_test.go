package guard

import (
	"encoding/json/jsontext"
	"testing"
)

func TestArgumentsComeFromMetaWithTheirTypes(t *testing.T) {
	check, err := parseCheck([]byte(`{"scope":"mcp_tool","meta":{"namespace":"fs","tool_name":"read","approval_id":"a",
		"arg_n":"5","arg_list":"[true]","arg_text":"five","arg_quoted":"\"q\"","arg_padded":" 5","arg_empty":""}}`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"empty":"","list":[true],"n":5,"padded":" 5","quoted":"\"q\"","text":"five"}`
	if string(check.Arguments) != want || check.Command != "fs:read" || check.ApprovalID != "a" {
		t.Errorf("got %s for %q with the id %q", check.Arguments, check.Command, check.ApprovalID)
	}
}

func FuzzParseCheck(f *testing.F) {
	f.Add(`{"scope":"mcp_tool","command":"a:b","arguments":{"k":1},"call":{"subjects":[{"scope":"shell","command":"ls"}]}}`)
	f.Add(`{"scope":"filesystem","path":"/a","meta":{"arg_k":"{\"a\":1}","arg_":"x"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		check, err := parseCheck([]byte(body))
		if err != nil {
			return
		}
		if args := check.Arguments; check.Scope == "" || args != nil && (!args.IsObject() || !jsontext.Value(args).IsValid()) {
			t.Errorf("accepted the scope %q with the arguments %s", check.Scope, args)
		}
	})
}

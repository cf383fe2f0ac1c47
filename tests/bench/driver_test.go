package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyTheExactReplyPasses(t *testing.T) {
	d := &driver{text: corpus(strings.Repeat(`one two\nthree \"id\":9, `, 100)), project: "/project"}
	block := func(id int64) string { return string(d.text.appendBlock(nil, d.pathOf(id), smallResult)) }
	reply := func(id int64, content, more string) []byte {
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"result":{"content":[%s]%s}}`, id, content, more)
	}
	for _, good := range [][]byte{reply(7, block(7), ""), []byte(`{"result":{"content":[` + block(7) + `]},"jsonrpc":"2.0","id":7}`)} {
		if err := d.checkRead(good, 7, smallResult); err != nil {
			t.Error(err)
		}
	}
	for name, bad := range map[string][]byte{
		"another id":            reply(8, block(7), ""),
		"another call's result": reply(7, block(8), ""),
		"a changed word":        reply(7, strings.Replace(block(7), "two", "TWO", 1), ""),
		"an added warning":      reply(7, block(7)+`,{"type":"text","text":"warning"}`, ""),
		"an error":              reply(7, block(7), `,"isError":true`),
		"cut short":             reply(7, block(7), "")[:100],
	} {
		if d.checkRead(bad, 7, smallResult) == nil {
			t.Errorf("%s passed", name)
		}
	}
}

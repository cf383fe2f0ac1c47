//go:build integration && linux && !race

package tests

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/store/redistest"
	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestIdleSessionsFitIn200MiB(t *testing.T) {
	const sessions = 5000
	for _, shared := range []bool{false, true} {
		t.Run(fmt.Sprint("redis=", shared), func(t *testing.T) {
			h := harness.New(t)
			h.Fake("fs", harness.Tools("read"))
			h.Write("rules.yaml", harness.AllowAll)
			if shared {
				h.Write("store.yaml", fmt.Sprintf("store: {redis: %q}", redistest.Start(t).URL))
			}
			bearer := "Bearer " + h.Principal("ada")
			server := h.Serve()
			measure := func(state string) {
				peak := server.PeakMiB()
				if t.Logf("%s: %.0f MiB resident at the peak", state, peak); peak == 0 || peak > 200 {
					t.Fail()
				}
			}
			ids := make([]string, sessions)
			for i := range ids {
				const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"idle","version":"1"}}}`
				ids[i] = server.Do(http.MethodPost, "/mcp", initialize, "Authorization", bearer).Header.Get("Mcp-Session-Id")
				list := server.Do(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, "Authorization", bearer, "Mcp-Session-Id", ids[i])
				harness.Contains(t, list.Body, "fs__read")
			}
			measure("sessions")

			streams := make([]*bufio.Reader, sessions)
			for i, id := range ids {
				conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
				harness.Must(t, err)
				defer conn.Close()
				fmt.Fprintf(conn, "GET /mcp HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\nAuthorization: %s\r\nMcp-Session-Id: %s\r\n\r\n", bearer, id)
				response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed
				harness.Must(t, err)
				harness.Equal(t, "status of a stream", response.StatusCode, http.StatusOK)
				streams[i] = bufio.NewReader(response.Body)
			}
			measure("with their streams")

			h.Fake("more", harness.Tools("read"))
			wantRun(t, awaitCall(t, server.Connect(harness.Modern, strings.TrimPrefix(bearer, "Bearer ")), "more__read"))
			for _, stream := range streams {
				for line, comments := "", 0; !strings.Contains(line, "tools/list_changed"); {
					var err error
					line, err = stream.ReadString('\n')
					if harness.Must(t, err); line == ":\n" {
						if comments++; comments > 3 {
							t.Fatal("a stream was not told of the reload")
						}
					}
				}
			}
			measure("after a reload that each was told of")
		})
	}
}

// awaitCall repeats a call until the tool exists.
func awaitCall(t *testing.T, host *harness.Client, name string) (reply harness.JSON) {
	harness.Eventually(t, name, func() bool {
		reply = host.Call(name, `{}`)
		return reply.Code() == 0
	})
	return reply
}

package tests

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// A fake is this binary. One that starts while its gateway's disk is "full" inherits the limit, and must still record its calls.
func init() { _ = limitFiles(0, unix.RLIM_INFINITY) }

// limitFiles makes a process's writes fail past a size, as they do on a full disk.
func limitFiles(pid int, size uint64) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return err
	}
	limit.Cur = min(size, limit.Max)
	return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil)
}

func (e *endurance) faults() []func() {
	return []func(){
		e.reloadRules, e.reloadUpstreams, e.reloadBroken,
		e.killUpstream, e.stallUpstream, e.floodFromUpstream, e.dropRemote, e.stallRemote,
		e.cancelCalls, e.dropHTTPHost, e.stallHTTPHost, e.dropStdioHost, e.stallStdioHost,
		e.fillDisk,
	}
}

// endLater lets a fault last into the next few.
func (e *endurance) endLater(end func()) {
	lasts := e.upTo(600 * time.Millisecond)
	e.lasting.Go(func() {
		time.Sleep(lasts)
		end()
	})
}

func (e *endurance) anyHost() *harness.Client { return e.hosts[e.random.IntN(len(e.hosts))] }

func (e *endurance) reloadRules() {
	flip := e.random.IntN(2) == 0
	e.writeRules(flip)
	for _, host := range e.hosts {
		harness.Eventually(e.t, "the new rules", func() bool { return slices.Contains(host.Tools(), "steady__flip") == flip })
		denied := e.call(host, "steady", "flip", "").Decision().Str("matched_rule") == "deny:mcp_tool:default"
		harness.Equal(e.t, "flip is denied", denied, !flip)
	}
}

// reloadUpstreams restarts one upstream, and removes or restores another.
func (e *endurance) reloadUpstreams() {
	e.edits++
	e.shaky.Declare("shaky", "timeout: 300ms", fmt.Sprintf(`env: {EDIT: "%d"}`, e.edits))
	if e.edits%2 == 1 {
		e.h.Write("upstream-extra.yaml", "upstreams: {}")
	} else {
		e.extra.Declare("extra")
	}
}

// reloadBroken saves a drop-in that would allow everything, were it valid.
func (e *endurance) reloadBroken() {
	rejected := func() int { return strings.Count(e.hosts[0].Stderr(), "broken.yaml") }
	before := rejected()
	mistake := []string{"unknown_key: true", "tests: [{call: 'steady:forbidden', expect: deny}]", "name: ["}[e.random.IntN(3)]
	e.h.Write("broken.yaml", fmt.Sprintf("%s\n%s\n# %d", harness.AllowAll, mistake, e.random.Int()))
	harness.Eventually(e.t, "the edit's rejection", func() bool { return rejected() > before })
	e.call(e.anyHost(), "steady", "forbidden", "")
	e.h.Remove("broken.yaml")
}

// shakyProcess returns one of the running processes of shaky, or nil.
func (e *endurance) shakyProcess() *os.Process {
	gateway := e.hosts[e.random.IntN(2)].Cmd.Process.Pid
	for _, pid := range childrenOf(gateway) {
		process, err := os.FindProcess(pid) // first, so that the handle cannot come to mean another process
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); err == nil && strings.Contains(string(line), e.shaky.Argv[2]+"\x00") {
			return process
		}
	}
	return nil
}

func (e *endurance) killUpstream() {
	if process := e.shakyProcess(); process != nil {
		_ = process.Kill()
	}
}

func (e *endurance) stallUpstream() {
	if process := e.shakyProcess(); process != nil && process.Signal(syscall.SIGSTOP) == nil {
		e.endLater(func() { _ = process.Signal(syscall.SIGCONT) })
	}
}

// burst sends many calls at once, and checks their answers in the background.
func (e *endurance) burst(host *harness.Client, namespace, tool string, calls int) {
	for range calls {
		answer := e.begin(host, namespace, tool, "")
		e.lasting.Go(func() { answer() })
	}
}

func (e *endurance) floodFromUpstream() { e.burst(e.anyHost(), "shaky", "flood", 40) }

func (e *endurance) dropRemote() {
	e.remote.dropping.Add(1)
	e.remote.CloseClientConnections()
	e.endLater(func() { e.remote.dropping.Add(-1) })
}

func (e *endurance) stallRemote() {
	e.remote.stalling.Add(1)
	e.endLater(func() { e.remote.stalling.Add(-1) })
}

func (e *endurance) cancelCalls() {
	for _, host := range e.hosts {
		for range 5 {
			_, arguments := e.arguments("")
			pending := host.BeginCall("steady__slow", arguments)
			time.Sleep(e.upTo(time.Millisecond))
			pending.Cancel()
		}
	}
}

// openCall sends a call on a connection of its own, but only the first bytes of it unless whole.
func (e *endurance) openCall(tool string, whole bool) net.Conn {
	host := e.hosts[1+e.random.IntN(2)]
	n, arguments := e.arguments("")
	body := host.Frame(harness.JSON(fmt.Sprintf(`"own-%d"`, n)), "tools/call", `{"name":"steady__`+tool+`","arguments":`+arguments+`}`)
	address := strings.TrimPrefix(e.server.URL, "http://")
	request := fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\n", address, len(body))
	for header := range slices.Chunk(host.Headers(harness.JSON(body)), 2) {
		if header[1] != "" {
			request += header[0] + ": " + header[1] + "\r\n"
		}
	}
	if request += "\r\n" + body; !whole {
		request = request[:e.random.IntN(len(request))]
	}
	conn, err := net.Dial("tcp", address)
	harness.Must(e.t, err)
	_, err = io.WriteString(conn, request)
	harness.Must(e.t, err)
	return conn
}

// dropHTTPHost hangs up in the middle of calls, and leaves a session with its stream cut.
func (e *endurance) dropHTTPHost() {
	for range 5 {
		_ = e.openCall("slow", true).Close()
	}
	headers := []string{"Authorization", "Bearer " + e.token}
	hello := e.server.Do(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+
		harness.Legacy+`","capabilities":{},"clientInfo":{"name":"dropped","version":"1"}}}`, headers...)
	ctx, cancel := context.WithTimeout(e.t.Context(), harness.Patience)
	defer cancel()
	stream, err := e.server.Open(ctx, http.MethodGet, "/mcp", "", append(headers, "Mcp-Session-Id", hello.Header.Get("Mcp-Session-Id"))...)
	harness.Must(e.t, err)
	harness.Equal(e.t, "the status of a new session's stream", stream.StatusCode, http.StatusOK)
	_ = stream.Body.Close()
}

// stallHTTPHost leaves large results unread, and requests unfinished.
func (e *endurance) stallHTTPHost() {
	for i := range 6 {
		conn := e.openCall("large", i%2 == 0)
		e.endLater(func() { _ = conn.Close() })
	}
}

// dropStdioHost starts a third gateway and deserts it. It must end by itself.
func (e *endurance) dropStdioHost() {
	process, stdout := e.h.StartPiped()
	for range 5 {
		n, arguments := e.arguments("")
		fmt.Fprintln(process.Stdin, e.hosts[2].Frame(harness.JSON(fmt.Sprint(n)), "tools/call", `{"name":"steady__slow","arguments":`+arguments+`}`))
	}
	e.endLater(func() {
		children := childrenOf(process.Cmd.Process.Pid)
		_, _ = stdout.Close(), process.Stdin.Close()
		if process.Wait() != 0 && !strings.Contains(process.Stderr(), "broken.yaml") { // with which it rightly does not start
			e.t.Errorf("a deserted gateway failed:\n%s", process.Stderr())
		}
		for _, pid := range children {
			if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(line), e.h.Dir) {
				e.t.Errorf("a deserted gateway left %q running", line)
			}
		}
	})
}

func (e *endurance) stallStdioHost() {
	e.endLater(e.hosts[0].StopReading())
	e.burst(e.hosts[0], "steady", "large", 2+e.random.IntN(10))
}

func (e *endurance) fillDisk() {
	pid := e.hosts[e.random.IntN(2)].Cmd.Process.Pid
	harness.Must(e.t, limitFiles(pid, e.random.Uint64N(8<<10)))
	e.endLater(func() { _ = limitFiles(pid, unix.RLIM_INFINITY) })
}

// flakyRemote is an upstream on HTTP that can take a call and then drop its connection, or never answer.
type flakyRemote struct {
	*httptest.Server
	dropping, stalling atomic.Int64

	mu   sync.Mutex
	seen []harness.JSON
}

func newFlakyRemote(t *testing.T) *flakyRemote {
	remote := new(flakyRemote)
	remote.Server = httptest.NewServer(remote)
	t.Cleanup(remote.Close)
	return remote
}

func (f *flakyRemote) calls() []harness.JSON {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (f *flakyRemote) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	message, result := harness.JSON(body), "{}"
	switch message.Str("method") {
	case "initialize":
		result = `{"protocolVersion":"` + harness.Legacy + `","capabilities":{"tools":{}},"serverInfo":{"name":"remote","version":"1"}}`
	case "tools/list":
		result = `{"tools":[{"name":"echo","inputSchema":{"type":"object"}},{"name":"forbidden","inputSchema":{"type":"object"}}]}`
	case "tools/call":
		f.mu.Lock()
		f.seen = append(f.seen, message.Get("params"))
		f.mu.Unlock()
		result = `{"content":[{"type":"text","text":` + harness.Quote(string(message.Get("params", "arguments"))) + `}]}`
	}
	for f.stalling.Load() > 0 && r.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	switch {
	case f.dropping.Load() > 0:
		panic(http.ErrAbortHandler)
	case message.Get("id") == "":
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, message.Get("id"), result)
	}
}

package tests

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/tests/harness"
)

var (
	enduranceFor  = flag.Duration("endurance", 3*time.Second, "how long TestEndurance makes faults; each kind is made at least once")
	enduranceSeed = flag.Uint64("endurance.seed", 1, "the seed of TestEndurance's faults and calls")
)

// The tool large answers with a mebibyte.
const largeUnit, largeRepeat = "0123456789 abcd ", 64 << 10

// TestEndurance keeps load on a stdio gateway and an HTTP one, which share a state directory, while it makes faults.
func TestEndurance(t *testing.T) {
	t.Parallel()
	e := newEndurance(t)
	e.settle()
	for _, host := range e.hosts { // buffers that have grown for a large result are kept for the next
		e.call(host, "steady", "large", "")
	}
	before := e.footprints()

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer e.lasting.Wait()
	defer stop()
	for i := range 3 * len(e.hosts) {
		random := rand.New(rand.NewPCG(*enduranceSeed, uint64(i+1)))
		load.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				e.anyCall(e.hosts[i%len(e.hosts)], random)
				time.Sleep(time.Duration(random.Int64N(int64(12 * time.Millisecond))))
			}
		})
	}
	faults, made := e.faults(), 0
	for end := time.Now().Add(*enduranceFor); time.Now().Before(end) && !t.Failed(); made += len(faults) {
		for _, i := range e.random.Perm(len(faults)) {
			faults[i]()
			time.Sleep(e.upTo(100 * time.Millisecond))
		}
	}
	stop()
	e.lasting.Wait()
	load.Wait()
	if t.Failed() {
		return
	}

	e.settle()
	if e.awaitFootprints(before); t.Failed() {
		return
	}
	e.awaitIdleness()
	for _, host := range e.hosts {
		for _, message := range host.Received("") {
			if message.Get("method") == "" {
				t.Errorf("a second answer, or one to nothing: %.300s", message)
			}
		}
	}
	e.checkStdioGoroutines()
	harness.Equal(t, "serve's exit status", e.server.Stop(), 0)
	e.checkArrivals()
	t.Logf("seed %d: %d faults and %d calls: %v\n%s", *enduranceSeed, made, len(e.fates), e.answers, e.h.OK("audit", "verify"))
}

// fate is what a call's answer says about its arrival at an upstream.
type fate uint8

const (
	mayHaveRun fate = iota // also while it has no answer
	ran
	didNotRun
)

type endurance struct {
	t      *testing.T
	h      *harness.Site
	random *rand.Rand // the test's own goroutine's
	token  string
	server *harness.Server
	// hosts are on stdio, and on HTTP in each era.
	hosts []*harness.Client
	// Nothing happens to steady. Shaky is killed, stopped and made to flood, and extra comes and goes with reloads.
	steady, shaky, extra *harness.Fake
	remote               *flakyRemote
	// lasting owns the faults that end by themselves.
	lasting sync.WaitGroup
	edits   int

	mu      sync.Mutex
	fates   []fate // by the call's argument n
	answers map[string]int
}

func newEndurance(t *testing.T) *endurance {
	h := harness.New(t)
	h.Env = append(h.Env, "GODEBUG=gctrace=1")
	e := &endurance{t: t, h: h, random: rand.New(rand.NewPCG(*enduranceSeed, 0)), token: h.Principal("ada"), answers: map[string]int{}}
	script := harness.Tools("echo", "forbidden", "flip", "read_file").With(
		harness.Tool{Name: "slow", Sleep: 50 * time.Millisecond},
		harness.Tool{Name: "large", Text: largeUnit, Repeat: largeRepeat},
	)
	e.steady, e.extra = h.Fake("steady", script), h.NewFake(script)
	e.shaky = h.NewFake(script.With(harness.Tool{Name: "flood", Send: slices.Repeat([]string{
		`not a message`,
		`{"jsonrpc":"2.0","id":"nobody's","result":{}}`,
		`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"nobody's","progress":1}}`,
		`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`,
		`{"jsonrpc":"2.0","id":"ping-$ID","method":"ping"}`,
	}, 10)}))
	e.remote = newFlakyRemote(t)
	h.Write("base.yaml", fmt.Sprintf(`
gateway: {reconnect_cap: 200ms}
telemetry: {metrics: true}
audit: {rotate_bytes: 1MiB, max_bytes: 16GiB}
upstreams: {remote: {url: %q, protocol: %q, timeout: 300ms}}
tool_scope_map: [{pattern: "*:read_file", scope: filesystem}]
rules: [{scope: filesystem, allow: [{action: read, paths: ["~/open/**"]}]}]`, e.remote.URL, harness.Legacy))
	e.shaky.Declare("shaky", "timeout: 300ms")
	e.extra.Declare("extra")
	e.writeRules(true)
	e.server = h.Serve()
	e.hosts = []*harness.Client{h.Stdio(), e.server.Connect(harness.Legacy, e.token), e.server.Connect(harness.Modern, e.token)}
	return e
}

// writeRules never allows the tool forbidden, and allows flip or not.
func (e *endurance) writeRules(flip bool) {
	tools := `"*:echo", "*:read_file", "*:slow", "*:large", "*:flood"`
	if flip {
		tools += `, "*:flip"`
	}
	e.h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: [`+tools+`], rate_limit: {max_requests: 1000000, window: 1s}}]`)
}

// settle restores the first config, and waits until every host reaches every upstream again.
func (e *endurance) settle() {
	e.extra.Declare("extra")
	e.writeRules(true)
	for _, host := range e.hosts {
		for _, namespace := range []string{"steady", "shaky", "extra", "remote"} {
			harness.Eventually(e.t, namespace+" to answer", func() bool { return e.call(host, namespace, "echo", "").OK() })
		}
	}
}

func (e *endurance) upTo(longest time.Duration) time.Duration {
	return time.Duration(e.random.Int64N(int64(longest)))
}

func (e *endurance) anyCall(host *harness.Client, random *rand.Rand) {
	namespace := []string{"steady", "shaky", "extra", "remote"}[random.IntN(4)]
	switch roll := random.IntN(20); {
	case roll == 0:
		e.call(host, namespace, "forbidden", "")
	case roll == 1:
		e.call(host, "steady", "read_file", "~/closed/a.txt")
	case roll == 2:
		e.call(host, "steady", "read_file", "~/open/a.txt")
	case roll == 3 && namespace != "remote":
		e.call(host, namespace, "slow", "")
	default:
		e.call(host, namespace, "echo", "")
	}
}

// arguments numbers a call.
func (e *endurance) arguments(path string) (n int, arguments string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fates = append(e.fates, mayHaveRun)
	n = len(e.fates) - 1
	if path != "" {
		return n, fmt.Sprintf(`{"n":%d,"path":%q}`, n, path)
	}
	return n, fmt.Sprintf(`{"n":%d}`, n)
}

func (e *endurance) call(host *harness.Client, namespace, tool, path string) harness.JSON {
	return e.begin(host, namespace, tool, path)()
}

// begin sends a call. Its result waits for the answer, and fails the test unless that is a right one.
func (e *endurance) begin(host *harness.Client, namespace, tool, path string) func() harness.JSON {
	n, arguments := e.arguments(path)
	pending := host.BeginCall(namespace+"__"+tool, arguments)
	return func() harness.JSON {
		reply := pending.Wait()
		kind, outcome, right := judgeAnswer(reply, namespace, tool, arguments)
		if !right {
			e.t.Errorf("%s:%s with %s got %.500s", namespace, tool, arguments, reply)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.fates[n] = outcome
		e.answers[kind]++
		return reply
	}
}

func judgeAnswer(reply harness.JSON, namespace, tool, arguments string) (kind string, outcome fate, right bool) {
	denied := tool == "forbidden" || strings.Contains(arguments, "closed")
	if len(reply) > len(largeUnit)*largeRepeat { // decoding many of these at once would starve the test's own reader
		return "ok", ran, tool == "large" && strings.Count(string(reply), largeUnit) == largeRepeat
	}
	if reply.OK() {
		return "ok", ran, !denied && tool != "large" && reply.Text() == arguments
	}
	if kind = reply.Decision().Str("matched_rule"); kind == "" {
		kind = strconv.Itoa(reply.Code())
	}
	if strings.Contains(string(reply), "did not run") || kind == "-32602" {
		outcome = didNotRun
	}
	switch kind {
	case "deny:mcp_tool:default", "deny:filesystem:default":
		return kind, outcome, outcome == didNotRun && (denied || tool == "flip")
	case "deny:audit_unavailable":
		return kind, outcome, outcome == didNotRun && !denied
	case "-32602":
		return kind, outcome, namespace == "extra"
	case "-32002", "-31002", "-31003", "deny:timeout":
		return kind, outcome, namespace != "steady" && (outcome == didNotRun || !denied && strings.Contains(string(reply), "may have run"))
	}
	return kind, outcome, false
}

// checkArrivals holds what the upstreams saw against what the hosts were told, and against the audit.
func (e *endurance) checkArrivals() {
	arrivals, audited := make([]int, len(e.fates)), make([]bool, len(e.fates))
	eachAuditLine(e.h, func(line []byte) {
		var entry struct {
			Call    struct{ Decision string }
			Request struct{ Arguments struct{ N int } }
		}
		if harness.Must(e.t, json.Unmarshal(line, &entry)); entry.Call.Decision == "ALLOW" {
			audited[entry.Request.Arguments.N] = true
		}
	})
	for _, call := range slices.Concat(e.steady.Calls(), e.shaky.Calls(), e.extra.Calls(), e.remote.calls()) {
		n, err := strconv.Atoi(string(call.Get("arguments", "n")))
		harness.Must(e.t, err)
		if arrivals[n]++; strings.Contains(string(call), "forbidden") || strings.Contains(string(call), "closed") {
			e.t.Errorf("a denied call arrived: %.300s", call)
		}
	}
	for n, times := range arrivals {
		if times > 0 && !audited[n] {
			e.t.Errorf("call %d arrived, and is not in the audit", n)
		}
		if told := e.fates[n]; times > 1 || told == ran && times == 0 || told == didNotRun && times > 0 {
			e.t.Errorf("call %d arrived %d times, and its host was told that it %s", n, times, [...]string{"may have run", "ran", "did not run"}[told])
		}
	}
}

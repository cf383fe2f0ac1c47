package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestKilledGatewaysHideNoCallAndSpendNoApprovalTwice(t *testing.T) {
	t.Parallel()
	killGatewaysUnderLoad(t, 12)
}

// victim is a gateway under load: it always has sixteen calls in flight, some of which need approval.
type victim struct {
	*harness.Process
	replies atomic.Int64
}

// tickets is how many different calls need approval, so that gateways race for each.
const tickets = 3

func startVictim(h *harness.Site, sent *atomic.Int64, load *sync.WaitGroup) *victim {
	process, stdout := h.StartPiped()
	v := &victim{Process: process}
	send := func() {
		n := sent.Add(1)
		params := fmt.Sprintf(`{"name":"docs__read","arguments":{"n":%d}}`, n)
		if n%5 == 0 {
			params = fmt.Sprintf(`{"name":"docs__publish","arguments":{"ticket":%d}}`, n%tickets)
		}
		fmt.Fprintf(v.Stdin, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`+"\n", n, params)
	}
	load.Go(func() {
		defer stdout.Close()
		fmt.Fprintf(v.Stdin, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":{},`+
			`"clientInfo":{"name":"load","version":"1"}}}`+"\n"+`{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n", harness.Legacy)
		for range 15 {
			send()
		}
		for lines := bufio.NewScanner(stdout); lines.Scan(); send() {
			v.replies.Add(1)
		}
	})
	return v
}

func killGatewaysUnderLoad(t *testing.T, kills int) {
	h := harness.New(t)
	docs := publisher(h, "")
	h.Write("audit.yaml", "audit: {rotate_bytes: 256KiB}")
	random := rand.New(rand.NewPCG(5, uint64(kills)))
	var sent atomic.Int64
	var load sync.WaitGroup
	t.Cleanup(load.Wait)
	var victims [4]*victim
	for i := range victims {
		victims[i] = startVictim(h, &sent, &load)
	}

	approved := map[string]int{} // by arguments
	awaitPendingID(h)
	for range kills {
		for _, request := range harness.JSON(h.OK("approvals", "--json")).Get("pending").Items() {
			h.OK("approve", request.Str("id"))
			approved[`{"ticket":`+string(request.Get("args", "ticket"))+`}`]++
		}
		// Half die just after an approval, and now and then a new one dies as it starts.
		i := random.IntN(len(victims))
		enough := victims[i].replies.Load() + max(0, random.Int64N(200)-100)
		harness.Eventually(t, "more replies", func() bool { return victims[i].replies.Load() >= enough })
		for again := true; again; again = random.IntN(8) == 0 {
			harness.Equal(t, "it ended before it was killed", victims[i].Exited(), false)
			victims[i].Signal(os.Kill)
			victims[i] = startVictim(h, &sent, &load)
		}
	}
	h.OK("audit", "verify")
	for _, v := range victims {
		v.Signal(os.Kill)
	}
	load.Wait()
	verified := h.OK("audit", "verify")

	allowed, spentBy := map[string]int{}, map[string]string{}
	eachAuditLine(h, func(line []byte) {
		var e struct {
			CallID  string `json:"call_id"`
			Call    struct{ Decision string }
			Request struct {
				Arguments  json.RawMessage
				ApprovalID string `json:"approval_id"`
			}
		}
		if harness.Must(t, json.Unmarshal(line, &e)); e.Call.Decision != "ALLOW" {
			return
		}
		allowed[string(e.Request.Arguments)]++
		if id := e.Request.ApprovalID; id != "" && spentBy[id] != "" {
			t.Errorf("%s was spent by both %s and %s", id, spentBy[id], e.CallID)
		} else if id != "" {
			spentBy[id] = e.CallID
		}
	})
	calls, published := docs.Calls(), 0
	for _, call := range calls {
		args := string(call.Get("arguments"))
		if allowed[args]--; allowed[args] < 0 {
			t.Errorf("the upstream saw %s, which the log does not hold", call)
		}
		if call.Str("name") == "publish" {
			published++
			if approved[args]--; approved[args] < 0 {
				t.Errorf("%s ran more often than it was approved", call)
			}
		}
	}
	harness.Equal(t, "approved calls ran", published > 0, true)
	t.Logf("%d calls reached the upstream, %d of them approved; %s", len(calls), published, verified)
}

package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// footprint is what a gateway holds at rest.
type footprint struct {
	// Goroutines is known only of serve, from its metrics.
	Goroutines, Descriptors, Children int
	// LiveMB is the heap after a collection.
	LiveMB int
}

// fits allows for what comes and goes at rest, such as an audit file that waits to be synced.
func (f footprint) fits(before footprint) bool {
	return f.Goroutines <= before.Goroutines+3 && f.Descriptors <= before.Descriptors+3 && f.Children == before.Children && f.LiveMB <= before.LiveMB+6
}

func childrenOf(pid int) (children []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

// footprints returns the stdio gateway's and serve's.
func (e *endurance) footprints() (both [2]footprint) {
	for i, host := range e.hosts[:2] {
		both[i].LiveMB = e.liveHeap(host)
	}
	// Connections that are kept for reuse are no leak, so their other ends hang up.
	e.server.HTTP.CloseIdleConnections()
	e.remote.CloseClientConnections()
	metrics := e.server.Do(http.MethodGet, "/metrics", "").Body
	both[1].Goroutines, _ = strconv.Atoi(regexp.MustCompile(`\ngo_goroutines (\d+)`).FindStringSubmatch(string(metrics))[1])
	for i, host := range e.hosts[:2] {
		pid := host.Cmd.Process.Pid
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		harness.Must(e.t, err)
		both[i].Descriptors, both[i].Children = len(descriptors), len(childrenOf(pid))
	}
	return both
}

// liveHeap makes garbage until the runtime has traced two more collections, which empty its pools.
func (e *endurance) liveHeap(host *harness.Client) (megabytes int) {
	trace, from := regexp.MustCompile(`->(\d+) MB, \d+ MB goal`), len(host.Stderr())
	padding := `{"padding":"` + strings.Repeat("x", 256<<10) + `"}`
	harness.Eventually(e.t, "garbage collections", func() bool {
		for range 16 {
			host.Send(`{"jsonrpc":"2.0","method":"notifications/padding","params":` + padding + `}`)
		}
		found := trace.FindAllStringSubmatch(host.Stderr()[from:], -1)
		if len(found) >= 3 {
			megabytes, _ = strconv.Atoi(found[len(found)-1][1])
		}
		return len(found) >= 3
	})
	return megabytes
}

func (e *endurance) awaitFootprints(before [2]footprint) {
	after := e.footprints()
	for end := time.Now().Add(harness.Patience); !after[0].fits(before[0]) || !after[1].fits(before[1]); after = e.footprints() {
		if time.Now().After(end) {
			e.t.Errorf("a gateway holds more than it did; serve's goroutines:\n%s", strings.Join(e.server.Quit(), "\n\n"))
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	e.t.Logf("stdio: %+v, then %+v\nserve: %+v, then %+v", before[0], after[0], before[1], after[1])
}

// awaitIdleness waits until neither gateway uses a clock tick for a while, which one that was left spinning never does.
func (e *endurance) awaitIdleness() {
	ticks := func() (used string) {
		for _, host := range e.hosts[:2] {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", host.Cmd.Process.Pid))
			harness.Must(e.t, err)
			_, afterName, _ := strings.Cut(string(stat), ") ")
			used += fmt.Sprint(strings.Fields(afterName)[11:13]) // utime and stime
		}
		return used
	}
	harness.Eventually(e.t, "the gateways to fall idle", func() bool {
		before := ticks()
		time.Sleep(300 * time.Millisecond)
		return ticks() == before
	})
}

// checkStdioGoroutines ends the stdio gateway, which has no metrics, and compares what it was doing with a fresh one.
func (e *endurance) checkStdioGoroutines() {
	worn := e.hosts[0].Quit()
	e.hosts = []*harness.Client{e.h.Stdio()}
	e.settle()
	fresh := e.hosts[0].Quit()
	if len(fresh) == 0 || len(worn) > len(fresh)+3 {
		e.t.Errorf("the stdio gateway has %d goroutines, and a fresh one %d:\n%s", len(worn), len(fresh), strings.Join(worn, "\n\n"))
	}
	e.t.Logf("stdio goroutines: %d when fresh, %d at the end", len(fresh), len(worn))
}

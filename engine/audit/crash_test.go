package audit

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	stateDirVar = "AUDIT_TEST_STATE_DIR"
	maxBytesVar = "AUDIT_TEST_MAX_BYTES"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(stateDirVar); dir != "" {
		writeUntilKilled(dir, must(strconv.Atoi(os.Getenv(maxBytesVar))))
	}
	os.Exit(m.Run())
}

func inSQLite(dir string, maxBytes int) (Options, *store.Store) {
	s := must(store.Open(dir, schema.Store{}))
	return Options{StateDir: dir, Anchors: InStore(s.Records), Config: schema.Audit{Enabled: true, RotateBytes: 48 << 10, MaxBytes: schema.Bytes(maxBytes)}}, s
}

// writeUntilKilled acts as a gateway whose upstream is its standard output.
func writeUntilKilled(dir string, maxBytes int) {
	o, _ := inSQLite(dir, maxBytes)
	l, run := Open(o), randomHex(4)
	for i := 0; ; i++ {
		c := newCall(fmt.Sprint(run, "-", i))
		l.Checks(c, withPath(Allow))
		if err := l.Flush(); err != nil {
			panic(err)
		}
		must(fmt.Println(c.ID))
		if l.Outcome(c, Outcome{Status: StatusOK}); i%16 == 15 {
			time.Sleep(time.Millisecond) // or a short life would hold no upkeep to interrupt
		}
	}
}

// killOne runs a writer for a moment, and returns the calls that it forwarded.
func killOne(t *testing.T, o Options, random *rand.Rand) (forwarded []string) {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), stateDirVar+"="+o.StateDir, fmt.Sprint(maxBytesVar, "=", int64(o.Config.MaxBytes)))
	cmd.Stderr = os.Stderr
	lines := bufio.NewReader(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Error(err)
		return nil
	}
	stop := 1 + random.IntN(250)
	for line, err := lines.ReadString('\n'); err == nil; line, err = lines.ReadString('\n') {
		if forwarded = append(forwarded, line[:len(line)-1]); len(forwarded) == stop {
			time.AfterFunc(time.Duration(random.IntN(2000))*time.Microsecond, func() { _ = cmd.Process.Kill() })
		}
	}
	if err := cmd.Wait(); len(forwarded) < stop {
		t.Errorf("a writer ended by itself: %v", err)
	}
	return forwarded
}

// killMany kills four writers at a time, verifying all the while.
func killMany(t *testing.T, maxBytes, kills int) (o Options, forwarded []string) {
	o, s := inSQLite(t.TempDir(), maxBytes)
	t.Cleanup(func() { s.Close() })
	var writers sync.WaitGroup
	var mu sync.Mutex
	for seed := range uint64(4) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range kills / 4 {
				ids := killOne(t, o, random)
				mu.Lock()
				forwarded = append(forwarded, ids...)
				mu.Unlock()
			}
		})
	}
	done := make(chan struct{})
	go func() { writers.Wait(); close(done) }()
	defer writers.Wait()
	for {
		select {
		case <-done:
			whole(t, o)
			return o, forwarded
		case <-time.After(50 * time.Millisecond):
			whole(t, o, must(ExportHeads(t.Context(), o)).Heads...)
		}
	}
}

func TestKilledWritersHideNoCall(t *testing.T) {
	t.Parallel()
	o, forwarded := killMany(t, 1<<30, 100)
	recorded := map[string]int{}
	for _, c := range calls(t, o.StateDir) {
		recorded[c.ID] += len(c.Checks)
	}
	for _, id := range forwarded {
		if recorded[id] != 2 {
			t.Fatalf("call %s ran, and has %d checks in the log", id, recorded[id])
		}
	}
	t.Logf("%d calls ran; %+v", len(forwarded), whole(t, o))
}

func TestKilledDuringRetention(t *testing.T) {
	t.Parallel()
	o, forwarded := killMany(t, 200<<10, 40)
	l := open(t, o)
	record(t, l, 1)
	noError(t, l.Close())
	if report := whole(t, o); report.Bytes > 210<<10 {
		t.Errorf("after %d calls: %+v", len(forwarded), report)
	}
}

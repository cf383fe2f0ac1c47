// Package storetest helps to test what is kept in a store, from one process or several.
package storetest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// Site is somewhere that stores can be opened, all of which share their records.
type Site struct {
	Dir string
	// Redis is a URL, or "" for SQLite.
	Redis  string
	Prefix string
}

// Open returns a store that is closed when the test ends.
func (s Site) Open(t testing.TB) *store.Store {
	t.Helper()
	st, err := store.Open(s.Dir, schema.Store{Redis: s.Redis, Prefix: s.Prefix})
	Check(t, err)
	t.Cleanup(func() { Check(t, st.Close()) })
	return st
}

const (
	siteVariable = "MCP_GATEWAY_TEST_SITE"
	jobVariable  = "MCP_GATEWAY_TEST_JOB"
)

// Main is a TestMain that, in a process begun by Start, runs one of jobs instead of the tests.
func Main(m *testing.M, jobs map[string]func(*store.Store)) {
	job := jobs[os.Getenv(jobVariable)]
	if job == nil {
		os.Exit(m.Run())
	}
	site := strings.Split(os.Getenv(siteVariable), "\n")
	st := Must(store.Open(site[0], schema.Store{Redis: site[1], Prefix: site[2]}))
	fmt.Println("ready")
	Must(bufio.NewReader(os.Stdin).ReadString('\n'))
	job(st)
	os.Exit(0) // without Close, as a gateway may
}

// Process is a job in a process of its own.
type Process struct {
	// Output is its standard output.
	Output *bufio.Reader

	cmd   *exec.Cmd
	input io.Writer
}

// Start runs a job in each of n processes, which all begin it together.
func (s Site) Start(t testing.TB, job string, n int) []*Process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	processes := make([]*Process, n)
	for i := range processes {
		cmd := exec.CommandContext(ctx, Must(os.Executable()))
		cmd.Env = append(os.Environ(), jobVariable+"="+job, siteVariable+"="+s.Dir+"\n"+s.Redis+"\n"+s.Prefix)
		cmd.Stderr = os.Stderr
		processes[i] = &Process{bufio.NewReader(Must(cmd.StdoutPipe())), cmd, Must(cmd.StdinPipe())}
		Check(t, cmd.Start())
		t.Cleanup(func() { processes[i].Kill() })
	}
	for _, p := range processes {
		Equal(t, "first line", Must(p.Output.ReadString('\n')), "ready\n")
	}
	for _, p := range processes {
		Must(io.WriteString(p.input, "\n"))
	}
	return processes
}

// Kill ends the process with no chance to clean up, and returns the words it had yet to be read.
func (p *Process) Kill() []string {
	_ = p.cmd.Process.Kill()
	rest, _ := io.ReadAll(p.Output)
	_ = p.cmd.Wait()
	return strings.Fields(string(rest))
}

// Race runs a job in n processes at once, and returns the words that they print.
func (s Site) Race(t testing.TB, job string, n int) (words []string) {
	t.Helper()
	for _, p := range s.Start(t, job, n) {
		words = append(words, strings.Fields(string(Must(io.ReadAll(p.Output))))...)
		Check(t, p.cmd.Wait())
	}
	return words
}

// Counter counts the operations on Records, and those that write.
type Counter struct {
	store.Records
	Operations, Writes atomic.Int64
}

// Get counts an operation.
func (c *Counter) Get(ctx context.Context, kind, key string) ([]byte, error) {
	c.Operations.Add(1)
	return c.Records.Get(ctx, kind, key)
}

// List counts an operation.
func (c *Counter) List(ctx context.Context, kind string) (map[string][]byte, error) {
	c.Operations.Add(1)
	return c.Records.List(ctx, kind)
}

// Put counts a write.
func (c *Counter) Put(ctx context.Context, kind, key string, value []byte, ttl time.Duration) error {
	return c.Update(ctx, kind, key, ttl, func([]byte) ([]byte, error) { return value, nil })
}

// Update counts an operation, and a write if change asks for one.
func (c *Counter) Update(ctx context.Context, kind, key string, ttl time.Duration, change func([]byte) ([]byte, error)) error {
	c.Operations.Add(1)
	return c.Records.Update(ctx, kind, key, ttl, func(old []byte) ([]byte, error) {
		value, err := change(old)
		if err == nil {
			c.Writes.Add(1)
		}
		return value, err
	})
}

// Must returns value, or panics with err.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Fails fails the test unless err mentions text.
func Fails(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// Eventually waits, long enough for a loaded machine, until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

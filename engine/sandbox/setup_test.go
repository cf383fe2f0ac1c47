package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/schema"
)

// patience bounds waits that end at once unless something is broken.
const patience = time.Minute

var availability = sync.OnceValue(Available)

// needSandbox ends the test on a system that cannot enforce a sandbox, once it
// has checked that a server is refused there with advice, and does not run.
func needSandbox(t testing.TB) {
	t.Helper()
	unavailable := availability()
	if unavailable == nil {
		return
	}
	if enforcementRequired {
		t.Fatal(unavailable)
	}
	_, _, err := launch(t, roleCommand("probe"), Spec{Config: &schema.Sandbox{}, Home: t.TempDir()})
	if err == nil || err.Error() != unavailable.Error() || !strings.HasPrefix(err.Error(), "sandbox: ") || !strings.Contains(err.Error(), "; ") {
		t.Fatalf("want a refusal with advice, like %q; got %v", unavailable, err)
	}
	t.Skipf("refused, as it should be here: %v", err)
}

// launch starts cmd in a sandbox as the gateway does.
func launch(t testing.TB, cmd *exec.Cmd, spec Spec) (*child.Process, *Jail, error) {
	jail, err := Confine(cmd, spec)
	if err != nil {
		return nil, nil, err
	}
	t.Cleanup(jail.Close)
	process := start(t, cmd)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return process, jail, jail.Started(ctx)
}

func start(t testing.TB, cmd *exec.Cmd) *child.Process {
	process, err := child.Start(cmd)
	check(t, err)
	_ = process.Stdout.SetReadDeadline(time.Now().Add(patience))
	t.Cleanup(func() {
		process.Stop()
		if text, _ := io.ReadAll(process.Stderr); t.Failed() {
			t.Logf("stderr: %s", text)
		}
		process.Stdout.Close()
		process.Stderr.Close()
	})
	return process
}

func confine(t testing.TB, cmd *exec.Cmd, spec Spec) (*child.Process, *Jail) {
	t.Helper()
	needSandbox(t)
	if spec.Config == nil {
		spec.Config = &schema.Sandbox{}
	}
	if spec.Home == "" {
		spec.Home = t.TempDir()
	}
	process, jail, err := launch(t, cmd, spec)
	check(t, err)
	return process, jail
}

func probeOf(t testing.TB, process *child.Process) probe {
	return probe{t, process.Stdin, bufio.NewReader(process.Stdout)}
}

func confinedProbe(t testing.TB, spec Spec) probe {
	t.Helper()
	process, _ := confine(t, roleCommand("probe"), spec)
	return probeOf(t, process)
}

// tree makes a directory of files that each hold their own name.
func tree(t testing.TB, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		save(t, filepath.Join(dir, name), name)
	}
	return dir
}

func save(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o755))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// network is a Gate that follows a list, and a Resolver for which every name is loopback.
type network struct {
	domains atomic.Pointer[Domains]
	mu      sync.Mutex
	lookups []string
}

func allowing(t testing.TB, list ...string) *network {
	n := new(network)
	n.allow(t, list...)
	return n
}

func (n *network) allow(t testing.TB, list ...string) {
	domains, err := ParseDomains(list)
	check(t, err)
	n.domains.Store(&domains)
}

func (n *network) Host(_ context.Context, host string, port int) error {
	if !n.domains.Load().Allows(host, port) {
		return fmt.Errorf("%s is not listed", host)
	}
	return nil
}

func (n *network) Address(_ context.Context, host string, addr netip.Addr) error {
	if !addr.IsLoopback() || !n.domains.Load().AllowsAddress(host, addr) {
		return errors.New("private address")
	}
	return nil
}

func (n *network) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lookups = append(n.lookups, host)
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (n *network) lookedUp() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.lookups, " ")
}

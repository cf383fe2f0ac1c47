package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/schema"
)

// readToEnd returns once every process that holds the pipe is gone, which is long before a sleeper wakes.
func readToEnd(t *testing.T, pipe *os.File) string {
	t.Helper()
	check(t, pipe.SetReadDeadline(time.Now().Add(patience/2)))
	text, err := io.ReadAll(pipe)
	check(t, err)
	return string(text)
}

func TestNothingOutlivesAKilledGateway(t *testing.T) {
	needSandbox(t)
	gateway := roleCommand("gateway", t.TempDir())
	stdin, err := gateway.StdinPipe()
	check(t, err)
	output, shared, err := os.Pipe()
	check(t, err)
	defer output.Close()
	gateway.Stdout, gateway.Stderr = shared, shared
	check(t, gateway.Start())
	defer func() { _ = gateway.Wait() }()
	shared.Close()
	probe{t, stdin, bufio.NewReader(output)}.can("spawn")
	check(t, gateway.Process.Kill())
	readToEnd(t, output)
}

func TestExitEndsTheSandboxWithTheServersStatus(t *testing.T) {
	process, _ := confine(t, roleCommand("probe"), Spec{})
	probeOf(t, process).can("spawn")
	fmt.Fprintln(process.Stdin, `["exit"]`)
	readToEnd(t, process.Stderr)
	<-process.Done()
	contains(t, fmt.Sprint(process.Err()), "exit status 7")
}

func TestCloseEndsTheSandbox(t *testing.T) {
	process, jail := confine(t, roleCommand("probe"), Spec{})
	probeOf(t, process).can("spawn")
	jail.Close()
	readToEnd(t, process.Stderr)
}

func TestServerThatCannotRunIsExplained(t *testing.T) {
	needSandbox(t)
	dir := t.TempDir()
	save(t, dir+"/server", "#!"+dir+"/missing\n")
	_, _, err := launch(t, exec.Command(dir+"/server"), Spec{Config: &schema.Sandbox{}, Home: t.TempDir()})
	contains(t, fmt.Sprint(err), "add their directory to read")
}

// BenchmarkStart times a server from nothing to its first answer.
func BenchmarkStart(b *testing.B) {
	dir := tree(b, "config/10.yaml", "state/db")
	spec := Spec{Config: &schema.Sandbox{Write: []string{dir}}, Home: b.TempDir(), Hidden: []string{dir + "/config", dir + "/state"}}
	for _, mode := range []string{"plain", "confined"} {
		b.Run(mode, func(b *testing.B) {
			for b.Loop() {
				var process *child.Process
				if mode == "plain" {
					process = start(b, roleCommand("probe"))
				} else {
					process, _ = confine(b, roleCommand("probe"), spec)
				}
				probeOf(b, process).can("env", "HOME")
				b.StopTimer()
				process.Stop()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkCall times a request that reads a file.
func BenchmarkCall(b *testing.B) {
	dir := tree(b, "a")
	confined := confinedProbe(b, Spec{Config: &schema.Sandbox{Read: []string{dir}}})
	for mode, p := range map[string]probe{"plain": probeOf(b, start(b, roleCommand("probe"))), "confined": confined} {
		b.Run(mode, func(b *testing.B) {
			p.t = b
			for b.Loop() {
				p.can("read", dir+"/a")
			}
		})
	}
}

package sandbox

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// TestMain lets the test binary play the helper, the server and the gateway.
func TestMain(m *testing.M) {
	Main()
	switch os.Getenv("ROLE") {
	case "":
		os.Exit(m.Run())
	case "probe":
		serveProbe()
	case "sleeper":
		fmt.Println("asleep")
		time.Sleep(time.Minute)
	case "gateway":
		playGateway()
	}
}

// serveProbe is a server that does what each line of input says, and answers "ok" or "failed".
func serveProbe() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var words []string
		_ = json.Unmarshal(lines.Bytes(), &words)
		if text, err := perform(words[0], words[1:]); err != nil {
			fmt.Printf("failed %q\n", err)
		} else {
			fmt.Printf("ok %q\n", text)
		}
	}
}

func perform(verb string, args []string) (string, error) {
	switch verb {
	case "read":
		data, err := os.ReadFile(args[0])
		return string(data), err
	case "list":
		entries, err := os.ReadDir(args[0])
		return fmt.Sprint(entries), err
	case "write":
		return "", os.WriteFile(args[0], []byte("from the server"), 0o600)
	case "remove":
		return "", os.Remove(args[0])
	case "rename":
		return "", os.Rename(args[0], args[1])
	case "symlink":
		return "", os.Symlink(args[0], args[1])
	case "link":
		return "", os.Link(args[0], args[1])
	case "env":
		return os.Getenv(args[0]), nil
	case "run":
		out, err := exec.Command(args[0], args[1:]...).Output()
		return string(out), err
	case "spawn":
		sleeper := exec.Command("setsid", os.Args[0])
		sleeper.Env, sleeper.Stderr = []string{"ROLE=sleeper"}, os.Stderr
		out, _ := sleeper.StdoutPipe()
		if err := sleeper.Start(); err != nil {
			return "", err
		}
		return bufio.NewReader(out).ReadString('\n')
	case "exit":
		os.Exit(7)
	case "listen":
		_, err := net.Listen(args[0], args[1])
		return "", err
	case "send":
		conn, err := net.DialTimeout(args[0], args[1], patience)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		_, err = io.WriteString(conn, args[2])
		return "", err
	case "get":
		response, err := http.Get(args[0])
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", response.Status, body)
		}
		return string(body), err
	}
	return "", errors.New("unknown verb")
}

// playGateway starts a sandbox whose processes share its stderr, and waits to be
// killed. It does without child.Start, which would end them by its own means.
func playGateway() {
	cmd := roleCommand("probe")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	jail, err := Confine(cmd, Spec{Config: &schema.Sandbox{}, Home: os.Args[1]})
	if err != nil {
		panic(err)
	}
	defer jail.Close()
	if err := errors.Join(cmd.Start(), jail.Started(context.Background())); err != nil {
		panic(err)
	}
	time.Sleep(time.Minute)
}

func roleCommand(role string, args ...string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, args...)
	cmd.Env = []string{"ROLE=" + role, "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// probe talks to a process in the probe role.
type probe struct {
	t   testing.TB
	in  io.Writer
	out *bufio.Reader
}

func (p probe) try(words ...string) (text string, ok bool) {
	p.t.Helper()
	_ = json.NewEncoder(p.in).Encode(words)
	line, err := p.out.ReadString('\n')
	if err != nil {
		p.t.Fatalf("%q: %v", words, err)
	}
	var outcome string
	_, _ = fmt.Sscanf(line, "%s %q", &outcome, &text)
	return text, outcome == "ok"
}

func (p probe) can(words ...string) string {
	p.t.Helper()
	text, ok := p.try(words...)
	if !ok {
		p.t.Errorf("%q failed: %s", words, text)
	}
	return text
}

func (p probe) cannot(words ...string) string {
	p.t.Helper()
	text, ok := p.try(words...)
	if ok || strings.Contains(text, "unknown verb") {
		p.t.Errorf("%q was not refused: %s", words, text)
	}
	return text
}

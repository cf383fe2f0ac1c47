package child

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary play each process of a tree. They all share one
// stdout, so its end proves that every one of them is gone.
func TestMain(m *testing.M) {
	switch os.Getenv("ROLE") {
	case "":
		os.Exit(m.Run())
	case "echo":
		_, _ = io.Copy(os.Stdout, os.Stdin)
		fmt.Fprint(os.Stderr, "bye")
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
		fmt.Println("ready")
		time.Sleep(time.Minute)
	case "polite":
		term := make(chan os.Signal, 1)
		signal.Notify(term, syscall.SIGTERM)
		fmt.Println("ready")
		<-term
		time.Sleep(50 * time.Millisecond)
		fmt.Print("saved")
	case "launcher":
		server := role(os.Args[1])
		server.Stdout = os.Stdout
		if server.Start() == nil {
			_, _ = os.Stdin.Read(make([]byte, 1))
		}
		os.Exit(3)
	case "deaf launcher":
		signal.Ignore(syscall.SIGTERM)
		server := role("stubborn")
		server.Stdout = os.Stdout
		_ = server.Run()
	case "gateway":
		cmd := role("deaf launcher")
		cmd.Stdout = os.Stdout
		if _, err := startGroup(cmd); err == nil {
			time.Sleep(time.Minute)
		}
	}
}

func role(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), "ROLE="+name, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Stop()
		closeFiles(p.Stdout, p.Stderr)
	})
	return p
}

func startReady(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := start(t, cmd)
	if line, err := bufio.NewReader(p.Stdout).ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	return p
}

func readToEnd(t *testing.T, f *os.File) string {
	t.Helper()
	_ = f.SetReadDeadline(time.Now().Add(20 * time.Second))
	text, err := io.ReadAll(f)
	if err != nil {
		t.Fatalf("a process still holds the pipe: %v", err)
	}
	return string(text)
}

func TestStopClosesInputFirst(t *testing.T) {
	p := start(t, role("echo"))
	fmt.Fprintln(p.Stdin, "hello")
	if line, _ := bufio.NewReader(p.Stdout).ReadString('\n'); line != "hello\n" {
		t.Fatalf("got %q", line)
	}
	p.Stop()
	p.Stop()
	<-p.Done()
	if said := readToEnd(t, p.Stderr); p.Err() != nil || said != "bye" {
		t.Errorf("exit %v, stderr %q", p.Err(), said)
	}
}

func TestStopKillsAGroupThatIgnoresIt(t *testing.T) {
	t.Parallel()
	p := startReady(t, role("deaf launcher"))
	p.Stop()
	readToEnd(t, p.Stdout)
	if p.Err() == nil {
		t.Error("a killed process reported success")
	}
}

func TestGroupEndsWithItsLeader(t *testing.T) {
	t.Parallel()
	p := startReady(t, role("launcher", "polite"))
	fmt.Fprintln(p.Stdin)
	<-p.Done()
	if exit, ok := errors.AsType[*exec.ExitError](p.Err()); !ok || exit.ExitCode() != 3 {
		t.Errorf("exit: %v", p.Err())
	}
	if said := readToEnd(t, p.Stdout); said != "saved" && !onWindows {
		t.Errorf("the grandchild had no time to finish: %q", said)
	}
}

func TestGroupEndsWithAKilledGateway(t *testing.T) {
	if runtime.GOOS != "linux" && !onWindows {
		t.Skip("this system cannot end a group with its parent")
	}
	cmd := role("gateway")
	p := startReady(t, cmd)
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	readToEnd(t, p.Stdout)
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		p, err := Start(role("echo"))
		if err != nil {
			b.Fatal(err)
		}
		b.StopTimer()
		p.Stop()
		closeFiles(p.Stdout, p.Stderr)
		b.StartTimer()
	}
}

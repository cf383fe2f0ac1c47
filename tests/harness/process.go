package harness

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running program.
type Process struct {
	t      testing.TB
	Cmd    *exec.Cmd
	Stdin  io.WriteCloser
	stdout output
	stderr output
	exited chan struct{}
	quit   bool // its stacks were asked for
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Command returns the gateway's command line, in the site's environment and not yet started.
func (s *Site) Command(args ...string) *exec.Cmd {
	s.T.Helper()
	cmd := exec.Command(Binary(s.T), args...)
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}

// Start starts the gateway with any arguments.
func (s *Site) Start(args ...string) *Process {
	s.T.Helper()
	return Start(s.T, s.Command(args...))
}

// Start starts any program, and stops it when the test ends. A data race in it fails the test.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, Cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdin == nil {
		var err error
		p.Stdin, err = cmd.StdinPipe()
		Must(t, err)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	cmd.Stderr, cmd.WaitDelay = &p.stderr, 5*time.Second
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Stop()
		if log := p.Stderr(); strings.Contains(log, "WARNING: DATA RACE") || !p.quit && strings.Contains(log, "\ngoroutine ") {
			t.Errorf("%s had a data race or a panic:\n%s", cmd, log)
		} else if t.Failed() && log != "" {
			t.Logf("stderr of %s:\n%s", cmd, log[max(0, len(log)-8000):])
		}
	})
	return p
}

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitLog waits for stderr to match a regular expression, and returns its last group, or else the match.
func (p *Process) AwaitLog(pattern string) string {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	var match []string
	Eventually(p.t, pattern+" on stderr", func() bool {
		exited := p.Exited()
		if match = expression.FindStringSubmatch(p.Stderr()); match == nil && exited {
			p.t.Fatalf("exited without logging %s", pattern)
		}
		return match != nil
	})
	return match[len(match)-1]
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, or kills the process where that signal cannot be sent.
func (p *Process) Signal(signal os.Signal) {
	if p.Cmd.Process.Signal(signal) != nil {
		_ = p.Cmd.Process.Kill()
	}
}

// Wait returns the exit status. A process that does not end in time fails the test.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Errorf("%s did not exit", p.Cmd)
		p.Signal(syscall.SIGQUIT) // a Go program prints what it was waiting for
		kill := time.AfterFunc(5*time.Second, func() { p.Signal(os.Kill) })
		<-p.exited
		kill.Stop()
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Quit ends a Go program, and returns the stacks of the goroutines that run or were started by this module's code.
func (p *Process) Quit() (stacks []string) {
	p.t.Helper()
	p.quit = !p.Exited()
	p.Signal(syscall.SIGQUIT)
	p.Wait()
	for stack := range strings.SplitSeq(p.Stderr(), "\n\n") {
		if strings.HasPrefix(stack, "goroutine ") && strings.Contains(stack, "vanzik.dev/") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs one of the gateway's commands to its end, with nothing on stdin.
func (s *Site) Run(args ...string) Result {
	s.T.Helper()
	p := s.Start(args...)
	_ = p.Stdin.Close()
	return Result{Code: p.Wait(), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// OK runs a command that must succeed, and returns its stdout.
func (s *Site) OK(args ...string) string {
	s.T.Helper()
	result := s.Run(args...)
	if result.Code != 0 {
		s.T.Fatalf("%v exited with %d:\n%s", args, result.Code, result.Stdout)
	}
	return result.Stdout
}

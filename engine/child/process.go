package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	// eofGrace is how long a server has to leave by itself once its input ends.
	eofGrace = time.Second
	// termGrace is how long a group has between being asked to end and being killed.
	termGrace = 2 * time.Second
	// killWait keeps a process that is stuck in the kernel, or that nobody reaps, from holding Stop.
	killWait = 250 * time.Millisecond
	// drainTime keeps a process that left the group with the pipes from holding their readers.
	drainTime = time.Second
)

// Process is a running upstream and everything that it starts. Its methods may
// be called from any goroutine.
type Process struct {
	// Stdin is closed by Stop.
	Stdin *os.File
	// Stdout and Stderr are the caller's to read to the end and close.
	Stdout, Stderr *os.File
	Pid            int

	err      error
	exited   chan struct{} // the leader has exited
	stopping chan struct{} // Stop was called
	ended    chan struct{} // the group is gone
	stop     sync.Once
}

// Start runs cmd, whose standard streams must be unset, in a group of its own.
func Start(cmd *exec.Cmd) (*Process, error) {
	var readers, writers [3]*os.File
	for i := range readers {
		var err error
		if readers[i], writers[i], err = os.Pipe(); err != nil {
			closeFiles(readers[:]...)
			closeFiles(writers[:]...)
			return nil, fmt.Errorf("cannot start %s: %w", cmd.Path, err)
		}
	}
	p := &Process{
		Stdin: writers[0], Stdout: readers[1], Stderr: readers[2],
		exited: make(chan struct{}), stopping: make(chan struct{}), ended: make(chan struct{}),
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = readers[0], writers[1], writers[2]
	g, err := startGroup(cmd)
	closeFiles(readers[0], writers[1], writers[2])
	if err != nil {
		closeFiles(p.Stdin, p.Stdout, p.Stderr)
		return nil, startError(cmd, err)
	}
	p.Pid = cmd.Process.Pid
	returnPipeSpace := enlargePipes(p.Stdin, p.Stdout)
	go func() {
		awaitExit(p.Pid)
		p.err = cmd.Wait()
		close(p.exited)
	}()
	go func() {
		p.supervise(g)
		returnPipeSpace()
		close(p.ended)
	}()
	return p, nil
}

func startError(cmd *exec.Cmd, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == cmd.Path {
		err = pathErr.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		if _, statErr := os.Stat(cmd.Path); statErr == nil {
			return fmt.Errorf("cannot start %s: its interpreter is missing; check its #! line, and that the line does not end in CRLF", cmd.Path)
		}
	}
	return fmt.Errorf("cannot start %s: %w", cmd.Path, err)
}

// Done is closed when the process that Start began has exited. The rest of its
// group is then ended without a call to Stop.
func (p *Process) Done() <-chan struct{} { return p.exited }

// Err is the exit status, as exec.Cmd.Wait gives it. It is nil until Done is closed.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		return p.err
	default:
		return nil
	}
}

// Stop closes the process's input, then terminates and at last kills its whole
// group. It returns when the group is gone, within four seconds, and may be
// repeated. Reads of Stdout and Stderr fail from a second after that.
func (p *Process) Stop() {
	p.stop.Do(func() {
		close(p.stopping)
		p.Stdin.Close()
		<-p.ended
		deadline := time.Now().Add(drainTime)
		_ = p.Stdout.SetReadDeadline(deadline)
		_ = p.Stderr.SetReadDeadline(deadline)
	})
}

// supervise ends g when its leader exits or Stop is called.
func (p *Process) supervise(g *group) {
	defer g.release()
	select {
	case <-p.exited:
	case <-p.stopping:
		select {
		case <-p.exited:
		case <-time.After(eofGrace):
		}
	}
	if g.terminate() && p.awaitEmpty(g, termGrace) {
		return
	}
	g.kill()
	p.awaitEmpty(g, killWait)
}

// awaitEmpty polls, since nothing reports the exit of a grandchild.
func (p *Process) awaitEmpty(g *group, limit time.Duration) bool {
	timeout := time.After(limit)
	select {
	case <-p.exited:
	case <-timeout:
		return false
	}
	for pause := time.Millisecond; !g.empty(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-timeout:
			return false
		}
	}
	return true
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		if f != nil {
			f.Close()
		}
	}
}

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

const stopTimeout = 10 * time.Second

// trial measures one target once, in a directory of its own.
type trial struct {
	driver
	bench  *bench
	target target
	ctx    context.Context
	dir    string
	log    *os.File
	// httpUpstream is where the upstream serves HTTP, for the targets that need it there.
	httpUpstream string
	figures      map[row]float64
}

func (b *bench) try(ctx context.Context, target target) (_ map[row]float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 20*b.phase+3*time.Minute)
	defer cancel()
	t := &trial{bench: b, target: target, ctx: ctx, dir: filepath.Join(b.dir, "trial"), figures: map[row]float64{}}
	defer os.RemoveAll(t.dir)
	t.driver = driver{text: b.text, project: filepath.ToSlash(filepath.Join(t.dir, "project")), lastID: new(atomic.Int64)}
	if target.name == gateway {
		t.prefix = "fs__"
	}
	if err := t.writeFiles(); err != nil {
		return nil, err
	}
	if t.log, err = os.Create(filepath.Join(t.dir, "stderr")); err != nil {
		return nil, err
	}
	defer t.log.Close()
	if err := t.measure(); err != nil {
		log, _ := os.ReadFile(t.log.Name())
		return nil, fmt.Errorf("%s: %w\n%.4000s", target.name, err, log)
	}
	return t.figures, nil
}

func (t *trial) measure() error {
	address, stop, err := t.listen(func(_ *trial, address string) []string { return t.bench.upstream(address) })
	if err != nil {
		return err
	}
	defer stop()
	t.httpUpstream = address
	// The first start fills the disk cache, and whatever the target keeps.
	for _, work := range []func(*stdioLink, int) error{t.checkStdio, t.measureStdio} {
		if err := t.overStdio(work); err != nil {
			return fmt.Errorf("over stdio: %w", err)
		}
	}
	if err := t.measureHTTP(); err != nil {
		return fmt.Errorf("over HTTP: %w", err)
	}
	if t.target.name == gateway {
		return t.checkAudit()
	}
	return nil
}

func (t *trial) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stderr, cmd.WaitDelay = t.log, stopTimeout
	cmd.Cancel = func() error {
		if cmd.Process.Signal(os.Interrupt) != nil { // Windows has no such signal
			return cmd.Process.Kill()
		}
		return nil
	}
	return cmd
}

// overStdio starts the target, times its first list, and hands it to work.
func (t *trial) overStdio(work func(l *stdioLink, pid int) error) error {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	cmd := t.command(ctx, t.target.stdio(t))
	began := time.Now()
	stdin, stdout, err := startPiped(cmd)
	if err != nil {
		return err
	}
	defer func() {
		stdin.Close()
		defer time.AfterFunc(time.Second, cancel).Stop()
		_ = cmd.Wait() // how it ends is not measured
	}()
	l := newStdioLink(stdin, stdout)
	if err := greet(l); err != nil {
		return err
	}
	_, listed, err := t.list(l)
	if err != nil {
		return err
	}
	t.figures[spawn] = listed.Sub(began).Seconds()
	return work(l, cmd.Process.Pid)
}

func (t *trial) checkStdio(l *stdioLink, _ int) error { return t.check(l) }

func (t *trial) check(l link) error {
	if _, err := t.read(l, smallResult); err != nil || t.target.name != gateway {
		return err
	}
	return t.checkProtections(l)
}

// latency records the median of a timed request in the first row, and its 99th percentile in any second.
func (t *trial) latency(request func() (time.Duration, error), rows ...row) error {
	times, err := sample(t.bench.phase, request)
	for i := 0; i < len(rows) && err == nil; i++ {
		t.figures[rows[i]] = times[len(times)*[]int{50, 99}[i]/100].Seconds()
	}
	return err
}

func (t *trial) reads(l link, size int) func() (time.Duration, error) {
	return func() (time.Duration, error) { return t.read(l, size) }
}

func (t *trial) measureStdio(l *stdioLink, pid int) (err error) {
	if err := t.latency(t.reads(l, smallResult), stdioP50, stdioP99); err != nil {
		return err
	}
	if t.figures[stdioRate], err = t.pipelined(l, t.bench.phase); err != nil {
		return err
	}
	t.recordMemory(memory, pid, "VmRSS:")
	if err := t.latency(t.reads(l, 64<<10), result64K); err != nil {
		return err
	}
	if err := t.latency(t.reads(l, largestResult), result1M); err != nil {
		return err
	}
	defer t.recordMemory(peakMemory, pid, "VmHWM:")
	return t.latency(func() (time.Duration, error) {
		took, _, err := t.list(l)
		return took, err
	}, toolsList)
}

// recordMemory reads the size of the process in the middle, where there is one and Linux tells it.
func (t *trial) recordMemory(r row, pid int, field string) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), field)
	var kib float64
	if _, err := fmt.Sscan(value, &kib); err == nil && t.target.name != direct {
		t.figures[r] = kib * 1024
	}
}

// listen starts a server on a free loopback port, and waits until it accepts connections.
func (t *trial) listen(argv func(t *trial, address string) []string) (address string, stop func(), err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address = free.Addr().String()
	free.Close()
	ctx, cancel := context.WithCancel(t.ctx)
	cmd, ended := t.command(ctx, argv(t, address)), make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	for {
		select {
		case err := <-ended:
			cancel()
			return "", nil, fmt.Errorf("%s ended before it listened: %w", cmd, err)
		case <-time.After(5 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", address); err == nil {
			return address, func() { cancel(); <-ended }, conn.Close() //nolint:errcheck // it ends by being killed
		}
	}
}

func (t *trial) measureHTTP() error {
	address, stop, err := t.listen(t.target.http)
	if err != nil {
		return err
	}
	defer stop()
	deadline, _ := t.ctx.Deadline()
	first, err := dialHTTP(address, commonHeaders(address), deadline)
	if err != nil {
		return err
	}
	defer first.conn.Close()
	if err := greet(first); err != nil {
		return err
	}
	if err := t.check(first); err != nil {
		return err
	}
	if err := t.latency(t.reads(first, smallResult), httpP50); err != nil {
		return err
	}
	links := []link{first}
	for len(links) < inFlight {
		l, err := dialHTTP(address, first.headers, deadline)
		if err != nil {
			return err
		}
		defer l.conn.Close()
		links = append(links, l)
	}
	t.figures[httpRate], err = t.parallel(links, t.bench.phase)
	return err
}

// checkAudit shows that the last call is in the log, and that the log is whole.
func (t *trial) checkAudit() error {
	if err := runTool(exec.CommandContext(t.ctx, t.bench.gateway, "audit", "verify", "-c", t.config())); err != nil {
		return err
	}
	tail, err := exec.CommandContext(t.ctx, t.bench.gateway, "audit", "tail", "-n", "1000", "--json", "-c", t.config()).Output()
	if err != nil {
		return fmt.Errorf("audit tail: %w", err)
	} else if last := string(t.pathOf(t.lastID.Load())); !strings.Contains(string(tail), filepath.Base(last)) {
		return fmt.Errorf("the audit log lacks the read of %s", last)
	}
	return nil
}

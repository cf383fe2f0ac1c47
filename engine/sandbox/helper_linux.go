package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// gatewayFD is the helper's end of the helperLink.
	gatewayFD = 3
	// orphanGrace is how long the server's children have to finish after it exits.
	orphanGrace = time.Second
	// helperFailed is the exit status when the sandbox, not the server, ended the run.
	helperFailed = 125
)

// Main must be the first call in main, and in TestMain. It returns at once,
// unless Confine started this process as a sandbox's helper.
func Main() {
	if len(os.Args) != 1 || os.Args[0] != helperName {
		mainCalled.Store(true)
		return
	}
	// The thread that starts the server must be one that can end; the main thread cannot.
	runtime.LockOSThread()
	gateway := os.NewFile(gatewayFD, "gateway")
	server, err := confineAndStart(gateway)
	if err != nil {
		_, _ = io.WriteString(gateway, err.Error())
		os.Exit(helperFailed)
	}
	// When the first process of a namespace exits, the kernel kills the rest.
	go func() {
		_, _ = io.Copy(io.Discard, gateway)
		os.Exit(helperFailed)
	}()
	// The gateway must see the end of the server's output when the server closes it.
	os.Stdin.Close()
	os.Stdout.Close()
	os.Exit(reap(server))
}

// confineAndStart returns the server's process id.
func confineAndStart(gateway *os.File) (int, error) {
	if os.Getpid() != 1 {
		return 0, errors.New("the helper is not in a namespace of its own")
	}
	var p plan
	if err := json.NewDecoder(gateway).Decode(&p); err != nil {
		return 0, fmt.Errorf("cannot read the plan: %w", err)
	}
	// A descriptor that the gateway's own parent left open would lead outside.
	if err := unix.CloseRange(gatewayFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return 0, fmt.Errorf("cannot close inherited files: %w", err)
	}
	listener, err := listenForProxy()
	if err != nil {
		return 0, fmt.Errorf("cannot set up the private network (%w); %s", err, namespaceAdvice)
	}
	defer unix.Close(listener)
	rules, err := newLandlock()
	if err != nil {
		return 0, err
	}
	defer unix.Close(rules.fd)
	root, err := buildRoot(&p, rules)
	if err != nil {
		return 0, err
	}
	// The helper keeps its capabilities, so the server must not inspect it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("cannot protect the helper: %w", err)
	}
	// Signals to the group reach the server directly, and the helper must outlast
	// it. Ignoring them instead would be inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)

	var server int
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the restricted thread ends here.
		var err error
		server, err = startRestricted(&p, rules, root.privateMounts)
		started <- err
	}()
	if err := <-started; err != nil {
		return 0, err
	}
	if root.watcher != nil {
		go root.watcher.run()
	}
	return server, unix.Sendmsg(gatewayFD, []byte{0}, unix.UnixRights(listener), nil, 0)
}

func startRestricted(p *plan, rules *landlock, privateMounts []uint64) (int, error) {
	if err := dropPrivileges(); err != nil {
		return 0, fmt.Errorf("cannot drop privileges: %w", err)
	}
	if err := rules.restrictThread(); err != nil {
		return 0, err
	}
	connects, err := filterSystemCalls()
	if err != nil {
		return 0, err
	}
	if connects >= 0 {
		go (&connector{notices: connects, privateMounts: privateMounts}).run()
	}
	if p.Path == "" {
		return 0, nil
	}
	pid, err := syscall.ForkExec(p.Path, p.Args, &syscall.ProcAttr{Dir: p.Dir, Env: p.Env, Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, fmt.Errorf("cannot run %s in it: %w; if that needs an interpreter or libraries from elsewhere, add their directory to read", p.Path, err)
	}
	return pid, nil
}

// listenForProxy brings up loopback and listens there. The socket stays in this
// network namespace when the gateway takes it over.
func listenForProxy() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return 0, err
	}
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback); err != nil {
		return 0, err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: proxyPort}); err != nil {
		return 0, err
	}
	return fd, unix.Listen(fd, unix.SOMAXCONN)
}

// reap collects every process that ends, and returns the server's exit status as a shell would.
func reap(server int) int {
	code := helperFailed
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return code
		}
		if pid == server {
			if code = status.ExitStatus(); status.Signaled() {
				code = 128 + int(status.Signal())
			}
			server = 0
			signalSandbox(unix.SIGTERM)
			time.AfterFunc(orphanGrace, func() { os.Exit(code) })
		}
	}
}

// signalSandbox signals every other process in the sandbox. Only as process 1
// of a namespace does -1 mean that, rather than all of the user's processes.
func signalSandbox(signal unix.Signal) {
	if os.Getpid() == 1 {
		_ = unix.Kill(-1, signal)
	}
}

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// helperName is the helper's argv[0], by which Main knows it.
	helperName = "mcp-gateway-sandbox"
	// proxyPort is in the sandbox's own network, where every port is free.
	proxyPort = 3128
	// trialTimeout bounds Available.
	trialTimeout = 10 * time.Second

	namespaceAdvice = "allow unprivileged user namespaces (the sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and " +
		"kernel.apparmor_restrict_unprivileged_userns, or the container's security profile), or remove the upstream's sandbox block to run it unconfined"
)

var (
	// mainCalled shows that running this program again will reach the helper.
	mainCalled atomic.Bool
	// kernelChecked remembers only success: an administrator may fix a failure.
	kernelChecked atomic.Bool
)

// plan is what the gateway tells the helper to do.
type plan struct {
	// Mounts are sorted, so that each follows those above it.
	Mounts []*mount
	// Guarded paths lead to something hidden. If one is replaced from outside,
	// the mounts that hide it are lost, and the sandbox must end.
	Guarded []string
	// Path is the server's program. Without one, the helper only tries the confinement.
	Path, Dir string
	Args, Env []string
}

// Confine rewrites cmd, as child.Command made it, to run in a sandbox. Then
// call child.Start and Jail.Started, and in every case Jail.Close.
func Confine(cmd *exec.Cmd, spec Spec) (*Jail, error) {
	if err := checkKernel(); err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	p, err := makePlan(cmd, spec)
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	link, err := runAsHelper(cmd, p)
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	return &Jail{proxy: newProxy(spec.Gate, spec.Resolver), helper: link}, nil
}

// Available builds an empty sandbox, and says why if this machine cannot.
func Available() error {
	if err := trial(); err != nil {
		return fmt.Errorf("sandbox: %w", err)
	}
	return nil
}

func trial() error {
	if err := checkKernel(); err != nil {
		return err
	}
	cmd := new(exec.Cmd)
	link, err := runAsHelper(cmd, &plan{Mounts: newLayout().sorted(), Dir: "/"})
	if err != nil {
		return err
	}
	defer link.close()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	listener, err := link.await(ctx)
	if err != nil {
		return err
	}
	return listener.Close()
}

// checkKernel finds the failures that would otherwise surface in child.Start as a bare error number.
func checkKernel() error {
	if kernelChecked.Load() {
		return nil
	}
	if !mainCalled.Load() {
		return errors.New("this program does not call sandbox.Main first, so it cannot be its own helper")
	}
	if _, err := auditArch(); err != nil {
		return err
	}
	if _, err := landlockVersion(); err != nil {
		return err
	}
	// A process that gets as far as failing to run a path beneath a device had its namespaces.
	_, err := syscall.ForkExec("/dev/null/probe", nil, &syscall.ProcAttr{Sys: namespaces()})
	if !errors.Is(err, unix.ENOTDIR) {
		return fmt.Errorf("cannot create namespaces (%w); %s", err, namespaceAdvice)
	}
	kernelChecked.Store(true)
	return nil
}

// namespaces keeps the user's ids, and gives the helper capabilities over its new namespaces alone.
func namespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE},
		// Without a controlling terminal the server cannot type into the user's.
		Setsid: true,
	}
}

// helperLink is the socket on which the plan goes to the helper. Back comes the
// proxy's listener or the reason for failure. The helper exits when it closes.
type helperLink struct {
	conn   *net.UnixConn
	theirs *os.File
	plan   *plan
}

func runAsHelper(cmd *exec.Cmd, p *plan) (*helperLink, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "helper"), os.NewFile(uintptr(pair[1]), "gateway")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, err
	}
	// The server's variables travel in the plan, so none can affect the helper.
	cmd.Path, cmd.Args, cmd.Dir, cmd.Env = "/proc/self/exe", []string{helperName}, "/", []string{"GOMAXPROCS=2"}
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = namespaces()
	return &helperLink{conn: conn.(*net.UnixConn), theirs: theirs, plan: p}, nil
}

func (h *helperLink) await(ctx context.Context) (net.Listener, error) {
	h.theirs.Close()
	defer context.AfterFunc(ctx, h.close)()
	// If this fails the helper is gone, which the read reports.
	_ = json.NewEncoder(h.conn).Encode(h.plan)
	text, control := make([]byte, 8<<10), make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := h.conn.ReadMsgUnix(text, control)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("not ready in time: %w", context.Cause(ctx))
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET):
		return nil, errors.New("the helper exited before it confined the server; see the upstream's stderr in the log")
	case err != nil:
		return nil, err
	case controlLen == 0:
		return nil, errors.New(string(text[:n]))
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "proxy")
	defer file.Close()
	return net.FileListener(file)
}

func (h *helperLink) close() {
	h.conn.Close()
	h.theirs.Close()
}

// confinedEnv points env at the private directories and the proxy.
func confinedEnv(env []string, home, temp string) []string {
	proxyURL := fmt.Sprintf("http://127.0.0.1:%d", proxyPort)
	set := []string{"HOME=" + home, "TMPDIR=" + temp, "TMP=" + temp, "TEMP=" + temp, "NODE_USE_ENV_PROXY=1"}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		set = append(set, name+"="+proxyURL, strings.ToLower(name)+"="+proxyURL)
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		switch name {
		case "NO_PROXY", "no_proxy", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR":
			return true
		}
		return getenv(set, name) != ""
	})
	return append(env, set...)
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

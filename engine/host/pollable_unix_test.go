//go:build unix

package host

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// socketPair returns a host's end, and the end that the gateway inherits as both stdin and stdout.
func socketPair(t *testing.T, nonBlocking bool) (host, inherited *os.File) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	_ = unix.SetNonblock(ends[1], nonBlocking)
	host, inherited = os.NewFile(uintptr(ends[0]), "host"), os.NewFile(uintptr(ends[1]), "inherited")
	t.Cleanup(func() {
		host.Close()
		inherited.Close()
	})
	return host, inherited
}

func TestStdioIsLeftInTheModeThatItCameIn(t *testing.T) {
	for _, nonBlocking := range []bool{false, true} {
		host, inherited := socketPair(t, nonBlocking)
		host.Close()
		_ = ServeStdio(t.Context(), newFakeBackend(), &schema.Caller{}, inherited, inherited)
		if flags, err := unix.FcntlInt(inherited.Fd(), unix.F_GETFL, 0); err != nil || (flags&unix.O_NONBLOCK != 0) != nonBlocking {
			t.Errorf("non-blocking before: %t; flags after: %#x, %v", nonBlocking, flags, err)
		}
	}
}

func TestStdioStopsThoughAnotherProcessMadeItBlocking(t *testing.T) {
	host, inherited := socketPair(t, false)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	backend, stopped, replies := newFakeBackend(), make(chan error, 1), bufio.NewReader(host)
	go func() { stopped <- ServeStdio(ctx, backend, &schema.Caller{}, inherited, inherited) }()
	for id := range 2 {
		fmt.Fprintln(host, toolCall(id, modernMeta))
		(<-backend.requests).Reply(wire.Frame{Result: wire.Empty}, nil)
		_, _ = replies.ReadString('\n')
		_ = unix.SetNonblock(int(inherited.Fd()), false)
	}
	stop()
	select {
	case err := <-stopped:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(20 * time.Second):
		t.Fatal("it waits for the host to send something")
	}
}

// Package redistest runs a real redis-server on loopback for a test. Start at [Start].
package redistest

import (
	"bufio"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Server is a redis-server that ends with its test.
type Server struct {
	// URL is the value for store.redis.
	URL string
	// Addr is the host and port.
	Addr string

	t       testing.TB
	args    []string
	process *exec.Cmd
}

// Start runs redis-server, with any further arguments, on a free port. It fails
// the test if the program is missing.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().(*net.TCPAddr)
	listener.Close()
	s := &Server{URL: "redis://" + address.String(), Addr: address.String(), t: t}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(address.Port), "--dir", t.TempDir(), "--save", ""}, args...)
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Stop kills the server, which loses its data unless it was started with --appendonly yes.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart stops the server if it is running, starts it on the same port and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	process := exec.Command("redis-server", s.args...)
	if err := process.Start(); err != nil {
		s.t.Fatalf("this test needs redis-server on PATH: %v", err)
	}
	s.process = process
	for deadline := time.Now().Add(20 * time.Second); !s.answers(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("redis-server %q did not answer", s.args)
		}
	}
}

func (s *Server) answers() bool {
	conn, err := net.DialTimeout("tcp", s.Addr, time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("PING\r\n"))
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(reply, "+PONG") || strings.HasPrefix(reply, "-NOAUTH")
}

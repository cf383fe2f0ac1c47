//go:build integration && unix

package tests

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// fleet is replicas that share a Redis and a config, each with a state directory of its own, behind nginx.
type fleet struct {
	sites    []*harness.Site
	replicas []*harness.Server
	// front is nginx. Its Process is the first replica's.
	front *harness.Server
	fs    *harness.Fake
	token string
}

func newFleet(t *testing.T, size int, redisURL, config string) *fleet {
	f := &fleet{}
	for i := range size {
		h := harness.New(t)
		if i == 0 {
			f.fs = h.NewFake(harness.Tools("read", "write").With(harness.Tool{Name: "forecast", Description: "Tells tomorrow's weather"}))
		}
		h.Write("upstream.yaml", fmt.Sprintf("upstreams: {fs: {command: %q, args: [%q, %q]}}", f.fs.Argv[0], f.fs.Argv[1], f.fs.Argv[2]))
		h.Write("store.yaml", fmt.Sprintf("store: {redis: %q}", redisURL))
		h.Write("rules.yaml", config)
		f.token = h.Principal("ada")
		f.sites, f.replicas = append(f.sites, h), append(f.replicas, h.Serve())
	}
	f.front = new(*f.replicas[0])
	f.front.URL = startNginx(t, f.replicas)
	return f
}

// startNginx runs the example config, without TLS and with these replicas.
func startNginx(t *testing.T, replicas []*harness.Server) string {
	example, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "deploy", "nginx.conf"))
	harness.Must(t, err)
	dir, address, servers := t.TempDir(), unusedAddress(t), ""
	for _, replica := range replicas {
		servers += "server " + strings.TrimPrefix(replica.URL, "http://") + ";\n"
	}
	config := regexp.MustCompile(`(\s*server 10\.\S+;)+`).ReplaceAllString(string(example), servers)
	config = regexp.MustCompile(`ssl_certificate.*`).ReplaceAllString(strings.Replace(config, "443 ssl", address, 1), "")
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += fmt.Sprintf("%s_temp_path %s/%[1]s;\n", kind, dir)
	}
	path := harness.WriteFile(t, dir+"/nginx.conf", "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;\n"+config+"}")
	nginx := harness.Start(t, exec.Command("nginx", "-p", dir, "-e", "stderr", "-c", path))
	harness.Eventually(t, "nginx", func() bool {
		response, err := http.Get("http://" + address + "/readyz")
		if nginx.Exited() {
			t.Fatal("nginx exited")
		}
		return err == nil && response.Body.Close() == nil
	})
	return "http://" + address
}

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// warm has every replica start its upstream and load the host's session.
func (f *fleet) warm(t *testing.T, host *harness.Client) {
	harness.Eventually(t, "an upstream on each replica", func() bool {
		host.Call("fs__forecast", `{}`)
		return len(f.fs.PIDs()) == len(f.replicas)
	})
}

// callAtOnce makes a number of identical calls, and returns the replies of those that did not run.
func callAtOnce(host *harness.Client, calls int, name, args string) (refused []harness.JSON) {
	pending := make([]*harness.Pending, calls)
	for i := range pending {
		pending[i] = host.BeginCall(name, args)
	}
	for _, p := range pending {
		if reply := p.Wait(); !reply.OK() {
			refused = append(refused, reply)
		}
	}
	return refused
}

// redisTap relays to a Redis, and keeps what was sent in each round trip.
type redisTap struct {
	url   string
	mu    sync.Mutex
	trips []string
}

func tapRedis(t *testing.T, address string) *redisTap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	tap := &redisTap{url: "redis://" + listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go tap.relay(client, address)
		}
	}()
	return tap
}

type tapWriter func([]byte) (int, error)

func (w tapWriter) Write(p []byte) (int, error) { return w(p) }

func (tap *redisTap) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	sent := ""
	go func() {
		_, _ = io.Copy(tapWriter(func(p []byte) (int, error) {
			tap.mu.Lock()
			if sent != "" {
				tap.trips, sent = append(tap.trips, sent), ""
			}
			tap.mu.Unlock()
			return client.Write(p)
		}), server)
	}()
	_, _ = io.Copy(tapWriter(func(p []byte) (int, error) {
		tap.mu.Lock()
		sent += string(p)
		tap.mu.Unlock()
		return server.Write(p)
	}), client)
}

// take returns the round trips since it was last called, but for audit heads, status reports and the setting up of connections.
func (tap *redisTap) take() (trips []string) {
	background := regexp.MustCompile(`(?i)audit_head|:record:gateway:|\r\n(hello|client|ping|p?subscribe)\r\n`)
	tap.mu.Lock()
	defer tap.mu.Unlock()
	for _, trip := range tap.trips {
		if !background.MatchString(trip) {
			trips = append(trips, trip)
		}
	}
	tap.trips = nil
	return trips
}

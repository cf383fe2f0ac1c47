package keepalive

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

// start serves handler on loopback, with net/http alone unless quick.
func start(t testing.TB, quick bool, handler http.HandlerFunc) (*Server, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	path := "never"
	if quick {
		path = "/mcp"
	}
	s := New(&http.Server{Handler: handler, ReadTimeout: patience, IdleTimeout: patience}, path)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(func() { s.Close() })
	return s, listener.Addr().String()
}

type client struct {
	*net.TCPConn
	*bufio.Reader
}

func dial(t testing.TB, address string) client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return client{conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (c client) send(text string) { _, _ = io.WriteString(c.TCPConn, text) }

// receive returns a response's status and body.
func (c client) receive() (string, error) {
	response, err := http.ReadResponse(c.Reader, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.Close && response.ContentLength < 0 && response.TransferEncoding == nil {
		err = nil // such a body ends with its connection, which is reset if part of the request was not read
	}
	return fmt.Sprint(response.StatusCode, " ", string(body)), err
}

func (c client) expect(t *testing.T, want string) {
	t.Helper()
	if got, err := c.receive(); got != want || err != nil {
		t.Fatalf("got %.100q, %v; want %.100q", got, err, want)
	}
}

func post(headers, body string) string {
	return fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: h\r\n%sContent-Length: %d\r\nAccept: */*\r\n\r\n%s", headers, len(body), body)
}

// describe answers with all that a handler can know of a request.
func describe(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	header := r.Header.Clone()
	header.Del("Content-Length")
	text := fmt.Sprintln(r.Method, r.Host, r.URL, header, r.ContentLength, string(body), err != nil, r.TLS != nil)
	w.Header().Set("Content-Type", "text/plain")
	if len(body)%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	}
	for part := range slices.Chunk([]byte(text), 3000) {
		_, _ = w.Write(part)
	}
}

var samples = []string{
	post("", "one"), post("", "a longer one"), post("Authorization: Bearer other\r\n", "one"), post("", strings.Repeat("x", maxBody)),
	post("", strings.Repeat("x", maxBody+1)), post("Cookie: "+strings.Repeat("c", maxHead)+"\r\n", "ab"), post("", ""),
	post("X-Content-Length: 3\r\n", "one"), post("Content-Length: 3\r\n", "one"), post("Expect: 100-continue\r\n", "one"),
	post("Folded: a\r\n b\r\n", "one"), strings.ReplaceAll(post("", "one"), "\r\n", "\n"), "\r\n" + post("", "one"),
	strings.Replace(post("", "one"), ": 3", ": 003", 1), strings.Replace(post("", "one"), "/mcp", "http://other/mcp?q", 1),
	strings.Replace(post("", "one"), "Content-Length", "content-length", 1), "GET /other HTTP/1.1\r\nHost: h\r\n\r\n",
	"POST /mcp HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n3\r\none\r\n0\r\n\r\n",
}

// fatal are requests after which net/http closes the connection.
var fatal = []string{
	post("Connection: close\r\n", "one"), post("Content-Length: 4\r\n", "one"), post("Transfer-Encoding : chunked\r\n", "one"),
	post("Host: again\r\n", "one"), post("Bad: \x00\r\n", "one"), strings.Replace(post("", "one"), "Host: h\r\n", "", 1),
	strings.Replace(post("", "one"), "Host: h", "Host: h/h", 1), strings.Replace(post("", "one"), "1.1", "1.0", 1),
	strings.Replace(post("", "one"), ": 3", ": +3", 1), strings.Replace(post("", "one"), ": 3", ": 18446744073709551619", 1),
	strings.Replace(post("", "one"), "/mcp HTTP/1.1\r\nHost: h", "http://other/mcp HTTP/1.1", 1),
}

// transcript returns the answers to a stream that is sent in pieces of at most size.
func transcript(t testing.TB, address, stream string, size int) (answers []string) {
	c := dial(t, address)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for piece := range slices.Chunk([]byte(stream), size) {
			c.send(string(piece))
		}
		_ = c.CloseWrite()
	}()
	for answer, err := c.receive(); err == nil; answer, err = c.receive() {
		answers = append(answers, answer)
	}
	c.Close()
	<-sent
	return answers
}

func TestAnswersAreThoseOfNetHTTP(t *testing.T) {
	var borrowed atomic.Int64
	_, slow := start(t, false, describe)
	_, quick := start(t, true, func(w http.ResponseWriter, r *http.Request) {
		if _, ok := w.(*Response); ok {
			borrowed.Add(1)
		}
		describe(w, r)
	})
	random := rand.New(rand.NewPCG(1, 2))
	const rounds = 200
	for round := range rounds {
		stream := ""
		for range 6 {
			stream += samples[random.IntN(3)] + samples[random.IntN(len(samples))]
		}
		stream += samples[0] + samples[1] + fatal[round%len(fatal)]
		want := transcript(t, slow, stream, len(stream))
		if got := transcript(t, quick, stream, []int{61, 1000, len(stream)}[round%3]); len(want) < 15 || !slices.Equal(got, want) {
			t.Fatalf("round %d:\n got %.120q\nwant %.120q", round, got, want)
		}
	}
	if borrowed.Load() < 8*rounds {
		t.Errorf("only %d requests were answered on a borrowed connection", borrowed.Load())
	}
}

// FuzzHeads holds a head that is taken for a repeat to what parsing it gives.
func FuzzHeads(f *testing.F) {
	for _, sample := range slices.Concat(samples, fatal) {
		f.Add([]byte(samples[0]), []byte(sample))
		f.Add([]byte(sample), []byte(strings.Replace(sample, "Length: 3", "Length: 17", 1)))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		show := func(r *http.Request, headSize, bodySize int) string {
			if r == nil {
				return "not plain"
			}
			return fmt.Sprint(r.Host, r.URL, r.Header, headSize, bodySize)
		}
		used, fresh := heads{path: "/mcp"}, heads{path: "/mcp"}
		used.read(first)
		if got, want := show(used.read(second)), show(fresh.read(second)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestTLSSurvivesBeingGivenBack(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", certified.TLS)
	if err != nil {
		t.Fatal(err)
	}
	s := New(&http.Server{Handler: http.HandlerFunc(describe), ReadTimeout: patience, IdleTimeout: patience}, "/mcp")
	go func() { _ = s.Serve(listener) }()
	defer s.Close()
	for _, path := range []string{"/mcp", "/mcp", "/other", "/mcp", "/mcp"} {
		response, err := certified.Client().Post("https://"+listener.Addr().String()+path, "text/plain", strings.NewReader("one"))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); !strings.HasSuffix(string(body), "one false true\n") {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestHangingUpEndsTheContext(t *testing.T) {
	for _, parks := range []bool{false, true} {
		begun, ended := make(chan struct{}), make(chan struct{})
		_, address := start(t, true, func(w http.ResponseWriter, r *http.Request) {
			if close(begun); parks {
				w.(*Response).Park(func() bool { return true })
			}
			<-r.Context().Done()
			close(ended)
		})
		c := dial(t, address)
		c.send(samples[0])
		<-begun
		c.Close()
		select {
		case <-ended:
		case <-time.After(patience):
			t.Fatalf("not noticed (parks: %v)", parks)
		}
	}
}

// interrupted is a connection whose reads fail with these errors in turn.
type interrupted struct {
	net.Conn
	errs []error
}

func (c *interrupted) Read([]byte) (_ int, err error) {
	err, c.errs = c.errs[0], c.errs[1:]
	return 0, err
}

func (*interrupted) SetReadDeadline(time.Time) error { return nil }

func TestALateUnparkDoesNotHideAHangUp(t *testing.T) {
	noticed := false
	newWatcher(&interrupted{errs: []error{os.ErrDeadlineExceeded, io.EOF}}, func() { noticed = true }).watch()
	if !noticed {
		t.Error("the watcher gave up")
	}
}

func TestARequestSentDuringASlowOneIsKept(t *testing.T) {
	begun := make(chan struct{}, 2)
	_, address := start(t, true, func(w http.ResponseWriter, r *http.Request) {
		begun <- struct{}{}
		time.Sleep(3 * watchAfter)
		_, _ = io.Copy(w, r.Body)
	})
	c := dial(t, address)
	c.send(post("", "one"))
	<-begun
	c.send(post("", "two"))
	c.expect(t, "200 one")
	c.expect(t, "200 two")
}

func TestAParkedResponseArrivesWhileItsHandlerSleeps(t *testing.T) {
	received := make(chan struct{})
	_, address := start(t, true, func(w http.ResponseWriter, r *http.Request) {
		w.(*Response).Park(func() bool {
			w.Header().Set("Content-Length", "3")
			_, _ = io.Copy(w, r.Body)
			w.(*Response).Complete()
			return true
		})
		<-received
	})
	c := dial(t, address)
	for _, body := range []string{"one", "two"} {
		c.send(post("", body))
		c.expect(t, "200 "+body)
		received <- struct{}{}
	}
}

func TestPipeliningDoesNotGrowTheBuffer(t *testing.T) {
	_, address := start(t, true, func(w http.ResponseWriter, _ *http.Request) {
		if quick, ok := w.(*Response); ok {
			if quick.Park(func() bool { quick.Unpark(); return true }); cap(quick.conn.buf) > 2*maxHead {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}
	})
	const requests = 2000
	stream := strings.Repeat(samples[0], requests)
	if got := transcript(t, address, stream, len(stream)); !slices.Equal(got, slices.Repeat([]string{"200 "}, requests)) {
		t.Errorf("%d answers: %q", len(got), slices.Compact(got))
	}
}

func TestShutdownClosesIdleConnectionsAndWaitsForBusyOnes(t *testing.T) {
	begun, release := make(chan struct{}), make(chan struct{})
	s, address := start(t, true, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Slow") != "" {
			begun <- struct{}{}
			<-release
		}
		_, _ = io.Copy(w, r.Body)
	})
	idle, busy := dial(t, address), dial(t, address)
	idle.send(post("", "one"))
	idle.expect(t, "200 one")
	busy.send(post("Slow: yes\r\n", "two"))
	<-begun

	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a request in progress: %v", err)
	}
	if _, err := idle.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("the idle connection: %v", err)
	}
	close(release)
	busy.expect(t, "200 two")
	if err := s.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAResponseOfTheWrongLengthEndsTheConnection(t *testing.T) {
	for _, promised := range []string{"2", "4"} {
		_, address := start(t, true, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", promised)
			_, _ = io.Copy(w, r.Body)
		})
		if got := transcript(t, address, samples[0]+samples[0], 1000); len(got) > 0 {
			t.Errorf("promising %s bytes of 3: %q", promised, got)
		}
	}
}

// A session's stream may hold a connection that was given back for hours.
func TestAConnectionThatWasGivenBackDropsItsBuffer(t *testing.T) {
	conn := &rewound{unread: append(make([]byte, 0, maxHead), "GET"...)}
	buffer := weak.Make(&conn.unread[0])
	_, _ = conn.Read(make([]byte, 3))
	if runtime.GC(); buffer.Value() != nil {
		t.Error("it is kept after the last byte was read")
	}
	runtime.KeepAlive(conn)
}

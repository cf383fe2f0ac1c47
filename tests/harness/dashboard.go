package harness

import (
	"net/http"
	"regexp"
)

// Dashboard is the dashboard command, running.
type Dashboard struct{ *Server }

// Dashboard starts the command, and waits for its first login link.
func (s *Site) Dashboard() *Dashboard {
	s.T.Helper()
	d := &Dashboard{&Server{Process: s.Start("dashboard"), HTTP: &http.Client{Transport: &http.Transport{}}, t: s.T}}
	s.T.Cleanup(d.HTTP.CloseIdleConnections)
	d.URL, _ = d.awaitLink(1)
	return d
}

func (d *Dashboard) awaitLink(n int) (url, code string) {
	d.t.Helper()
	pattern := regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/dashboard#login=(\w+)\n`)
	var links [][]string
	Eventually(d.t, "a login link", func() bool {
		links = pattern.FindAllStringSubmatch(d.Stdout(), -1)
		return len(links) >= n
	})
	return links[n-1][1], links[n-1][2]
}

// Code waits for the nth login link, counting from 1, and returns its code.
func (d *Dashboard) Code(n int) string {
	d.t.Helper()
	_, code := d.awaitLink(n)
	return code
}

// LogIn uses the first link, and returns the bearer token.
func (d *Dashboard) LogIn() string {
	d.t.Helper()
	reply := d.Do(http.MethodPost, "/v1/admin/login", `{"code":`+Quote(d.Code(1))+`}`)
	if reply.Status != http.StatusOK {
		d.t.Fatalf("logging in: %d %s", reply.Status, reply.Body)
	}
	return reply.Body.Str("token")
}

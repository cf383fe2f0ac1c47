package login

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"
)

// exchangeTimeout bounds one request to an authorization server, and one whole renewal.
const exchangeTimeout = 30 * time.Second

var (
	errInsecure = errors.New("an OAuth endpoint is not https")
	errInward   = errors.New("an OAuth endpoint is on a more private network than the upstream")
)

// reach is how far inside an address is. An upstream chooses the URLs that a
// login visits, so those may be no further inside than the upstream itself.
type reach int

const (
	reachPublic reach = iota
	reachPrivate
	reachLoopback
	reachNever // link-local, where clouds serve credentials, and the like
)

func reachOf(addr netip.Addr) reach {
	switch addr = addr.Unmap(); {
	case addr.IsLoopback():
		return reachLoopback
	case !addr.IsGlobalUnicast():
		return reachNever
	case addr.IsPrivate() || netip.MustParsePrefix("100.64.0.0/10").Contains(addr):
		return reachPrivate
	}
	return reachPublic
}

// spelledReach judges a host without resolving it. Any name but localhost counts as public.
func spelledReach(host string) reach {
	if strings.EqualFold(host, "localhost") {
		return reachLoopback
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return reachOf(addr)
	}
	return reachPublic
}

func isSecure(u *url.URL) bool {
	return u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && spelledReach(u.Hostname()) == reachLoopback)
}

// fence is the transport of everything but the upstream's own traffic.
type fence struct {
	spelled  reach // the limit on hosts as they are written, and so on plain http
	resolved reach // the limit on the addresses that names lead to
}

// newClient returns a client for the OAuth endpoints of upstream. It follows redirects only
// of GET requests, which carry no credentials.
func newClient(ctx context.Context, upstream *url.URL) *http.Client {
	f := fence{spelled: min(spelledReach(upstream.Hostname()), reachLoopback)}
	f.resolved = f.spelled
	if addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", upstream.Hostname()); len(addrs) > 0 {
		outermost := slices.MinFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(reachOf(a), reachOf(b)) })
		f.resolved = max(f.spelled, min(reachOf(outermost), reachLoopback))
	}
	return &http.Client{Transport: f, Timeout: exchangeTimeout, CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

func (f fence) admits(u *url.URL) error {
	if !isSecure(u) {
		return errInsecure
	}
	if spelledReach(u.Hostname()) > max(f.spelled, min(f.resolved, reachPrivate)) {
		return errInward
	}
	return nil
}

// RoundTrip implements http.RoundTripper. Requests are rare, so no connection is kept.
func (f fence) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := f.admits(req.URL); err != nil {
		closeBody(req)
		return nil, err
	}
	var dialer net.Dialer
	if proxy, _ := http.ProxyFromEnvironment(req); proxy == nil { // a proxy is the user's choice, and resolves names itself
		dialer.Control = func(_, address string, _ syscall.RawConn) error {
			if peer, err := netip.ParseAddrPort(address); err != nil || reachOf(peer.Addr().WithZone("")) > f.resolved {
				return errInward
			}
			return nil
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, DisableKeepAlives: true}
	return transport.RoundTrip(req)
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}

// printable makes text from a server or a library fit for an error: one short line, with
// no control characters and no URL, since a URL may hold a key.
func printable(text string) string {
	words := strings.FieldsFunc(text[:min(len(text), 2000)], func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	for i, word := range words {
		if strings.Contains(word, "://") {
			words[i] = "(URL)"
		}
	}
	line := strings.Join(words, " ")
	return strings.ToValidUTF8(line[:min(len(line), 300)], "")
}

// withoutURL returns err as printable text.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return errors.New(printable(err.Error()))
}

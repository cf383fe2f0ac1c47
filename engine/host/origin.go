package host

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// CheckOrigin refuses requests that a web page could have forged: those from a foreign Origin, and those
// under a foreign Host, which is how a rebound name arrives. It answers the preflights of allowed origins.
func CheckOrigin(config func() *schema.Config, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		settings := &config().HTTP
		if !knownHost(settings, r) {
			refuse(w, http.StatusForbidden, wire.Errorf(wire.CodeRefused, "Host %.100q is not this gateway's; add it to http.allowed_hosts", r.Host))
			return
		}
		origin := r.Header["Origin"]
		switch {
		case origin == nil || ownOrigin(settings, r, origin[0]):
		case slices.ContainsFunc(settings.AllowedOrigins, func(o string) bool { return sameOrigin(o, origin[0]) }):
			header := w.Header()
			header.Add("Vary", "Origin")
			header.Set("Access-Control-Allow-Origin", origin[0])
			header.Set("Access-Control-Expose-Headers", wire.HeaderSession+", WWW-Authenticate")
			if r.Method == http.MethodOptions {
				header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
				header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
				w.WriteHeader(http.StatusNoContent)
				return
			}
		default:
			refuse(w, http.StatusForbidden, wire.Errorf(wire.CodeRefused, "Origin %.100q is not allowed; add it to http.allowed_origins", origin[0]))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostname(authority string) string {
	if name, _, err := net.SplitHostPort(authority); err == nil {
		return name
	}
	return strings.Trim(authority, "[]")
}

func knownHost(settings *schema.HTTP, r *http.Request) bool {
	name := hostname(r.Host)
	if address, err := netip.ParseAddr(name); err == nil {
		// An address cannot be rebound. But one that is not loopback has no business on a loopback listener.
		if local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); address.IsLoopback() || local != nil && !local.IP.IsLoopback() {
			return true
		}
	}
	if public, err := url.Parse(settings.PublicURL); err == nil && public.Host != "" && strings.EqualFold(public.Hostname(), name) {
		return true
	}
	return strings.EqualFold(name, "localhost") || slices.ContainsFunc(settings.AllowedHosts, func(allowed string) bool {
		return strings.EqualFold(allowed, name) || strings.EqualFold(allowed, r.Host)
	})
}

func ownOrigin(settings *schema.HTTP, r *http.Request, origin string) bool {
	if _, authority, ok := strings.Cut(origin, "://"); ok && strings.EqualFold(authority, r.Host) {
		return true
	}
	public, err := url.Parse(settings.PublicURL)
	return err == nil && public.Host != "" && sameOrigin(fmt.Sprintf("%s://%s", public.Scheme, public.Host), origin)
}

func sameOrigin(configured, origin string) bool {
	return strings.EqualFold(strings.TrimSuffix(configured, "/"), origin)
}

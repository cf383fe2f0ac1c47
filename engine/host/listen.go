package host

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"vanzik.dev/mcp-gateway/engine/host/keepalive"
	"vanzik.dev/mcp-gateway/schema"
)

// Path is where hosts reach the gateway.
const Path = "/mcp"

// Listener is a bound address, with its certificate if it has one.
type Listener struct {
	net.Listener
	address *net.TCPAddr
	tls     *tls.Config
}

// Listen binds the address in the settings.
func Listen(settings schema.HTTP) (*Listener, error) {
	l := new(Listener)
	if files := settings.TLS; files != nil {
		certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("http.tls: %w", err)
		}
		l.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	var err error
	if l.address, err = net.ResolveTCPAddr("tcp", settings.Listen); err == nil {
		if err := l.Admit(settings); err != nil {
			return nil, err
		}
		l.Listener, err = net.ListenTCP("tcp", l.address)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return l, nil
}

// Admit refuses settings that are not safe on this address.
func (l *Listener) Admit(settings schema.HTTP) error {
	if settings.Anonymous && !l.address.IP.IsLoopback() {
		return errors.New("http.anonymous works on loopback only; add principals, or listen on 127.0.0.1")
	}
	return nil
}

// URL returns how this machine reaches the listener.
func (l *Listener) URL() string {
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if l.tls != nil {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// Serve answers requests until ctx ends, and then gives those in progress http.drain_timeout to finish.
func (l *Listener) Serve(ctx context.Context, handler http.Handler, config func() *schema.Config, log *slog.Logger) error {
	server := keepalive.New(&http.Server{
		Handler: handler, TLSConfig: l.tls, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}, Path)
	failed := make(chan error, 1)
	go func() {
		if l.tls != nil {
			failed <- server.ServeTLS(l, "", "")
		} else {
			failed <- server.Serve(l)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("draining")
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), config().HTTP.DrainTimeout)
	defer cancel()
	if err := server.Shutdown(draining); errors.Is(err, context.DeadlineExceeded) {
		log.Warn("calls were still in flight after http.drain_timeout")
		_ = server.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

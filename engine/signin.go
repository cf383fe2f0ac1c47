package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"vanzik.dev/mcp-gateway/engine/login"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

// Login signs in to an upstream, and records that. Show is given the address that a person must open.
func (s *State) Login(ctx context.Context, table *Table, namespace string, show func(url string)) error {
	target, err := loginTarget(table.Config, namespace)
	if err != nil {
		return err
	}
	u := table.Config.Upstreams[namespace]
	if len(u.Unset) > 0 {
		return fmt.Errorf("upstream %s needs the unset variable %s", namespace, strings.Join(u.Unset, ", "))
	}
	if hasAuthorization(u) {
		return fmt.Errorf("upstream %s has an Authorization header, so a login would not be used; remove the header first (%s)", namespace, u.Pos)
	}
	if err := login.Interactive(ctx, s.Store, target, show); err != nil {
		return table.redacted(err)
	}
	s.Event(table, "login", "", map[string]string{"status": "signed_in", "namespace": namespace})
	return nil
}

// Logout forgets an upstream's tokens, and records that.
func (s *State) Logout(ctx context.Context, table *Table, namespace string) error {
	target, err := loginTarget(table.Config, namespace)
	if err != nil {
		return err
	}
	if err := login.Logout(ctx, s.Store, target); err != nil {
		return table.redacted(err)
	}
	s.Event(table, "login", "", map[string]string{"status": "signed_out", "namespace": namespace})
	return nil
}

func loginTarget(cfg *schema.Config, namespace string) (login.Target, error) {
	switch u := cfg.Upstreams[namespace]; {
	case u == nil:
		return login.Target{}, NoSuchUpstream(cfg, namespace)
	case u.Command != "":
		return login.Target{}, fmt.Errorf("upstream %s is a local program, which takes its credentials from env; only one with a url has a login", namespace)
	default:
		return login.Target{Namespace: namespace, URL: u.URL, OAuth: u.OAuth}, nil
	}
}

func hasAuthorization(u *schema.Upstream) bool {
	for name := range u.Headers {
		if strings.EqualFold(name, "Authorization") {
			return true
		}
	}
	return false
}

// redacted makes an error that may quote a server, or a URL with a secret, fit to print.
func (t *Table) redacted(err error) error {
	return errors.New(redact.Visible(t.Redactor.Text(err.Error())))
}

// Package sandbox confines a local server's files and outbound network, on Linux.
//
// Start with Confine. In the gateway it works out what the server may see
// (layout, runtime) and rewrites the command to run this program again, as the
// helper, in new namespaces. The helper builds that view (mount), starts the
// server without privileges (restrict, seccomp), and stays as its first process
// (helper, watch, connect). The only network in there is a listener that the
// gateway serves from outside (proxy).
package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"vanzik.dev/mcp-gateway/schema"
)

// Spec describes one server's sandbox.
type Spec struct {
	Config *schema.Sandbox
	// Principal replaces {{principal}} in Config's paths.
	Principal string
	// Home is the server's private home and cache; see HomeDir. Confine creates it.
	Home string
	// Hidden paths stay out of reach even beneath a granted one, and so does what
	// the links directly inside them point to. They need not exist.
	Hidden []string
	// Gate decides every connection, whatever Config.Egress says. Nil refuses all.
	Gate Gate
	// Resolver looks up the names that Gate allows. Default: the system's.
	Resolver Resolver
}

// Gate decides where a server may connect. An error refuses, and its text goes
// to the server in a 403. Calls may overlap. A host is a lower-case ASCII name
// without a final dot, or an address in canonical form without brackets.
type Gate interface {
	// Host is asked first, before any lookup.
	Host(ctx context.Context, host string, port int) error
	// Address is asked before addr, which host is or resolved to, is dialled.
	Address(ctx context.Context, host string, addr netip.Addr) error
}

// Resolver is the part of net.Resolver that the proxy uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Jail is the gateway's side of one sandbox. Started, Recheck and Close may overlap.
type Jail struct {
	proxy  *proxy
	helper *helperLink
}

// Started waits until the server runs confined and opens its proxy, or says why
// that failed, in which case the server never ran. Call it once, after child.Start.
func (j *Jail) Started(ctx context.Context) error {
	listener, err := j.helper.await(ctx)
	if err != nil {
		j.Close()
		return fmt.Errorf("sandbox: %w", err)
	}
	j.proxy.serve(listener)
	return nil
}

// Recheck asks the Gate again about each open connection, and closes those that it refuses.
func (j *Jail) Recheck() { j.proxy.recheck() }

// Close ends the proxy, its connections, and at once whatever still runs in the
// sandbox, so stop the process first. It may be repeated.
func (j *Jail) Close() {
	j.helper.close()
	j.proxy.close()
}

// homesName is the directory of all private homes. Each sandbox sees only its own.
const homesName = "mcp-gateway-sandboxes"

// HomeDir picks a Spec.Home outside stateDir. It is the same at each start, so
// that package caches last, and differs by gateway, upstream and principal.
func HomeDir(stateDir, namespace, principal string) string {
	base, err := os.UserCacheDir()
	if err != nil {
		base = filepath.Dir(stateDir)
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", stateDir, namespace, principal))
	return filepath.Join(base, homesName, fmt.Sprintf("%s-%x", namespace, id[:12]))
}

// Package auth decides who an HTTP caller is.
//
// Start at [Compile], which turns a config's principals and http.oauth into an
// [Authenticator], and at [Authenticator.Authenticate], which runs on every
// request. An issuer's signing keys outlive a config, so they sit in [Keys].
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"maps"
	"net/http"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// maxTokenBytes leaves room for a JWT that lists several hundred groups.
const maxTokenBytes = 32 << 10

// Authenticator maps Authorization headers to callers under one config. It is safe for concurrent use.
type Authenticator struct {
	static    map[digestPrefix]staticToken
	anonymous *schema.Caller  // nil unless http.anonymous
	oauth     *resourceServer // nil without http.oauth
	challenge challenge
}

type digest = [sha256.Size]byte

// digestPrefix finds the one candidate that is then compared in constant time.
// The look-up's timing can tell only of a hash, which a caller cannot steer.
type digestPrefix [16]byte

type staticToken struct {
	digest digest
	caller *schema.Caller
}

// Denied is the error of a request that is not let in.
type Denied struct {
	// Status is 401, 403, or 503 when the issuer's keys cannot be had.
	Status int
	// Challenge is the WWW-Authenticate header's value, if there is to be one.
	Challenge string
	// Reason may be shown to the caller. It holds nothing from the token.
	Reason string
	// Cause is for the operator's log only. It is set when the fix may be the operator's.
	Cause error
}

// Error returns the reason.
func (d *Denied) Error() string { return d.Reason }

// Unwrap returns the cause.
func (d *Denied) Unwrap() error { return d.Cause }

// Compile checks the config's principals and http.oauth. It uses no network.
// The result must not be used if there is an error among the diagnostics.
func Compile(cfg *schema.Config) (*Authenticator, schema.Diagnostics) {
	var diags schema.Diagnostics
	a := &Authenticator{static: map[digestPrefix]staticToken{}}
	if cfg.HTTP.Anonymous {
		a.anonymous = new(cfg.Caller(schema.AnonymousPrincipal))
	}
	var groups []group
	for _, name := range slices.Sorted(maps.Keys(cfg.Principals)) {
		principal := cfg.Principals[name]
		if principal == nil {
			continue
		}
		if principal.TokenSHA256 != "" {
			a.addStatic(cfg, name, &diags)
		}
		if principal.Claims.Value != "" {
			groups = append(groups, compileGroup(name, principal, &diags))
			if cfg.HTTP.OAuth == nil {
				diags.Warnf(principal.Claims.Pos, "principals.%s.claims matches nobody until http.oauth names an issuer", name)
			}
		}
	}
	if cfg.HTTP.OAuth != nil {
		a.oauth = compileResourceServer(cfg, groups, &diags)
		a.challenge = a.oauth.challenge
	}
	return a, diags
}

func (a *Authenticator) addStatic(cfg *schema.Config, name string, diags *schema.Diagnostics) {
	principal := cfg.Principals[name]
	sum, err := hex.DecodeString(principal.TokenSHA256)
	if err != nil || len(sum) != sha256.Size {
		diags.Errorf(principal.Pos, "principals.%s.token_sha256 must be the token's SHA-256 in 64 hex digits; `mcp-gateway token %s` makes one", name, name)
		return
	}
	if digest(sum) == sha256.Sum256(nil) {
		diags.Errorf(principal.Pos, "principals.%s.token_sha256 is the hash of an empty token; `mcp-gateway token %s` makes a real one", name, name)
		return
	}
	if other, taken := a.static[digestPrefix(sum)]; taken {
		diags.Errorf(principal.Pos, "principals.%s has the same token as %s (%s); `mcp-gateway token %s` makes another",
			name, other.caller.ID, cfg.Principals[other.caller.ID].Pos, name)
		return
	}
	a.static[digestPrefix(sum)] = staticToken{digest(sum), new(cfg.Caller(name))}
}

// AdmitsNobody reports whether every request would be refused.
func (a *Authenticator) AdmitsNobody() bool {
	return a.anonymous == nil && len(a.static) == 0 && (a.oauth == nil || len(a.oauth.groups) == 0)
}

// Authenticate returns the caller that an Authorization header's value stands for.
// The caller is shared between requests and must not be modified. Every error is a [*Denied].
func (a *Authenticator) Authenticate(ctx context.Context, keys *Keys, authorization string) (*schema.Caller, error) {
	if authorization == "" && a.anonymous != nil {
		return a.anonymous, nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	if token = strings.TrimLeft(token, " "); token == "" || !strings.EqualFold(scheme, "Bearer") {
		// RFC 6750 section 3.1: no error code when no bearer token was tried.
		return nil, &Denied{Status: http.StatusUnauthorized, Challenge: a.challenge.header(""), Reason: "send a token in an Authorization: Bearer header"}
	}
	if len(token) > maxTokenBytes {
		return nil, a.challenge.invalidToken("the token is longer than 32 KiB")
	}
	sum := sha256.Sum256([]byte(token))
	if known, ok := a.static[digestPrefix(sum[:])]; ok && subtle.ConstantTimeCompare(known.digest[:], sum[:]) == 1 {
		return known.caller, nil
	}
	if a.oauth == nil {
		return nil, a.challenge.invalidToken("the token is not known")
	}
	return a.oauth.authenticate(ctx, keys, token, sum)
}

// Metadata returns the protected-resource metadata of RFC 9728, or nil without http.oauth.
func (a *Authenticator) Metadata() []byte {
	if a.oauth == nil {
		return nil
	}
	return a.oauth.metadata
}

// NewToken returns a random bearer token and the value of its token_sha256.
func NewToken() (token, sha256Hex string) {
	var secret [32]byte
	rand.Read(secret[:])
	token = "mcpgw_" + hex.EncodeToString(secret[:]) // the prefix lets secret scanners recognise it
	sum := sha256.Sum256([]byte(token))
	return token, hex.EncodeToString(sum[:])
}

// challenge holds the parameters that every WWW-Authenticate header has, each already as name="value".
type challenge []string

func (c challenge) header(errorCode string) string {
	params := append([]string{`realm="mcp-gateway"`}, c...)
	if errorCode != "" {
		params = append(params, `error="`+errorCode+`"`)
	}
	return "Bearer " + strings.Join(params, ", ")
}

func (c challenge) invalidToken(reason string) *Denied {
	return &Denied{Status: http.StatusUnauthorized, Challenge: c.header("invalid_token"), Reason: reason}
}

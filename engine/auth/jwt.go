package auth

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// clockSkew is how far ahead of ours the issuer's clock may be. Expiry gets no such allowance.
	clockSkew = 30 * time.Second
	// verdictLife bounds how long a token outlasts the key that signed it.
	verdictLife = time.Minute
	maxVerdicts = 16384
)

// signingAlgorithms are all asymmetric: with HMAC, a published key would also sign.
var signingAlgorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

func (rs *resourceServer) authenticate(ctx context.Context, keys *Keys, token string, sum digest) (*schema.Caller, error) {
	now := keys.now()
	v, ok := rs.verdicts.get(sum, now)
	if !ok {
		c, expiry, denied := rs.verify(ctx, keys, token)
		if denied != nil {
			return nil, denied // not remembered, so only the issuer can fill the cache
		}
		v.caller, v.denied = rs.identify(c)
		v.until = now.Add(min(verdictLife, expiry.Sub(now)))
		rs.verdicts.put(sum, v)
	}
	if v.denied != nil {
		return nil, v.denied
	}
	return v.caller, nil
}

// verify checks that the issuer made token for this gateway, and for now.
func (rs *resourceServer) verify(ctx context.Context, keys *Keys, token string) (claims, time.Time, *Denied) {
	signature := &signatureCheck{ring: keys.ring(rs.source)}
	verifier := oidc.NewVerifier(rs.source.issuer, signature, &oidc.Config{
		ClientID: rs.audience, SupportedSigningAlgs: signingAlgorithms, Now: keys.now,
	})
	verified, err := verifier.Verify(ctx, token)
	var c claims
	if err == nil {
		err = verified.Claims(&c)
	}
	if err != nil {
		return nil, time.Time{}, rs.explain(err, signature)
	}
	// go-oidc has checked nbf too, but allows five minutes.
	if notBefore, ok := c["nbf"].(float64); ok && float64(keys.now().Add(clockSkew).Unix()) < notBefore {
		return nil, time.Time{}, rs.challenge.invalidToken("the token is not valid yet")
	}
	return c, verified.Expiry, nil
}

func (rs *resourceServer) explain(err error, signature *signatureCheck) *Denied {
	if signature.unavailable != nil {
		return &Denied{Status: http.StatusServiceUnavailable, Reason: "the issuer's signing keys cannot be fetched; try again shortly", Cause: signature.unavailable}
	}
	if !signature.valid {
		return rs.challenge.invalidToken("the token is neither a known one nor a JWT signed by " + rs.source.issuer)
	}
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return rs.challenge.invalidToken("the token has expired, or has no exp claim")
	}
	denied := rs.challenge.invalidToken("the token must have the issuer " + rs.source.issuer + " and the audience " + rs.audience + ", and be valid now")
	denied.Cause = err
	return denied
}

// signatureCheck is the oidc.KeySet of one verification. It notes the outcome, which go-oidc flattens to text.
type signatureCheck struct {
	ring        *keyRing
	valid       bool
	unavailable error
}

// VerifySignature implements oidc.KeySet.
func (s *signatureCheck) VerifySignature(ctx context.Context, jwt string) ([]byte, error) {
	payload, err := s.ring.verify(ctx, jwt)
	s.valid = err == nil
	if !errors.Is(err, errBadSignature) {
		s.unavailable = err
	}
	return payload, err
}

// verdict is what became of a token that the issuer signed.
type verdict struct {
	caller *schema.Caller
	denied *Denied
	until  time.Time
}

// verdictCache spares all but the first request of a token the public-key operation.
type verdictCache struct {
	mu      sync.RWMutex
	entries map[digest]verdict
}

func (c *verdictCache) get(sum digest, now time.Time) (verdict, bool) {
	c.mu.RLock()
	v, ok := c.entries[sum]
	c.mu.RUnlock()
	return v, ok && now.Before(v.until)
}

func (c *verdictCache) put(sum digest, v verdict) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[digest]verdict{}
	}
	if len(c.entries) >= maxVerdicts {
		c.evict()
	}
	c.entries[sum] = v
}

// evict drops the entry that ends first among a few, which map order picks at random.
func (c *verdictCache) evict() {
	sample := make([]digest, 0, 8)
	for sum := range c.entries {
		if sample = append(sample, sum); len(sample) == cap(sample) {
			break
		}
	}
	delete(c.entries, slices.MinFunc(sample, func(a, b digest) int { return c.entries[a].until.Compare(c.entries[b].until) }))
}

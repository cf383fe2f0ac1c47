package login

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
)

const (
	recordKind    = "login"
	recordVersion = 1
	storeTimeout  = 5 * time.Second
	// lockTimeout outlasts a holder whose requests to the authorization server time out.
	lockTimeout = exchangeTimeout + 3*storeTimeout
)

// record is what is stored of one upstream's login. Once shared it is copied, never modified.
type record struct {
	Version int `json:"version"`
	// Binding is that of the Target that the tokens are for. No other may use them.
	Binding  string `json:"binding"`
	Resource string `json:"resource"`

	// The endpoints are kept, so that a refresh token goes only to its issuer, whatever the upstream says later.
	Issuer             string `json:"issuer"`
	TokenEndpoint      string `json:"token_endpoint"`
	RevocationEndpoint string `json:"revocation_endpoint,omitempty"`

	ClientID string `json:"client_id"`
	// ClientSecret is set only by dynamic registration. A configured secret is not stored.
	ClientSecret string `json:"client_secret,omitempty"`
	// SecretInBody selects client_secret_post over client_secret_basic.
	SecretInBody bool `json:"secret_in_body,omitempty"`

	// Scopes are what the next authorization asks for: those of the last, and any that the upstream has demanded since.
	Scopes   []string  `json:"scopes,omitempty"`
	SignedIn time.Time `json:"signed_in"`

	AccessToken  string    `json:"access_token,omitempty"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	RenewAt      time.Time `json:"renew_at,omitzero"`
	Expiry       time.Time `json:"expiry,omitzero"`
}

// binding identifies the settings that decide what a token is good for. It is a hash, as a URL may hold a key.
func (t Target) binding() string {
	s := t.settings()
	sum := sha256.Sum256([]byte(strings.Join([]string{t.URL, fmt.Sprint(t.unattended()), s.ClientID, strings.Join(union(s.Scopes), " ")}, "\n")))
	return hex.EncodeToString(sum[:])
}

// union returns the distinct scopes, sorted.
func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// vault is the place of one namespace's record.
type vault struct {
	records   store.Records
	namespace string
}

// load returns nil if there is no record.
func (v vault) load(ctx context.Context) (*record, error) {
	data, err := v.records.Get(ctx, recordKind, v.namespace)
	if err != nil {
		return nil, fmt.Errorf("reading the login of %s: %w", v.namespace, err)
	}
	if data == nil {
		return nil, nil
	}
	var r record
	if json.Unmarshal(data, &r) != nil || r.Version != recordVersion {
		return nil, fmt.Errorf("the login of %s was stored by a newer release, or is damaged; upgrade, or run `mcp-gateway logout %[1]s`", v.namespace)
	}
	return &r, nil
}

// save ignores cancellation: the tokens that r replaces are already spent.
func (v vault) save(ctx context.Context, r *record) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	data, err := json.Marshal(r)
	if err == nil {
		err = v.records.Put(ctx, recordKind, v.namespace, data, 0)
	}
	if err != nil {
		return fmt.Errorf("saving the login of %s: %w", v.namespace, err)
	}
	return nil
}

func (v vault) delete(ctx context.Context) error {
	if err := v.records.Delete(ctx, recordKind, v.namespace); err != nil {
		return fmt.Errorf("removing the login of %s: %w", v.namespace, err)
	}
	return nil
}

func (v vault) lock(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	if unlock, err = v.records.Lock(ctx, recordKind+"-"+v.namespace); err != nil {
		return nil, fmt.Errorf("locking the login of %s: %w", v.namespace, err)
	}
	return unlock, nil
}

func (v vault) watch(changed func()) (stop func()) {
	return v.records.Watch(recordKind, func(key string) {
		if key == v.namespace || key == "" {
			changed()
		}
	})
}

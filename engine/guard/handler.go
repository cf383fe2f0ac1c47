package guard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/schema"
)

// The patterns that [Handler] answers, as [http.ServeMux] reads them.
const (
	CheckPattern       = "POST /v1/check"
	TenantCheckPattern = "POST /v1/t/{tenant}/check"
)

// DefaultTenant is the one whose checks go to /v1/check.
const DefaultTenant = "local"

// A check holds a call's arguments once with their types, again in meta, and in part as its subjects.
const copiesOfArguments = 3

// Decider is the gateway behind a [Handler].
type Decider interface {
	Config() *schema.Config
	// Authenticate returns the caller, or an [*auth.Denied].
	Authenticate(ctx context.Context, authorization string) (*schema.Caller, error)
	// Check decides. Whatever goes wrong is a denial, since a 5xx would set off the client's fail mode.
	Check(ctx context.Context, caller *schema.Caller, tenant string, check *Check) Reply
}

// Handler is the server end of POST /v1/check.
func Handler(decider Decider) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := decider.Authenticate(r.Context(), r.Header.Get("Authorization"))
		if err != nil {
			status := http.StatusUnauthorized
			if denied, ok := errors.AsType[*auth.Denied](err); ok {
				if status = denied.Status; denied.Challenge != "" {
					w.Header().Set("WWW-Authenticate", denied.Challenge)
				}
			}
			respond(w, status, problem{err.Error()})
			return
		}
		check, status, err := readCheck(w, r, decider.Config())
		if err != nil {
			respond(w, status, problem{err.Error()})
			return
		}
		if parent := r.Header.Get("Traceparent"); parent != "" && check.Meta[MetaTraceparent] == "" {
			if check.Meta == nil {
				check.Meta = map[string]string{}
			}
			check.Meta[MetaTraceparent] = parent
		}
		respond(w, http.StatusOK, decider.Check(r.Context(), caller, cmp.Or(r.PathValue("tenant"), DefaultTenant), check))
	})
}

func readCheck(w http.ResponseWriter, r *http.Request, cfg *schema.Config) (_ *Check, status int, _ error) {
	if cfg.Guard.URL != "" {
		return nil, http.StatusConflict, errors.New("this gateway leaves its decisions to a central server; send checks to that one")
	}
	// A web page cannot send this type to another origin unasked.
	if mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(mediaType), "application/json") {
		return nil, http.StatusUnsupportedMediaType, errors.New("the Content-Type must be application/json")
	}
	limit := copiesOfArguments * int64(cfg.Gateway.MaxRequestBytes)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the check is larger than %d bytes (%d times gateway.max_request_bytes)", limit, copiesOfArguments)
	} else if err != nil {
		return nil, http.StatusBadRequest, errors.New("the body did not arrive whole")
	}
	check, err := parseCheck(bytes.TrimPrefix(body, []byte("\uFEFF")))
	return check, http.StatusBadRequest, err
}

type problem struct {
	Error string `json:"error"`
}

func respond[Body problem | Reply](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, &body, jsontext.AllowInvalidUTF8(true)) // only a client that has gone can fail it
}

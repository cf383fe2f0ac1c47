package admin

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/pins"
)

type overview struct {
	Principal string          `json:"principal"`
	Now       time.Time       `json:"now"`
	Config    configSummary   `json:"config"`
	Gateways  json.RawMessage `json:"gateways"`
}

// configSummary has names only: a config's values may be secrets.
type configSummary struct {
	Hash       string   `json:"hash"`
	Rejected   string   `json:"rejected,omitempty"`
	Audit      bool     `json:"audit"`
	Upstreams  []string `json:"upstreams"`
	Principals []string `json:"principals"`
}

func (a *api) overview(r *request) (overview, error) {
	cfg := a.Backend.Config()
	summary := configSummary{
		Hash: cfg.Origin.Hash, Rejected: a.Backend.Rejected(), Audit: cfg.Audit.Enabled,
		Upstreams: []string{}, Principals: append([]string{}, slices.Sorted(maps.Keys(cfg.Principals))...),
	}
	for _, namespace := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		if cfg.Upstreams[namespace].Enabled {
			summary.Upstreams = append(summary.Upstreams, namespace)
		}
	}
	gateways, err := a.Backend.Gateways(r.Context())
	return overview{r.principal, time.Now().UTC(), summary, gateways}, err
}

type withheld struct {
	Results json.RawMessage `json:"results"`
}

func (a *api) withheld(r *request) (withheld, error) {
	results, err := a.Backend.Withheld(r.Context())
	return withheld{results}, err
}

type pinChange struct {
	pins.Change
	Diff string `json:"diff"`
	// The diff has all that differs, so these hide the whole definitions.
	Old *struct{} `json:"old,omitempty"`
	New *struct{} `json:"new,omitempty"`
}

type pinChanges struct {
	Changes []pinChange `json:"changes"`
	Total   int         `json:"total"`
}

func (a *api) pinChanges(r *request) (pinChanges, error) {
	changes, err := a.pins.Changes(r.Context(), a.Backend.Config().Pins, "")
	reply := pinChanges{Changes: []pinChange{}, Total: len(changes)}
	for _, change := range changes[:min(len(changes), maxListed)] {
		reply.Changes = append(reply.Changes, pinChange{Change: change, Diff: change.Diff()})
	}
	return reply, err
}

func (a *api) approvePin(r *request) (done, error) {
	body, err := decode[struct {
		Name        string `json:"name"`
		Fingerprint string `json:"fingerprint"`
	}](r, maxBody)
	if err != nil {
		return done{}, err
	}
	if body.Name == "" || body.Fingerprint == "" {
		return done{}, badRequestf("give the name and the fingerprint of the change that was reviewed")
	}
	changes, err := a.pins.Changes(r.Context(), a.Backend.Config().Pins, body.Name)
	if err != nil {
		return done{}, err
	}
	i := slices.IndexFunc(changes, func(c pins.Change) bool { return c.Tool == body.Name && c.Fingerprint == body.Fingerprint })
	switch {
	case i < 0:
		return done{}, refusef(http.StatusNotFound, "no change of %.200q with that fingerprint awaits approval", body.Name)
	case changes[i].Configured:
		return done{}, refusef(http.StatusConflict, "%.200q is pinned by a drop-in; put the fingerprint under pins.tools", body.Name)
	}
	return done{}, a.Backend.ApprovePin(r.Context(), changes[i], r.principal)
}

// Question is a call to be explained.
type Question struct {
	// Kind is tool (the default), prompt or resource.
	Kind      string          `json:"kind"`
	Name      string          `json:"name"`
	Args      json.RawMessage `json:"args"`
	Principal string          `json:"principal"`
	// Prior lists calls that count as just made, and Flagged makes flagged() true.
	Prior   []string `json:"prior"`
	Flagged bool     `json:"flagged"`
}

func (a *api) explain(r *request) (json.RawMessage, error) {
	question, err := decode[Question](r, int64(a.Backend.Config().Gateway.MaxRequestBytes))
	if err != nil {
		return nil, err
	}
	report, err := a.Backend.Explain(question)
	if err != nil {
		return nil, refusal{http.StatusBadRequest, err}
	}
	return report, nil
}

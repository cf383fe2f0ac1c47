package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/scan"
	"vanzik.dev/mcp-gateway/engine/telemetry"
	"vanzik.dev/mcp-gateway/engine/upstream"
)

const (
	statusKind    = "gateway"
	statusVersion = 1
	// statusDelay lets a burst of changes, and the start, pass before the status is written.
	statusDelay = 200 * time.Millisecond
	// A status is written again every statusRefresh, and lapses if its gateway was killed.
	statusRefresh     = time.Minute
	maxStatusFindings = 500
)

// Status is what a running gateway says of itself, for doctor and the dashboard. It is redacted, but holds servers' text.
type Status struct {
	Version    int              `json:"version"`
	ID         string           `json:"id"`
	Hostname   string           `json:"hostname"`
	PID        int              `json:"pid"`
	Mode       Mode             `json:"mode"`
	Release    string           `json:"release"`
	Started    time.Time        `json:"started"`
	ConfigHash string           `json:"config_hash"`
	LastReload *Reload          `json:"last_reload,omitempty"`
	Upstreams  []UpstreamStatus `json:"upstreams"`
	// Findings are the items that are withheld or that scanning noted.
	Findings []ItemStatus `json:"findings"`
}

// Reload is how an edit of the config ended.
type Reload struct {
	Time    time.Time `json:"time"`
	Applied bool      `json:"applied"`
	Error   string    `json:"error,omitempty"`
}

// UpstreamStatus is where one process or session of an upstream stands.
type UpstreamStatus struct {
	Namespace string         `json:"namespace"`
	Principal string         `json:"principal,omitempty"`
	Phase     upstream.Phase `json:"status"`
	Revision  string         `json:"revision,omitempty"`
	Tools     int            `json:"tools"`
	Error     string         `json:"error,omitempty"`
	// Output is the last that it printed before it went down.
	Output  []string  `json:"output,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// ItemStatus is what scanning and the pins made of one definition.
type ItemStatus struct {
	// Name is ns:name.
	Name        string `json:"name"`
	Kind        string `json:"kind"`
	Score       int    `json:"score"`
	Quarantined bool   `json:"quarantined"`
	// Reason says why it is not offered, which need not be a quarantine.
	Reason   string         `json:"reason,omitempty"`
	Findings []scan.Finding `json:"findings"`
	// Suspect is true if the findings amount to evidence, and Changed if the definition differs from its pin.
	Suspect bool `json:"suspect"`
	Changed bool `json:"changed"`
}

func itemStatus(table *Table, item *catalog.Item) ItemStatus {
	return ItemStatus{
		Name: table.Redactor.Text(item.ID), Kind: item.Kind.String(), Score: item.Report.Score,
		Quarantined: item.Quarantined(), Reason: item.Reason(), Findings: redactFindings(table, item.Report.Findings),
		Suspect: item.Report.Level != scan.Clean, Changed: item.Pin.Status == pins.Changed,
	}
}

func (s *server) status(table *Table, state *serverState) UpstreamStatus {
	status := UpstreamStatus{Namespace: s.namespace, Principal: s.principal(), Phase: state.Phase, RetryAt: state.RetryAt}
	if state.Listing != nil {
		status.Revision, status.Tools = string(state.Listing.Revision), len(state.Listing.Tools)
	}
	if state.Err != nil {
		status.Error = table.Redactor.Text(state.Err.Error())
	}
	for _, line := range state.Output {
		status.Output = append(status.Output, table.Redactor.Text(line))
	}
	return status
}

type statusKeeper struct {
	wake       chan struct{}
	lastReload atomic.Pointer[Reload]
}

func (k *statusKeeper) reloaded(r Reload) {
	k.lastReload.Store(&r)
	signal(k.wake)
}

// Status returns the gateway's own.
func (g *Gateway) Status() Status {
	table := g.Table()
	hostname, _ := os.Hostname() // it only tells replicas apart
	status := Status{
		Version: statusVersion, ID: g.id, Hostname: hostname, PID: os.Getpid(), Mode: g.options.Mode, Release: g.options.Version,
		Started: g.started, ConfigHash: table.Config.Origin.Hash, LastReload: g.status.lastReload.Load(),
		Upstreams: []UpstreamStatus{}, Findings: []ItemStatus{},
	}
	seen := map[[32]byte]bool{}
	for _, s := range g.servers() {
		state := s.state.Load()
		status.Upstreams = append(status.Upstreams, s.status(table, state))
		if state.shelf == nil || seen[state.shelf.Digest] {
			continue
		}
		seen[state.shelf.Digest] = true
		for i := range state.shelf.Items {
			if item := &state.shelf.Items[i]; (item.Quarantined() || item.Report.Level != scan.Clean) && len(status.Findings) < maxStatusFindings {
				status.Findings = append(status.Findings, itemStatus(table, item))
			}
		}
	}
	slices.SortFunc(status.Upstreams, func(a, b UpstreamStatus) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Principal, b.Principal))
	})
	slices.SortFunc(status.Findings, func(a, b ItemStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

func (g *Gateway) upstreamStates() (states []telemetry.UpstreamState) {
	for _, s := range g.servers() {
		states = append(states, telemetry.UpstreamState{Namespace: s.namespace, State: string(s.state.Load().Phase)})
	}
	return states
}

// publishStatus keeps the gateway's status in the store for as long as it runs.
func (g *Gateway) publishStatus() {
	records := g.Store.Records
	for published := false; ; published = true {
		select {
		case <-g.ctx.Done():
			if published {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(g.ctx), time.Second)
				defer cancel()
				_ = records.Delete(ctx, statusKind, g.id) // or else it lapses
			}
			return
		case <-time.After(statusDelay):
		}
		data, err := json.Marshal(g.Status())
		if err == nil {
			err = records.Put(g.ctx, statusKind, g.id, data, 5*statusRefresh/2)
		}
		if err != nil {
			g.log.Debug("the status could not be published", "error", err)
		}
		select {
		case <-g.ctx.Done():
		case <-g.status.wake:
		case <-time.After(statusRefresh):
		}
	}
}

// Gateways returns the status of every gateway that runs on this state, oldest first.
func (s *State) Gateways(ctx context.Context) ([]Status, error) {
	records, err := s.Store.Records.List(ctx, statusKind)
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname()
	running := []Status{}
	for _, data := range records {
		var status Status
		if json.Unmarshal(data, &status) == nil && status.Version == statusVersion && (status.Hostname != hostname || child.Exists(status.PID)) {
			running = append(running, status)
		}
	}
	slices.SortFunc(running, func(a, b Status) int { return a.Started.Compare(b.Started) })
	return running, nil
}

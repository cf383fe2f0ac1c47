package engine

import (
	"context"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/notify"
	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/scan"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	storeTimeout = 10 * time.Second
	// pinRetry is the pause before pins that could not be read are read again.
	pinRetry = time.Second
)

// vet scans a state's listing and holds it against the pins. With observe, what is new is pinned and reported.
func (s *server) vet(table *Table, state *serverState, observe bool) *catalog.Shelf {
	g, restored := s.g, state.Phase == upstream.Idle && state.shelf == nil
	u := s.settings(table)
	shelf := catalog.Inspect(g.ctx, catalog.Source{
		Namespace: s.namespace, Config: u, Listing: state.Listing, Scanner: table.scanner, ScanKey: s.scanKey(table),
		Restored: restored,
	}, state.shelf)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(g.ctx), storeTimeout)
	defer cancel()
	judge, tools := g.Pins.Check, shelf.Tools()
	if observe {
		judge, tools = g.Pins.Observe, table.withoutSecrets(tools)
		g.watchPins() // closing the store ends it
	}
	verdicts, err := judge(ctx, schema.Pins{Mode: u.Pins, Tools: table.Config.Pins.Tools}, s.namespace, tools)
	if err != nil {
		if observe {
			s.log.Error("the pins could not be checked", "error", err)
		}
		s.retryPins()
		if shelf == state.shelf {
			return shelf // the same definitions keep the verdicts that they had
		}
		verdicts = make([]pins.Verdict, len(tools))
		for i := range verdicts {
			verdicts[i] = pins.Verdict{Status: pins.Unpinned, Quarantined: u.Pins == schema.PinsEnforce}
		}
	}
	shelf = shelf.WithPins(verdicts)
	if observe {
		s.noteFirstSights(tools, verdicts)
		s.reportPins(table, tools, verdicts)
		s.reportFindings(table, shelf)
	}
	return shelf
}

func (s *server) retryPins() {
	if s.retryingPins.Swap(true) {
		return
	}
	s.g.workers.start(func() {
		select {
		case <-s.g.ctx.Done():
		case <-time.After(pinRetry):
			s.retryingPins.Store(false)
			s.revet(true)
		}
	})
}

// scanKey changes with whatever may change the verdict on a definition.
func (s *server) scanKey(table *Table) string {
	return s.g.options.Version + " " + table.scanKey + " " + string(s.settings(table).Scan.Definitions)
}

// revet judges the listing again, after the settings or the pins have changed.
func (s *server) revet(observe bool) {
	s.vetting.Lock()
	defer s.vetting.Unlock()
	state := s.state.Load()
	if state.Listing == nil || s.isRetired() {
		return
	}
	shelf := s.vet(s.g.Table(), state, observe && state.Phase == upstream.Ready)
	if shelf == state.shelf {
		return
	}
	s.mu.Lock()
	next := *s.state.Load() // it may have been woken or put to sleep meanwhile
	next.shelf = shelf
	s.state.Store(&next)
	s.mu.Unlock()
	s.g.changed(s.owner)
}

func (s *server) isRetired() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.retired
}

// pinsChanged follows what any process has pinned or approved. An empty namespace means any.
func (g *Gateway) pinsChanged(namespace string) {
	g.workers.start(func() {
		for _, s := range g.servers() {
			if namespace == "" || namespace == s.namespace {
				s.revet(false)
			}
		}
	})
}

// maxNamedPins is how many first sights of one listing get an entry each. A whole new upstream gets one for all.
const maxNamedPins = 20

func (s *server) reportPins(table *Table, tools []pins.Tool, verdicts []pins.Verdict) {
	var pinned []int
	for i, verdict := range verdicts {
		if !verdict.New {
			continue
		}
		if verdict.Status == pins.Pinned {
			pinned = append(pinned, i)
			continue
		}
		id := s.namespace + ":" + tools[i].Name
		s.g.Event(table, "pin", s.principal(), map[string]string{
			"status": "changed", "tool": id, "fingerprint": tools[i].Fingerprint, "quarantined": strconv.FormatBool(verdict.Quarantined),
		})
		if !verdict.Quarantined {
			s.log.Warn("a tool has changed since it was pinned", "tool", id)
		}
	}
	if len(pinned) > maxNamedPins && len(pinned) == len(tools) {
		s.g.Event(table, "pin", s.principal(), map[string]string{"status": "pinned", "tool": s.namespace + ":*", "tools": strconv.Itoa(len(pinned))})
		return
	}
	for _, i := range pinned {
		s.g.Event(table, "pin", s.principal(), map[string]string{
			"status": "pinned", "tool": s.namespace + ":" + tools[i].Name, "fingerprint": tools[i].Fingerprint,
		})
	}
}

// reportFindings tells of each suspect or withheld item once, and again if the reason changes. It needs the vetting lock.
func (s *server) reportFindings(table *Table, shelf *catalog.Shelf) {
	g, reported := s.g, map[string]bool{}
	for i := range shelf.Items {
		item := &shelf.Items[i]
		if !item.Withheld() && item.Report.Level == scan.Clean {
			continue
		}
		rules := strings.Join(item.Report.Rules(), ", ")
		key := item.Kind.String() + item.ID + item.Fingerprint + item.Reason() + rules
		if reported[key] = true; s.reported[key] {
			continue
		}
		if item.Report.Level != scan.Clean {
			g.telemetry.Finding("definition", item.Report.Level.String())
		}
		if item.Unavailable != "" && !item.Quarantined() {
			s.log.Info("not offered", item.Kind.String(), item.ID, "reason", item.Unavailable)
			continue
		}
		if !item.Withheld() {
			s.log.Info("scanning noted a definition", item.Kind.String(), item.ID, "score", item.Report.Score, "rules", rules)
			continue
		}
		command := g.reviewCommand(item)
		s.log.Warn("quarantined", item.Kind.String(), item.ID, "reason", item.Reason(), "see", command)
		g.Event(table, "quarantine", s.principal(), map[string]string{
			"tool": item.ID, "kind": item.Kind.String(), "reason": item.Reason(), "score": strconv.Itoa(item.Report.Score),
		})
		g.notifier.Post(table.Config.Notifications, notify.Event{
			Type: notify.Quarantine, Tool: table.Redactor.Text(item.ID), Principal: s.principal(), Reason: item.Reason(), Command: command,
		})
	}
	s.reported = reported
}

// reviewCommand returns what a person types to see why an item is withheld.
func (g *Gateway) reviewCommand(item *catalog.Item) string {
	if item.Poisoned || item.Pin.Status != pins.Changed {
		return g.options.Command("scan")
	}
	return g.options.Command("pins", "approve", item.ID)
}

// withoutSecrets redacts, in place, the definitions that pins keep for diffs. Their fingerprints stay those of the originals.
func (t *Table) withoutSecrets(tools []pins.Tool) []pins.Tool {
	for i := range tools {
		tools[i].Definition = t.Redactor.Configured(tools[i].Definition)
	}
	return tools
}

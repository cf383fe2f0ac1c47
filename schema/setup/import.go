package setup

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// importer is one run of [Import].
type importer struct {
	*Plan
	host    host
	forward map[string]string // see translator
	// known holds the config's upstreams and those planned so far, since two of a host's files may list one server.
	known map[string]*schema.Upstream
}

// Import plans a drop-in for each server of a host, given by name or by the path of its file. With
// install, it also plans to put the gateway in that file in place of those servers, after a backup.
func Import(options Options, from string, install bool) (*Plan, error) {
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	h, files, err := p.find(from)
	if err != nil {
		return nil, err
	}
	p.Host = h.title
	im := &importer{Plan: p, host: h, forward: map[string]string{}, known: maps.Clone(p.existing.Upstreams)}
	edits := make([][]edit, len(files))
	for i, file := range files {
		for _, t := range file.tables {
			edits[i] = append(edits[i], edit{keys: t.keys, remove: im.importTable(file, t)})
		}
	}
	if err := p.finish(true); err != nil {
		return nil, err
	}
	if len(p.Servers) == 0 {
		p.notef("%s has no servers to import", schema.ShellWord(files[0].path))
	}
	for i, file := range files {
		if i == 0 || !h.oneEntry {
			im.addEntry(file, &edits[i][0])
		}
		if install {
			if err := im.install(file, edits[i]); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// importTable returns the names of the servers that the config then has.
func (im *importer) importTable(file hostFile, t table) (imported []string) {
	workspace, source := im.host.workspace(file.path), strconv.Quote(file.path)
	if len(t.keys) == 3 { // projects, its directory, mcpServers
		workspace, source = t.keys[1], source+", project "+strconv.Quote(t.keys[1])
	}
	for _, name := range slices.Sorted(maps.Keys(t.servers)) {
		if config, isGateway := im.gatewayConfig(t.servers[name]); isGateway {
			if config != im.Dir {
				im.Servers = append(im.Servers, Outcome{Name: name, Status: Skipped, Notes: []string{"it is a gateway with another config"}})
			}
			continue
		}
		values := &translator{syntax: im.host.syntax, workspace: workspace, forward: map[string]string{}}
		s, err := im.host.convert(t.servers[name], values)
		if err != nil {
			im.Servers = append(im.Servers, Outcome{Name: name, Status: Skipped, Notes: []string{err.Error()}})
			continue
		}
		s.origin = fmt.Sprintf("# Imported from %s: %q.", source, name)
		s.disabled = s.disabled || switchedOff(t.parent, name)
		if len(t.keys) == 3 {
			s.notef("it belonged to the project %s; now every project sees it", schema.ShellWord(workspace))
		}
		outcome := im.importServer(name, s)
		im.Servers = append(im.Servers, outcome)
		if outcome.Status != Skipped {
			imported = append(imported, name)
			maps.Copy(im.forward, values.forward)
		}
	}
	return imported
}

// switchedOff reads the lists that Claude Code and Gemini CLI keep beside their servers.
func switchedOff(settings object, name string) bool {
	has := func(list any) bool {
		names, _ := list.([]any)
		return slices.ContainsFunc(names, func(item any) bool { return item == name })
	}
	mcp, _ := settings["mcp"].(object)
	allowed, _ := mcp["allowed"].([]any)
	return has(settings["disabledMcpServers"]) || has(mcp["excluded"]) || len(allowed) > 0 && !has(allowed)
}

func (im *importer) importServer(name string, s *server) Outcome {
	s.namespace = namespaceFor(name)
	candidate, _ := im.loadServer(s, s.upstream(reach{}))
	earlier := im.origins[s.origin]
	for _, namespace := range slices.Sorted(maps.Keys(im.known)) {
		u := im.known[namespace]
		isEarlier := earlier != "" && u.Pos.File == earlier
		isNamesake := earlier == "" && (namespace == s.namespace || strings.HasPrefix(namespace, s.namespace+"-"))
		same := (isEarlier || isNamesake) && sameServer(candidate, u)
		if !isEarlier && !same {
			continue
		}
		outcome := Outcome{Name: name, Status: Present, Namespace: namespace, Target: u.Target, Preset: u.Preset.Value}
		if !same {
			outcome.Notes = []string{fmt.Sprintf("%s differs from the host's entry and was kept; to import the entry instead, delete that file "+
				"and import again (after --install, first put the entry back from the backup)", schema.ShellWord(earlier))}
		} else if !isEarlier && (s.include != nil || len(s.exclude) > 0) {
			outcome.Notes = []string{"this host's tool filter was not carried over, since hosts share the rules; add it to " + schema.ShellWord(u.Pos.File)}
		}
		return outcome
	}
	if im.taken[strings.ToLower(s.namespace)] && im.host.name != "" {
		s.namespace += "-" + im.host.name
	}
	s.namespace = freeName(s.namespace, "-", "", func(name string) bool { return im.taken[strings.ToLower(name)] })
	outcome := im.place(name, s)
	if outcome.Status == Added && candidate != nil {
		candidate.Target, candidate.Preset.Value, candidate.Pos.File = outcome.Target, outcome.Preset, im.dropIns[len(im.dropIns)-1].Path
		im.known[s.namespace] = candidate
	}
	return outcome
}

// namespaceFor keeps a name that is a namespace already. Of io.github.acme/notes, it keeps notes.
func namespaceFor(name string) string {
	const longest = 32
	if !schema.MadeOf(name, "-_") || strings.Contains(name, "__") || !schema.IsAlphanumeric(rune(name[0])) {
		name = joinWords(filepath.Base(strings.ToLower(name)), "-")
	}
	return cmp.Or(name[:min(len(name), longest)], "server")
}

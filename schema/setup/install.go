package setup

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// entryName is short because hosts put it before each tool's name, and limit the whole.
const entryName = "gw"

// gatewayConfig reports whether a host's entry starts a gateway, and with which config: "" if flags make it.
func (p *Plan) gatewayConfig(entry any) (config string, isGateway bool) {
	f := &fields{}
	settings, _ := entry.(object)
	f.left = maps.Clone(settings)
	f.flatten("command", "")
	command, args := f.text("command", "path"), f.list("args")
	program := strings.TrimSuffix(strings.ToLower(path.Base(strings.ReplaceAll(command, `\`, "/"))), ".exe")
	if command == "" || program != "mcp-gateway" && command != p.options.Executable {
		return "", false
	}
	env, _ := f.left["env"].(object)
	if config, _ = env["MCP_GATEWAY_CONFIG"].(string); config == "" {
		config, _ = schema.DefaultDir()
	}
	for i, arg := range args {
		switch flag, given, joined := strings.Cut(arg, "="); {
		case strings.HasPrefix(flag, "--upstream"), flag == "--policy":
			return "", true
		case flag != "-c" && flag != "--config":
		case joined:
			config = given
		case i+1 < len(args):
			config = args[i+1]
		}
	}
	return schema.Absolute(config), true
}

// entry returns what starts the gateway in this host. It keeps the settings of an earlier
// entry, and passes on the variables that the host supplied to the imported servers.
func (h host) entry(p *Plan, earlier object, forward map[string]string) object {
	entry := object{"args": []any{"stdio", "-c", p.Dir}}
	if h.typedEntry {
		entry["type"] = "stdio"
	}
	maps.Copy(entry, earlier)
	if nested, ok := entry["command"].(object); ok { // Zed's older form
		maps.Copy(entry, nested)
		delete(entry, "path")
	}
	entry["command"] = p.options.Executable
	for _, name := range slices.Sorted(maps.Keys(forward)) {
		if expression := forward[name]; expression != "" {
			env := object{name: expression}
			given, _ := entry["env"].(object)
			maps.Copy(env, given)
			entry["env"] = env
		} else if names, _ := entry["env_vars"].([]any); !slices.Contains(names, any(name)) { // as Codex lists them
			entry["env_vars"] = append(slices.Clone(names), name)
		}
	}
	return entry
}

// snippet is an entry as it would stand alone in a file.
func snippet(f format, keys []string, name string, entry object) string {
	text, _ := f.insert(nil, keys, name, entry) // an empty file takes any entry
	return string(text)
}

// addEntry makes e, the edit of a file's first table, leave a current entry for the gateway there.
func (im *importer) addEntry(file hostFile, e *edit) {
	t := file.tables[0]
	name := freeName(entryName, "", "", func(name string) bool {
		_, used := t.servers[name]
		return used && !slices.Contains(e.remove, name)
	})
	var earlier object
	for _, candidate := range slices.Sorted(maps.Keys(t.servers)) {
		if config, _ := im.gatewayConfig(t.servers[candidate]); config == im.Dir {
			name = candidate
			earlier, _ = t.servers[name].(object)
		}
	}
	if im.Entry == "" {
		im.Entry = snippet(file.format, t.keys, name, im.host.entry(im.Plan, nil, im.forward))
	}
	if switchedOff(t.parent, name) {
		im.notef("%s switches off a server named %q; add it to mcp.allowed", schema.ShellWord(file.path), name)
	}
	entry := im.host.entry(im.Plan, earlier, im.forward)
	if sameValue(entry, earlier) {
		return
	}
	if e.name, e.entry = name, entry; earlier != nil {
		e.remove = append(e.remove, name)
	}
}

// install plans the edits of a host's file, after a backup.
func (im *importer) install(file hostFile, edits []edit) error {
	edits = slices.DeleteFunc(edits, func(e edit) bool { return e.remove == nil && e.entry == nil })
	if len(edits) == 0 {
		return nil
	}
	after, err := file.apply(edits)
	if err != nil {
		return fmt.Errorf("nothing was written: %s: %w; run this without --install, and put the entry in by hand", file.path, err)
	}
	if file.raw != nil {
		// It holds the secrets as they were written, so it must not lie beside a project's file, where it could be committed.
		mirrored := filepath.Join(im.private("backups", ".backups"), strings.ReplaceAll(schema.Absolute(file.path), ":", ""))
		backup := freeName(mirrored+".pre-gateway", "-", ".bak", exists)
		im.Changes = append(im.Changes, Change{Path: backup, Creates: true, after: file.raw,
			Summary: "backup; it still holds any secrets, so delete it once all works"})
	}
	summary := "the imported servers are removed"
	if edits[0].entry != nil {
		summary = fmt.Sprintf("%q starts the gateway; %s", edits[0].name, summary)
	}
	im.Changes = append(im.Changes, Change{Path: file.path, Summary: summary, Creates: file.raw == nil, before: file.raw, after: after})
	return nil
}

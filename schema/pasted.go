package schema

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// topLevel drops the keys that only hold anchors, and turns an mcpServers
// block that was pasted from a host's config into upstreams.
func (d *decoder) topLevel(members []member) []member {
	var kept []member
	for _, m := range members {
		switch key := m.key.Value; {
		case strings.HasPrefix(key, "x-"), key == "$schema":
		case key == "mcpServers":
			kept = append(kept, member{textAt(m.key, "upstreams"), d.pastedServers(m.value)})
		default:
			kept = append(kept, m)
		}
	}
	return kept
}

func (d *decoder) pastedServers(n *yaml.Node) *yaml.Node {
	var servers []member
	switch n.Kind {
	case yaml.MappingNode:
		servers = d.members(n)
	case yaml.SequenceNode: // as Continue writes it
		for _, item := range n.Content {
			item = resolveAlias(item)
			if name := d.child(item, "name"); name != nil {
				servers = append(servers, member{name, item})
			} else {
				d.errorf(item, `this entry of mcpServers needs "name"`)
			}
		}
	default:
		return n
	}
	upstreams := mapAt(n)
	for _, server := range servers {
		upstreams.Content = append(upstreams.Content, server.key, d.pastedServer(server.value))
	}
	return upstreams
}

// pastedServer respells the keys that hosts have their own words for. The gateway's own keys pass through.
func (d *decoder) pastedServer(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.MappingNode {
		return n
	}
	upstream := mapAt(n)
	for _, m := range d.members(n) {
		key, value := m.key.Value, m.value
		isEmpty := value.Kind == yaml.SequenceNode && len(value.Content) == 0
		switch key {
		case "name", "description":
			continue
		case "serverUrl", "httpUrl":
			key = "url"
		case "type", "transportType", "transport":
			key = "transport"
			if strings.HasPrefix(strings.ToLower(value.Value), "streamable") {
				value = textAt(value, string(TransportHTTP))
			}
		case "disabled":
			if disabled, ok := parseBool(value.Value); ok {
				key, value = "enabled", textAt(value, strconv.FormatBool(!disabled))
			}
		case "autoApprove", "alwaysAllow", "trust":
			if !isEmpty && value.Value != "false" {
				d.diags.Warnf(d.pos(m.key), "%s is ignored; only an allow rule lets a call through", key)
			}
			continue
		case "includeTools", "excludeTools", "disabledTools":
			if !isEmpty {
				d.errorf(m.key, "%s has no effect here; write allow and deny rules for these tools, then remove it", key)
			}
			continue
		}
		upstream.Content = append(upstream.Content, textAt(m.key, key), value)
	}
	return upstream
}

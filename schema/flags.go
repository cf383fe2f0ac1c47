package schema

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Flags is the command line's form of a config. An empty field was not given.
type Flags struct {
	Upstreams       []string // --upstream "ns:command line"
	UpstreamsHTTP   []string // --upstream-http "ns:url"
	UpstreamHeaders []string // --upstream-header 'ns:Name=value'

	Policy          string // --policy: one more drop-in, after those of Source.Path
	PolicyMode      string // --policy-mode
	UpstreamTimeout string // --upstream-timeout, for every upstream
	ReconnectCap    string // --reconnect-cap
	LogLevel        string // --log-level
	GuardURL        string // --guard-url
	APIKey          string // --api-key
	TenantID        string // --tenant-id
	FailMode        string // --fail-mode
	FailAuditLog    string // --fail-audit-log
	Listen          string // --listen
}

// flagDocuments writes each flag as the drop-in that it stands for, so that both go through
// the same checks, and puts them after the files' documents.
func (l *loader) flagDocuments(flags Flags, documents []document) []document {
	add := func(flag, value string, keys ...string) {
		if value != "" {
			documents = append(documents, document{file: flag, dir: ".", root: nest(textAt(&yaml.Node{}, value), keys...)})
		}
	}
	// split cuts "ns:rest". It never echoes the value, which may hold a credential.
	split := func(flag, value, form string) (namespace, rest string, ok bool) {
		namespace, rest, _ = strings.Cut(value, ":")
		rest = strings.TrimSpace(rest)
		if ok = rest != "" && !strings.HasPrefix(rest, "//") && !strings.Contains(namespace, " "); !ok {
			l.diags.Errorf(Pos{File: flag}, "the value must start with a namespace and a colon: %s %s", flag, form)
		}
		return namespace, rest, ok
	}
	for _, value := range flags.Upstreams {
		namespace, line, ok := split("--upstream", value, `"fs:npx -y some-server"`)
		if ok && (strings.HasPrefix(line, "http://") || strings.HasPrefix(line, "https://")) {
			l.diags.Errorf(Pos{File: "--upstream"}, "upstream %s is a URL; use --upstream-http", shown(namespace))
		} else if ok {
			add("--upstream", line, "upstreams", namespace, "command")
		}
	}
	for _, value := range flags.UpstreamsHTTP {
		if namespace, url, ok := split("--upstream-http", value, `"docs:https://example.com/mcp"`); ok {
			add("--upstream-http", url, "upstreams", namespace, "url")
		}
	}
	for _, value := range flags.UpstreamHeaders {
		const flag, form = "--upstream-header", `'docs:Authorization=Bearer ${TOKEN}'`
		if namespace, header, ok := split(flag, value, form); ok {
			name, value, _ := strings.Cut(header, "=")
			if value == "" || strings.Contains(name, ":") {
				l.diags.Errorf(Pos{File: flag}, "a header is Name=value, in single quotes so that the shell leaves it alone: %s %s", flag, form)
				continue
			}
			add(flag, value, "upstreams", namespace, "headers", name)
		}
	}
	add("--policy-mode", flags.PolicyMode, "gateway", "policy_mode")
	add("--reconnect-cap", flags.ReconnectCap, "gateway", "reconnect_cap")
	add("--log-level", flags.LogLevel, "gateway", "log_level")
	add("--guard-url", flags.GuardURL, "guard", "url")
	add("--api-key", flags.APIKey, "guard", "api_key")
	add("--tenant-id", flags.TenantID, "guard", "tenant")
	add("--fail-mode", flags.FailMode, "guard", "fail_mode")
	add("--fail-audit-log", flags.FailAuditLog, "guard", "fail_audit_log")
	add("--listen", flags.Listen, "http", "listen")
	return documents
}

// applyUpstreamTimeout comes after merging, when the upstreams are known.
func (l *loader) applyUpstreamTimeout(c *Config, value string) {
	if value == "" {
		return
	}
	d := &decoder{loader: l, file: "--upstream-timeout"}
	var given Upstream
	if d.decodeRecord(nest(textAt(&yaml.Node{}, value), "timeout"), reflect.ValueOf(&given).Elem(), "") {
		for _, u := range c.Upstreams {
			u.Timeout = given.Timeout
		}
	}
}

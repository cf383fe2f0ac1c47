package schema

import (
	"maps"
	"net/textproto"
	"slices"
	"strings"
	"unicode"
)

// emptyTokenHash is what hashing an unset shell variable gives.
const emptyTokenHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

func (l *loader) finishUpstreams(c *Config) {
	for namespace, u := range c.Upstreams {
		path := join("upstreams", namespace)
		u.Pos = l.places[path]
		switch local, remote := l.given(path, "command"), l.given(path, "url"); {
		case local && remote:
			l.diags.Errorf(l.place(path, "url"), "upstream %q has a url here and a command at %s; keep one, or make two upstreams",
				namespace, l.place(path, "command"))
		case local:
			l.finishLocal(u, path)
		case remote:
			l.finishRemote(u, path)
		case !l.hasMistake(path):
			others := slices.DeleteFunc(slices.Collect(maps.Keys(c.Upstreams)), func(other string) bool { return other == namespace })
			l.diags.Errorf(u.Pos, "upstream %q needs a command or a url%s", namespace, suggestion(namespace, others))
		}

		if !l.given(path, "scan.definitions") {
			u.Scan.Definitions = c.Scan.Definitions
		}
		if !l.given(path, "scan.results") {
			u.Scan.Results = c.Scan.Results
		}
		if !l.given(path, "scan.redact_secrets") {
			u.Scan.RedactSecrets = c.Scan.RedactSecrets
		}
		if !l.given(path, "pins") {
			u.Pins = c.Pins.Mode
		}
		if u.Isolation == IsolationShared && namesPrincipal(u) {
			l.diags.Errorf(l.place(path, "isolation"), "upstream %q uses %s, which a shared server has no value for; remove one or the other",
				namespace, PrincipalPlaceholder)
		}
		if u.Preset.Value != "" {
			u.PresetMappings = l.presetMappings(u.Preset, namespace)
		}
	}
}

func (l *loader) finishLocal(u *Upstream, path string) {
	u.Pos = l.place(path, "command")
	l.finishCommand(u, path)
	l.refuseKeys(path, "a url", map[string]bool{
		"headers":   len(u.Headers) > 0,
		"oauth":     u.OAuth != nil,
		"transport": u.Transport == TransportHTTP || u.Transport == TransportSSE,
	})
	u.Transport = TransportStdio
}

func (l *loader) finishRemote(u *Upstream, path string) {
	written := l.settings[join(path, "url")]
	u.Pos, u.Target = written.pos, maskURL(written.node.Value)
	l.refuseKeys(path, "a command", map[string]bool{
		"args":        len(u.Args) > 0,
		"cwd":         u.Cwd != "",
		"env":         len(u.Env) > 0,
		"inherit_env": u.InheritEnv,
		"sandbox":     u.Sandbox != nil,
		"transport":   u.Transport == TransportStdio,
	})
	if u.Transport != TransportSSE {
		u.Transport = TransportHTTP
	}
	spellings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(u.Headers)) {
		canonical := textproto.CanonicalMIMEHeaderKey(name)
		if other, ok := spellings[canonical]; ok {
			l.diags.Errorf(l.place(path, "headers."+name), "the header %s is also given as %s, at %s; spell it one way",
				name, other, l.place(path, "headers."+other))
		}
		spellings[canonical] = name
	}
	if o := u.OAuth; o != nil && o.ClientID == "" && !l.hasMistake(join(path, "oauth")) && (o.ClientSecret != "" || o.Grant == "client_credentials") {
		l.diags.Errorf(l.place(path, "oauth"), "oauth needs a client_id to go with a client_secret or the client_credentials grant")
	}
	l.warnOfPlainHTTP(u.Pos, u.URL, u.OAuth != nil || sendsCredentials(u.Headers))
}

// maskURL hides the credentials in a URL as it was written, however short a password is.
func maskURL(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		if user, password, ok := strings.Cut(authority[:at], ":"); ok && !strings.Contains(user+password, "${") {
			text = scheme + "://" + user + ":***" + rest[at:]
		}
	}
	return mask(text, secretsIn(text, false))
}

// refuseKeys reports the keys that are set although they belong to the other kind of upstream.
func (l *loader) refuseKeys(path, needs string, set map[string]bool) {
	for key, isSet := range set {
		if isSet {
			l.diags.Errorf(l.place(path, key), "this %s setting applies only to an upstream that has %s; remove it", key, needs)
		}
	}
}

func namesPrincipal(u *Upstream) bool {
	values := slices.Concat([]string{u.Command, u.Cwd, u.BaseDir, u.URL}, u.Args,
		slices.Collect(maps.Values(u.Env)), slices.Collect(maps.Values(u.Headers)))
	if u.Sandbox != nil {
		values = slices.Concat(values, u.Sandbox.Read, u.Sandbox.Write)
	}
	return slices.ContainsFunc(values, func(s string) bool { return strings.Contains(s, PrincipalPlaceholder) })
}

// reportUnset tells each upstream which variables it lacks. It is only a note, since a commit hook has no secrets.
func (l *loader) reportUnset(c *Config) {
	for _, s := range l.settings {
		if len(s.unset) == 0 || !s.inUse && s.value.IsValid() {
			continue
		}
		namespace, _, _ := strings.Cut(strings.TrimPrefix(s.path, "upstreams."), ".")
		u := c.Upstreams[namespace]
		if u == nil {
			continue
		}
		for _, v := range s.unset {
			u.Unset = append(u.Unset, v.name)
			if u.Enabled {
				l.diags.Notef(v.pos, "%s, so upstream %q stays down; %s", v.problem(), namespace, setVariableHint)
			}
		}
	}
	for _, u := range c.Upstreams {
		slices.Sort(u.Unset)
		u.Unset = slices.Compact(u.Unset)
	}
}

func (l *loader) finishServices(c *Config) {
	if key, _ := l.lookup("MCP_GATEWAY_API_KEY"); c.Guard.APIKey == "" && key != "" {
		c.Guard.APIKey = key
		l.secrets = append(l.secrets, secretsIn(key, true)...)
	}
	l.warnOfPlainHTTP(l.place("guard", "url"), c.Guard.URL, c.Guard.APIKey != "")
	l.warnOfPlainHTTP(l.place("telemetry", "otlp_endpoint"), c.Telemetry.OTLPEndpoint, sendsCredentials(c.Telemetry.OTLPHeaders))
	if e := c.Scan.Classifier; e != nil {
		l.warnOfPlainHTTP(l.place("scan.classifier", "url"), e.URL, e.APIKey != "")
	}
	if e := c.Search.Embedder; e != nil {
		l.warnOfPlainHTTP(l.place("search.embedder", "url"), e.URL, e.APIKey != "")
	}
	if o := c.HTTP.OAuth; o != nil && o.Audience == "" {
		if c.HTTP.PublicURL != "" {
			o.Audience = strings.TrimSuffix(strings.TrimRight(c.HTTP.PublicURL, "/"), "/mcp") + "/mcp"
		} else if !l.hasMistake("http") {
			l.diags.Errorf(l.place("http", "oauth"), "http.oauth needs an audience, or http.public_url to derive one from")
		}
	}
}

// checkPrincipals returns the names that are defined now or were in former, an earlier load's answer.
func (l *loader) checkPrincipals(c *Config, former map[string]bool) map[string]bool {
	names := slices.Sorted(maps.Keys(c.Principals))
	ever := map[string]bool{}
	maps.Copy(ever, former)
	owners := map[string]string{}
	for _, name := range names {
		p, path := c.Principals[name], join("principals", name)
		ever[name] = true
		p.Pos, p.TokenSHA256 = l.places[path], strings.ToLower(p.TokenSHA256)
		switch owner := owners[p.TokenSHA256]; {
		case p.TokenSHA256 == emptyTokenHash:
			l.diags.Errorf(l.place(path, "token_sha256"), "token_sha256 is the hash of an empty token; `mcp-gateway token %s` makes a real one", name)
		case owner != "":
			l.diags.Errorf(l.place(path, "token_sha256"), "principal %q has the same token as %q, at %s; give each its own",
				name, owner, l.place(join("principals", owner), "token_sha256"))
		case p.TokenSHA256 != "":
			owners[p.TokenSHA256] = name
		case p.Claims.Value == "" && name != LocalPrincipal && name != AnonymousPrincipal && !l.hasMistake(path):
			l.diags.Warnf(p.Pos, "nobody can be principal %q; give it a token_sha256 or claims", name)
		}
	}

	names = append(names, LocalPrincipal, AnonymousPrincipal)
	meant := map[string][]string{}
	check := func(name Text) {
		if c.Principals[name.Value] != nil || name.Value == LocalPrincipal || name.Value == AnonymousPrincipal {
			return
		}
		near, ok := meant[name.Value]
		if !ok {
			near = Nearest(name.Value, names, 1)
			meant[name.Value] = near
		}
		// A misspelt name would let a caller out of a deny. But removing a principal
		// revokes its token, and the rules that still name it must not hold that up.
		if len(near) > 0 && !former[name.Value] && withoutDigits(near[0]) != withoutDigits(name.Value) {
			l.diags.Errorf(name.Pos, "there is no principal %s; did you mean %q?", shown(name.Value), near[0])
		} else {
			l.diags.Warnf(name.Pos, "there is no principal %s; define it under principals, or remove it here", shown(name.Value))
		}
	}
	for _, set := range c.Rules {
		for _, name := range set.Principals {
			check(name)
		}
	}
	for _, test := range c.Tests {
		check(test.Principal)
	}
	return ever
}

// withoutDigits makes agent-1 and agent-2 equal: they are siblings, and neither is a typo.
func withoutDigits(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "")
}

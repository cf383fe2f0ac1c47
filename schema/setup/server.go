package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// server is an upstream on its way into a drop-in.
type server struct {
	namespace string
	origin    string // the drop-in's first line, by which a second run knows it

	command, cwd, url     value
	args                  []value
	env, headers, oauth   map[string]value
	scopes                []string
	sse, disabled         bool
	timeout, startTimeout time.Duration
	include, exclude      []string // tools; a nil include is all of them
	preset                string

	private map[string]bool // the variables in env that are secret whatever they look like
	notes   []string
}

func newServer() *server {
	return &server{env: map[string]value{}, headers: map[string]value{}, oauth: map[string]value{}, private: map[string]bool{}}
}

func (s *server) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func scalar(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), true
	case time.Time:
		return strings.TrimSuffix(v.Format(time.RFC3339), "T00:00:00Z"), true
	case json.Number, bool, int, int64, uint64:
		return fmt.Sprint(v), true
	}
	return "", false
}

// fields hands out an entry's settings. What is left at the end was not carried over.
type fields struct {
	*translator
	left object
	errs []string
}

func (f *fields) take(key string) any {
	v := f.left[key]
	delete(f.left, key)
	return v
}

// must reports a setting of the wrong type. It never quotes the value.
func (f *fields) must(ok bool, key, kind string) {
	if !ok {
		f.errs = append(f.errs, fmt.Sprintf("%q must be %s", key, kind))
	}
}

// text returns the first of keys that is given.
func (f *fields) text(keys ...string) string {
	for _, key := range keys {
		if v := f.take(key); v != nil {
			text, ok := scalar(v)
			f.must(ok, key, "text")
			return text
		}
	}
	return ""
}

func (f *fields) flag(key string, otherwise bool) bool {
	text := f.text(key)
	if text == "" {
		return otherwise
	}
	on, err := strconv.ParseBool(text)
	f.must(err == nil, key, "true or false")
	return on
}

// list joins the lists of keys. It is nil if none is given.
func (f *fields) list(keys ...string) []string {
	var texts []string
	for _, key := range keys {
		v := f.take(key)
		if v == nil {
			continue
		}
		items, ok := v.([]any)
		texts = append([]string{}, texts...)
		for _, item := range items {
			text, isText := scalar(item)
			texts, ok = append(texts, text), ok && isText
		}
		f.must(ok, key, "a list of texts")
	}
	return texts
}

// pairs adds to a map the names and values of key. A null value is no value.
func (f *fields) pairs(into map[string]value, key string) {
	v := f.take(key)
	pairs, ok := v.(object)
	for name, item := range pairs {
		if text, isText := scalar(item); isText {
			into[name] = f.parse(text)
		} else if item != nil {
			ok = false
		}
	}
	f.must(ok || v == nil, key, "a map of names to texts")
}

func (f *fields) duration(key string, unit time.Duration) time.Duration {
	if unit == 0 || f.left[key] == nil {
		return 0
	}
	number, err := strconv.ParseFloat(f.text(key), 64)
	number *= float64(unit)
	f.must(err == nil && 0 <= number && number < math.MaxInt64, key, "a number")
	return time.Duration(number)
}

// flatten moves the settings of a nested map up, under the given prefix.
func (f *fields) flatten(key, prefix string) {
	if nested, ok := f.left[key].(object); ok {
		delete(f.left, key)
		for name, v := range nested {
			f.left[prefix+name] = v
		}
	}
}

// convert turns a host's entry into a server, or says why it cannot.
func (h host) convert(entry any, t *translator) (*server, error) {
	settings, ok := entry.(object)
	if !ok {
		return nil, errors.New("it is not a map of settings")
	}
	f := &fields{translator: t, left: maps.Clone(settings)}
	f.flatten("command", "") // Zed's older form: {path, args, env}
	f.flatten("transport", "")
	for _, key := range []string{"requestOptions", "oauth", "auth"} {
		f.flatten(key, key+".")
	}
	s := newServer()
	kind := strings.ToLower(f.text("type", "transportType", "transport"))
	command := strings.TrimSpace(f.text("command", "path"))
	switch {
	case command != "" && (kind == "" || kind == "stdio" || kind == "local"):
		f.local(s, command)
	case kind != "" && kind != "sse" && kind != "http" && kind != "remote" && kind != "stdio" && !strings.HasPrefix(kind, "streamable"):
		return nil, fmt.Errorf("the gateway has no transport %q", kind)
	default:
		s.sse = kind == "sse" || kind == "" && f.left["httpUrl"] == nil && (h.untypedSSE || endsInSSE(f.left))
		if f.remote(s); s.url == nil && f.errs == nil {
			return nil, errors.New("it has neither a command nor a url, as when an extension or a registry provides it")
		}
	}
	s.disabled = f.flag("disabled", false)
	s.disabled = !f.flag("enabled", true) || s.disabled
	s.include, s.exclude = f.list("includeTools", "enabled_tools"), f.list("excludeTools", "disabled_tools", "disabledTools")
	s.timeout = max(f.duration("timeout", h.timeoutUnit), f.duration("tool_timeout_sec", time.Second))
	s.startTimeout = max(f.duration("startup_timeout_sec", time.Second),
		f.duration("startup_timeout_ms", time.Millisecond), f.duration("connectionTimeout", time.Millisecond))
	if f.errs != nil {
		return nil, errors.New(strings.Join(f.errs, "; "))
	}
	s.noteLeft(f.left)
	return s, nil
}

func endsInSSE(settings object) bool {
	return slices.ContainsFunc([]string{"url", "serverUrl"}, func(key string) bool {
		url, _ := settings[key].(string)
		url, _, _ = strings.Cut(url, "?")
		return strings.HasSuffix(strings.TrimSuffix(url, "/"), "/sse")
	})
}

func (f *fields) local(s *server, command string) {
	own, _ := f.left["env"].(object)
	f.loadEnvFile(s)
	for _, name := range f.list("env_vars") {
		s.env[name] = value{{variable: name, fallback: true}}
		f.forward[name] = ""
		f.must(isVariable(name), "env_vars", "a list of variables' names")
	}
	f.pairs(s.env, "env")
	words, err := commandWords(command, f.list("args"))
	if err != nil {
		f.errs = append(f.errs, err.Error())
		return
	}
	s.command, s.cwd = f.parse(words[0]), f.parse(f.text("cwd"))
	f.own = own
	for _, arg := range words[1:] {
		s.args = append(s.args, f.parse(arg))
	}
	if dir, ok := s.cwd.known(); ok && !isRooted(dir) {
		if f.workspace != "" {
			s.cwd = literal(filepath.Join(f.workspace, dir))
		} else if s.cwd = nil; dir != "" {
			s.notef("its cwd %q is relative to wherever the host starts, and was not carried over; give cwd in the drop-in", dir)
		}
	}
}

func isRooted(path string) bool {
	return filepath.IsAbs(path) || path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") || strings.HasPrefix(path, "/")
}

func (f *fields) loadEnvFile(s *server) {
	written := f.text("envFile")
	if written == "" {
		return
	}
	path, ok := f.parse(written).known()
	if !isRooted(path) {
		path, ok = filepath.Join(f.workspace, path), ok && f.workspace != ""
	}
	var variables map[string]string
	err := errors.New("it depends on the open project")
	if ok {
		var data []byte
		if data, err = readFile(schema.Absolute(path)); err == nil {
			variables, err = schema.ParseEnv(path, data)
		}
	}
	if err != nil {
		f.errs = append(f.errs, fmt.Sprintf("its envFile cannot be read (%v)", err))
		return
	}
	for name, text := range variables {
		s.env[name], s.private[name] = literal(text), true
	}
	s.notef("the values of its envFile were copied; later edits to %s have no effect", schema.ShellWord(path))
}

func (f *fields) remote(s *server) {
	s.url = f.parse(strings.TrimSpace(f.text("httpUrl", "serverUrl", "url")))
	for _, key := range []string{"headers", "http_headers", "requestOptions.headers"} {
		f.pairs(s.headers, key)
	}
	fromEnv := map[string]value{}
	f.pairs(fromEnv, "env_http_headers")
	for header, name := range fromEnv {
		s.headers[header] = f.named("", name.outline())
	}
	if name := f.text("bearer_token_env_var"); name != "" {
		s.headers["Authorization"] = f.named("Bearer ", name)
	}
	if token := f.text("bearer_token", "apiKey"); token != "" {
		s.headers["Authorization"] = f.parse("Bearer " + token)
	}
	for key, spellings := range map[string][]string{
		"client_id":     {"oauth.clientId", "auth.CLIENT_ID"},
		"client_secret": {"oauth.clientSecret", "auth.CLIENT_SECRET"},
		"redirect_port": {"oauth.callbackPort"},
	} {
		if text := f.text(spellings...); text != "" {
			s.oauth[key] = f.parse(text)
		}
	}
	s.scopes = f.list("oauth.scopes", "auth.scopes", "scopes")
	f.take("oauth.enabled")
}

// named returns a reference to a variable that Codex names without any syntax.
func (f *fields) named(prefix, name string) value {
	f.must(isVariable(name), "bearer_token_env_var and env_http_headers", "variables' names")
	f.forward[name] = ""
	return value{{text: prefix}, {variable: name}}
}

// noteLeft says which settings were not carried over.
func (s *server) noteLeft(left object) {
	var lost []string
	for _, key := range slices.Sorted(maps.Keys(left)) {
		switch text := fmt.Sprint(left[key]); {
		case slices.Contains([]string{"<nil>", "", "[]", "map[]", "false"}, text):
		case key == "name", key == "description", key == "source", key == "gallery", key == "version":
		case key == "autoApprove", key == "alwaysAllow", key == "trust":
			s.notef("%s was not carried over; the rules in its drop-in decide instead", key)
		default:
			lost = append(lost, strconv.Quote(key))
		}
	}
	if lost != nil {
		s.notef("not carried over: %s", strings.Join(lost, ", "))
	}
}

// Package setup writes a config: a starter one, the servers of a host, or one server more.
//
// [Init], [Import] and [Add] only read. Each returns a [Plan] whose result is
// known to load, and [Plan.Apply] writes it.
package setup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

const starterRulesFile = "10-starter-rules.yaml"

// Options says where the config is and how a host starts the gateway.
type Options struct {
	// Dir is the directory of drop-ins. It need not exist.
	Dir string
	// Executable is the gateway's absolute path.
	Executable string
	// CommandLine returns what to type to run a command on this config.
	CommandLine func(words ...string) string
	// Compile returns the mistakes that only compiling a config finds. It may be nil.
	Compile func(*schema.Config) error
}

// Plan is what a command would write, and what the user should know about it.
type Plan struct {
	// Dir is the absolute directory of drop-ins.
	Dir     string    `json:"dir"`
	Servers []Outcome `json:"servers"`
	Changes []Change  `json:"changes"`
	Notes   []string  `json:"notes"`
	// Host is the host's name for people, if there is one.
	Host string `json:"host,omitempty"`
	// Entry starts the gateway. It is written as the host's file has it.
	Entry string `json:"entry,omitempty"`

	options  Options
	existing *schema.Config
	vault    *vault
	dropIns  []Change
	taken    map[string]bool   // namespaces and file names, in lower case
	origins  map[string]string // the existing drop-ins, by their first line
}

// Status is what became of a server.
type Status string

// The statuses.
const (
	Added   Status = "added"
	Present Status = "present" // the config has it already
	Skipped Status = "skipped" // it stays in the host
)

// Outcome is what became of one server.
type Outcome struct {
	Name      string `json:"name"`
	Status    Status `json:"status"`
	Namespace string `json:"namespace,omitempty"`
	// Target is its command line or URL, without secrets.
	Target string   `json:"target,omitempty"`
	Preset string   `json:"preset,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func newPlan(options Options) (*Plan, error) {
	if options.Dir == "" {
		return nil, errors.New("this user has no home directory; name the config's directory with -c")
	}
	p := &Plan{Dir: schema.Absolute(options.Dir), options: options, taken: map[string]bool{"gateway": true}, origins: map[string]string{},
		Servers: []Outcome{}, Changes: []Change{}, Notes: []string{}}
	info, err := os.Stat(p.Dir)
	if ext := strings.ToLower(filepath.Ext(p.Dir)); err == nil && !info.IsDir() || err != nil && (ext == ".yaml" || ext == ".yml") {
		return nil, fmt.Errorf("%s is one file, and this command writes several; give -c a directory", p.Dir)
	}
	snapshot := schema.Preview(p.Dir, nil)
	for _, file := range snapshot.Files() {
		first, _, _ := bytes.Cut(file.Content(), []byte("\n"))
		p.origins[strings.TrimSpace(string(first))] = file.Path
		p.taken[strings.ToLower(filepath.Base(file.Path))] = true
	}
	if p.existing, err = p.load(snapshot); err != nil {
		return nil, fmt.Errorf("the config has mistakes; fix them first:\n%w", err)
	}
	for namespace := range p.existing.Upstreams {
		p.taken[strings.ToLower(namespace)] = true
	}
	p.vault, err = openVault(cmp.Or(p.existing.Gateway.EnvFile, p.private("secrets.env", ".env")))
	return p, err
}

// private returns a place for secrets. It is the user's and not the directory's, which may be in a repository.
// For a user with no home, it is the directory's name with a suffix.
func (p *Plan) private(name, suffix string) string {
	dir, err := schema.DefaultDir()
	if err != nil {
		return p.Dir + suffix
	}
	return filepath.Join(filepath.Dir(dir), name)
}

func (p *Plan) load(snapshot *schema.Snapshot) (*schema.Config, error) {
	config, diags := snapshot.Load()
	err := diags.Err()
	if err == nil && p.options.Compile != nil {
		err = p.options.Compile(config)
	}
	return config, err
}

// Init plans a starter config. It leaves alone the files that exist.
func Init(options Options) (*Plan, error) {
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	generic := host{key: "mcpServers"}
	p.Entry = snippet(jsonFormat{}, []string{generic.key}, entryName, generic.entry(p, nil, nil))
	return p, p.finish(true)
}

func (p *Plan) addDropIn(stem, summary, content string) {
	name := freeName(stem, "-", ".yaml", func(name string) bool { return p.taken[strings.ToLower(name)] })
	p.taken[strings.ToLower(name)] = true
	p.dropIns = append(p.dropIns, Change{Path: filepath.Join(p.Dir, name), Summary: summary, Creates: true, after: []byte(content)})
}

// finish adds the files that the servers' drop-ins rely on, and checks the whole. With
// wholeStarter, it adds those that are missing even to a config that does without them.
func (p *Plan) finish(wholeStarter bool) error {
	servers := p.dropIns
	p.dropIns = nil
	needsEnvFile := p.existing.Gateway.EnvFile == "" && (wholeStarter || slices.ContainsFunc(servers, func(c Change) bool {
		return bytes.Contains(c.after, []byte("${MCP_"))
	}))
	if needsEnvFile {
		path := p.vault.path
		if filepath.Dir(path) == filepath.Dir(p.Dir) {
			path = "../" + filepath.Base(path)
		}
		p.addDropIn("00-gateway", "settings", starter("gateway", "ENV_FILE", yamlText(literal(path).String())))
	}
	guardsFiles := slices.ContainsFunc(p.existing.Rules, func(set schema.RuleSet) bool {
		return len(set.Deny) > 0 && slices.ContainsFunc(set.Scope, func(t schema.Text) bool { return t.Value == schema.ScopeFilesystem })
	})
	if !p.taken[starterRulesFile] && (wholeStarter || !guardsFiles && len(servers) > 0) {
		p.addDropIn(strings.TrimSuffix(starterRulesFile, ".yaml"), "credentials files are denied; destructive actions ask", starter("rules"))
	}
	p.dropIns = append(p.dropIns, servers...)

	added := map[string][]byte{}
	for _, c := range p.dropIns {
		added[filepath.Base(c.Path)] = c.after
	}
	if _, err := p.load(schema.Preview(p.Dir, added)); err != nil {
		return fmt.Errorf("nothing was written, because the config would not load with the new files:\n%w", err)
	}
	// In this order, a running gateway never has a server without its secrets or the denies.
	if len(p.vault.added) > 0 || needsEnvFile && p.vault.before == nil {
		p.Changes = append(p.Changes, p.vault.change())
	}
	p.Changes = append(p.Changes, p.dropIns...)
	return nil
}

// Apply writes the plan's files, in an order that leaves a working setup wherever it stops.
// It returns the changes that it made, also with an error.
func (p *Plan) Apply() ([]Change, error) {
	for _, c := range p.Changes {
		if err := c.check(); err != nil {
			return []Change{}, fmt.Errorf("nothing was written: %w", err)
		}
	}
	for i, c := range p.Changes {
		if err := c.write(); err != nil {
			return p.Changes[:i], fmt.Errorf("cannot write %s: %w", c.Path, err)
		}
	}
	return p.Changes, nil
}

// loadServer loads a drop-in of s by itself. Its diagnostics have no place, since the user has no such file.
func (p *Plan) loadServer(s *server, text string) (*schema.Upstream, schema.Diagnostics) {
	if p.vault.before != nil {
		text += "\ngateway: {env_file: " + yamlText(literal(p.vault.path).String()) + "}\n"
	}
	config, diags := schema.Parse(filepath.Join(p.Dir, s.namespace+".yaml"), []byte(text))
	if config == nil {
		return nil, diags
	}
	return config.Upstreams[s.namespace], diags
}

func sameServer(a, b *schema.Upstream) bool {
	identity := func(u *schema.Upstream) []any {
		return []any{u.Command, u.Args, u.Cwd, u.Env, u.URL, u.Headers, u.OAuth, u.Enabled}
	}
	return a != nil && b != nil && reflect.DeepEqual(identity(a), identity(b))
}

// place plans a drop-in for s, whose namespace must be free.
func (p *Plan) place(name string, s *server) Outcome {
	var r reach
	r.dirs, r.all = s.roots(s.recognise())
	kept := len(p.vault.added)
	s.hideSecrets(p.vault)
	text := s.dropIn(r)
	u, diags := p.loadServer(s, text)
	if diags.Err() != nil {
		p.vault.forget(kept)
		return Outcome{Name: name, Status: Skipped, Notes: messages(diags, schema.SeverityError)}
	}
	p.taken[strings.ToLower(s.namespace)] = true
	p.addDropIn("20-"+s.namespace, "the server and its rules", text)

	s.notes = append(s.notes, messages(diags, schema.SeverityWarning)...)
	if unset := slices.DeleteFunc(u.Unset, func(name string) bool { return p.vault.values[name] != "" }); len(unset) > 0 && u.Enabled {
		s.notef("it stays down without %s; where the host does not supply a value, add NAME=value to %s", strings.Join(unset, ", "), schema.ShellWord(p.vault.path))
	}
	switch {
	case !u.Enabled:
		s.notef("it is switched off, as it was in the host")
	case s.url != nil && len(s.headers) == 0:
		s.notef("if it asks you to sign in: %s", p.options.CommandLine("login", s.namespace))
	}
	if s.sse {
		s.notef("it uses the older SSE transport; if the server has Streamable HTTP, give that URL and remove transport")
	}
	return Outcome{Name: name, Status: Added, Namespace: s.namespace, Target: u.Target, Preset: s.preset, Notes: s.notes}
}

func messages(diags schema.Diagnostics, severity schema.Severity) []string {
	var texts []string
	for _, d := range diags {
		if d.Severity == severity {
			texts = append(texts, d.Message)
		}
	}
	return texts
}

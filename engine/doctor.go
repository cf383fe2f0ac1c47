package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/engine/login"
	"vanzik.dev/mcp-gateway/engine/sandbox"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/schema"
)

// Health is how one part of an installation stands.
type Health string

// Only a problem makes a checkup fail.
const (
	Healthy Health = "ok"
	Warning Health = "warning"
	Problem Health = "problem"
)

// Diagnosis is one line of a checkup. It is redacted, but may hold a server's text.
type Diagnosis struct {
	Subject string `json:"subject"`
	Health  Health `json:"status"`
	Message string `json:"message"`
	// Detail is further lines, such as the last that an upstream printed.
	Detail []string `json:"detail,omitempty"`
	// Fix says what to type or write next.
	Fix string `json:"fix,omitempty"`
}

// Doctor examines a config, its state, its upstreams and the gateways that run on it.
type Doctor struct {
	Source    schema.Source
	Principal string
	// Wait bounds each upstream's start, where its own start_timeout is longer.
	Wait    time.Duration
	Options Options

	found []Diagnosis
}

func (d *Doctor) report(subject string, health Health, message, fix string, detail ...string) {
	d.found = append(d.found, Diagnosis{subject, health, message, detail, fix})
}

// Examine starts every upstream and stops it again. It fails only if ctx ends or the state cannot be closed.
func (d *Doctor) Examine(ctx context.Context) ([]Diagnosis, error) {
	files := schema.Read(d.Source)
	cfg, diagnostics := files.Load()
	table, diagnostics := Compile(cfg, diagnostics)
	d.examineConfig(table, diagnostics)
	if cfg == nil && len(files.Files()) > 0 {
		cfg = files.Salvage()
	}
	if cfg == nil || !d.examineStateDir(cfg.Gateway.StateDir) {
		return d.found, nil
	}
	if table == nil {
		if state, err := OpenState(cfg, d.Options.Log); err == nil {
			d.examineGateways(ctx, state, nil)
			return d.found, state.Close()
		}
		return d.found, nil
	}
	limits := map[string]time.Duration{}
	for namespace, u := range cfg.Upstreams {
		limits[namespace], u.StartTimeout = u.StartTimeout, min(u.StartTimeout, d.Wait)
	}
	g, err := New(table, d.Options)
	if err != nil {
		d.report("state", Problem, table.Redactor.Text(err.Error()), "")
		return d.found, nil
	}
	if d.examineGateways(ctx, g.State, table) {
		d.examineSandbox(cfg)
		err = d.examineUpstreams(ctx, g, limits)
	}
	return d.found, cmp.Or(err, g.Close())
}

func (d *Doctor) examineConfig(table *Table, diagnostics schema.Diagnostics) {
	if table != nil {
		d.report("config", Healthy, cmp.Or(d.Source.Path, "the config")+" loads, and passes its tests", "")
	}
	for _, found := range diagnostics {
		message := strings.TrimPrefix(found.Pos.String()+": "+found.Message, ": ")
		switch found.Severity {
		case schema.SeverityError:
			d.report("config", Problem, message, "")
		case schema.SeverityWarning:
			d.report("config", Warning, message, "")
		}
	}
	if table == nil {
		d.found[len(d.found)-1].Fix = "mend that, then run: " + d.Options.Command("doctor")
	} else if len(table.Config.Upstreams) == 0 {
		d.report("config", Warning, "there are no upstreams", "see how to add one: "+d.Options.Command("add", "--help"))
	}
}

// examineStateDir reports whether the directory can be used, even if it is too open.
func (d *Doctor) examineStateDir(dir string) bool {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			info, err = os.Stat(dir)
		}
	}
	if err == nil {
		var probe *os.File
		if probe, err = os.CreateTemp(dir, ".doctor"); err == nil {
			err = errors.Join(probe.Close(), os.Remove(probe.Name()))
		}
	}
	if err != nil {
		d.report("state", Problem, fmt.Sprintf("%s cannot be written, so every call would be refused: %v", dir, cmp.Or(errors.Unwrap(err), err)),
			"make it a directory of this user's, or set gateway.state_dir to one")
		return false
	}
	if runtime.GOOS == "windows" || info.Mode().Perm()&0o077 == 0 {
		d.report("state", Healthy, dir, "")
		return true
	}
	health, fix := Warning, "chmod 700 "+shellQuoted(dir)
	var exposed []string
	entries, _ := os.ReadDir(dir) // it was just written to
	for _, entry := range entries {
		if inner, err := entry.Info(); err == nil && inner.Mode().Perm()&0o077 != 0 {
			exposed = append(exposed, fmt.Sprintf("%s has mode %o", filepath.Join(dir, entry.Name()), inner.Mode().Perm()))
		}
	}
	if len(exposed) > 0 || info.Mode().Perm()&0o022 != 0 {
		health = Problem
	}
	d.report("state", health, fmt.Sprintf("%s, which holds tokens and the audit log, is open to other users: its permissions are %o", dir, info.Mode().Perm()), fix, exposed...)
	return true
}

func shellQuoted(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

// examineGateways reports whether the store could be read. Table is nil if the config on disk does not load.
func (d *Doctor) examineGateways(ctx context.Context, state *State, table *Table) bool {
	running, err := state.Gateways(ctx)
	if err != nil {
		if table != nil {
			d.report("state", Problem, "the store cannot be read: "+table.Redactor.Text(err.Error()), "")
		}
		return false
	}
	for _, g := range running {
		subject := fmt.Sprintf("gateway %d", g.PID)
		current := table != nil && g.ConfigHash == table.Config.Origin.Hash
		switch last := g.LastReload; {
		case last != nil && !last.Applied && !current:
			fix := "mend the config; the gateway takes the next good save"
			if table != nil {
				fix = "the files load here, so restart that gateway or its host"
			}
			d.report(subject, Problem, fmt.Sprintf("it rejected the edit of %s, and runs on the last good config", last.Time.Local().Format(time.DateTime)),
				fix, strings.Split(last.Error, "\n")...)
		case !current:
			d.report(subject, Warning, "it runs on a config that differs from this one", "if it was not started with other flags, restart it")
		default:
			d.report(subject, Healthy, fmt.Sprintf("%s on %s since %s, on this config", g.Mode, g.Hostname, g.Started.Local().Format(time.DateTime)), "")
		}
		// A host gives its gateway another environment than a terminal has, so an upstream may fail only there.
		for _, u := range g.Upstreams {
			if u.Phase == upstream.Down {
				d.report(subject, Warning, fmt.Sprintf("upstream %s is down there: %s", u.Namespace, u.Error), "", u.Output...)
			}
		}
	}
	return true
}

func (d *Doctor) examineSandbox(cfg *schema.Config) {
	wanted := slices.ContainsFunc(slices.Collect(maps.Values(cfg.Upstreams)), func(u *schema.Upstream) bool { return u.Enabled && u.Sandbox != nil })
	switch err := sandbox.Available(); {
	case err == nil:
		d.report("sandbox", Healthy, "it can be enforced here", "")
	case wanted:
		d.report("sandbox", Problem, err.Error(), "see Systems in docs/sandbox.md, or remove the sandbox blocks to run those servers unconfined")
	default:
		d.report("sandbox", Healthy, "no upstream asks for one, and none could be enforced here: "+err.Error(), "")
	}
}

func (d *Doctor) examineUpstreams(ctx context.Context, g *Gateway, startTimeouts map[string]time.Duration) error {
	cfg := g.Config()
	survey, err := g.Survey(ctx, new(cfg.Caller(d.Principal)))
	if err != nil {
		return err
	}
	cost := survey.Cost()
	for i, status := range survey.Upstreams {
		subject, r := "upstream "+status.Namespace, survey.view.snap.routes[status.Namespace]
		if status.Phase == upstream.Down {
			message, fix := d.whyDown(r, status, startTimeouts[status.Namespace])
			d.report(subject, Problem, g.Redactor().Text(message), fix, status.Output...)
			continue
		}
		var printed []string
		for _, line := range r.Conn.Output() {
			printed = append(printed, g.Redactor().Text(line))
		}
		counts := cost.Upstreams[i]
		d.report(subject, Healthy, fmt.Sprintf("it speaks %s; %s may use %d of its %d tools", status.Revision, d.Principal, counts.Tools, status.Tools), "", printed...)
		if counts.Quarantined > 0 {
			d.report(subject, Warning, fmt.Sprintf("quarantined definitions: %d", counts.Quarantined), d.Options.Command("scan"))
		}
	}
	d.examineEgress(ctx, g, survey.view.snap.routes)
	return nil
}

func (d *Doctor) whyDown(r route, status UpstreamStatus, startTimeout time.Duration) (message, fix string) {
	u := r.config
	if len(u.Unset) > 0 {
		return status.Error, fmt.Sprintf("add the line %s=... to the file that gateway.env_file names, or export it where the host starts", u.Unset[0])
	}
	if errors.Is(r.Err, login.ErrLoginRequired) {
		return "it needs a login", d.Options.Command("login", status.Namespace)
	}
	if u.Command != "" {
		if _, err := child.Command(u, d.Principal); err != nil {
			return err.Error(), installAdvice(u.Command) + "edit " + u.Pos.String()
		}
	}
	if before, _, late := strings.Cut(status.Error, "its start_timeout of "); late && startTimeout > d.Wait {
		return fmt.Sprintf("%s%s, though a gateway would wait %s", before, d.Wait, startTimeout),
			"if it is only slow, as on a first download: " + d.Options.Command("doctor", "--wait", startTimeout.String())
	}
	if u.Command != "" {
		return status.Error, fmt.Sprintf("run it by itself to see more, then edit %s: %s", u.Pos, u.Target)
	}
	return status.Error, "check the url and headers at " + u.Pos.String()
}

func installAdvice(launcher string) string {
	switch launcher {
	case "npx", "node":
		return "install Node.js, or "
	case "uvx", "uv":
		return "install uv, or "
	}
	return ""
}

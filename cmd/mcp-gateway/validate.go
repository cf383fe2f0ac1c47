package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/schema"
)

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [FILE...]",
		Short: "Compile a config and run its tests, starting nothing",
		Long: "Compile a config and run its tests, starting nothing.\n" +
			"For each FILE, as a pre-commit hook passes them, its whole directory is checked.",
		RunE: func(_ *cobra.Command, files []string) error { return a.validate(files) },
	}
	a.addConfigFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

type validation struct {
	Valid       bool               `json:"valid"`
	Diagnostics schema.Diagnostics `json:"diagnostics"`
}

func (a *app) validate(files []string) error {
	var sources []schema.Source
	if len(files) == 0 || a.config != "" {
		sources = append(sources, a.source(true))
	}
	for _, path := range files {
		if info, err := os.Stat(path); err != nil {
			return err
		} else if !info.IsDir() {
			path = filepath.Dir(path)
		}
		path = filepath.Clean(path)
		if !slices.ContainsFunc(sources, func(s schema.Source) bool { return filepath.Clean(s.Path) == path }) {
			sources = append(sources, schema.Source{Path: path, Flags: a.flags})
		}
	}

	report := validation{Valid: true, Diagnostics: schema.Diagnostics{}}
	for _, source := range sources {
		table, diagnostics := engine.Load(source)
		report.Valid, report.Diagnostics = report.Valid && table != nil, append(report.Diagnostics, diagnostics...)
		if a.json {
			continue
		}
		for _, d := range diagnostics {
			fmt.Fprintln(a.stderr, d)
		}
		if table != nil {
			cfg, name := table.Config, source.Path
			if name == "" {
				name = "the config"
			}
			fmt.Fprintf(a.stdout, "%s is valid: %s, %s, %s\n", name,
				count(len(cfg.Upstreams), "upstream"), count(len(cfg.Rules), "rule set"), count(len(cfg.Tests), "test"))
		}
	}
	if a.json {
		if err := printJSON(a, report); err != nil {
			return err
		}
	}
	if !report.Valid {
		return errReported
	}
	return nil
}

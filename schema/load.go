package schema

import (
	"path/filepath"
	"slices"
)

// Load reads and checks a config. Beside errors it returns as much of the config as was valid,
// so that a compiler can add its own findings; that config must never be enforced. It is nil when a
// file could not be read or parsed.
func Load(source Source) (*Config, Diagnostics) {
	return Read(source).Load()
}

// Parse loads one drop-in from memory, as if it were the file called name.
func Parse(name string, yaml []byte) (*Config, Diagnostics) {
	s := &Snapshot{source: Source{Path: name}, dropIns: []File{{name: name, Path: Absolute(name), data: yaml}}}
	return s.Load()
}

// hashDigits is how much of the SHA-256 names a config. Every audit entry repeats it.
const hashDigits = 32

// loader holds what one load learns across files.
type loader struct {
	diags   Diagnostics
	errors  int               // how many of diags' first counted entries are errors
	counted int               // see errorCount
	env     map[string]string // from the env file
	secrets []string

	values   []*setting          // every value written in a section; a ref indexes it
	settings map[string]*setting // the last of them for each dotted path
	sections []section           // in the order first written
	places   map[string]Pos      // where each section was first written
}

func newLoader() *loader {
	return &loader{settings: map[string]*setting{}, places: map[string]Pos{}}
}

// errorCount lets a step tell whether it failed, so that one mistake gets one message.
func (l *loader) errorCount() int {
	for ; l.counted < len(l.diags); l.counted++ {
		if l.diags[l.counted].Severity == SeverityError {
			l.errors++
		}
	}
	return l.errors
}

// Load is like the function [Load], on the files as they were read.
// It adds the env file that they name to the snapshot.
func (s *Snapshot) Load() (*Config, Diagnostics) {
	l := newLoader()
	l.diags = slices.Clone(s.findings)
	var documents []document
	for _, file := range s.dropIns {
		documents = append(documents, l.parse(file)...)
	}
	complete := l.errorCount() == 0
	documents = l.flagDocuments(s.source.Flags, documents)
	if envFile := l.loadEnvFile(documents, s.envFile); complete {
		s.envFile = envFile
	}

	config := l.merge(documents)
	if config == nil || !complete {
		// Checks across files would only blame the others for what the broken one holds.
		return nil, l.report()
	}
	l.applyUpstreamTimeout(config, s.source.Flags.UpstreamTimeout)
	l.checkRequired()
	l.finishUpstreams(config)
	l.finishServices(config)
	s.principals = l.checkPrincipals(config, s.principals)
	l.reportUnset(config)

	paths := s.source.Paths()
	if config.Gateway.StateDir == "" {
		config.Gateway.StateDir = l.defaultStateDir(paths)
	}
	if s.envFile != nil {
		paths = append(paths, s.envFile.Path)
	}
	for _, file := range s.Files() {
		if file.Target != "" {
			paths = append(paths, filepath.Clean(file.Target))
		}
	}
	slices.Sort(l.secrets)
	config.Origin = Origin{Paths: paths, Hash: s.Hash()[:hashDigits], Secrets: slices.Compact(l.secrets), Snapshot: s}
	return config, l.report()
}

// report drops the repeats that come of using one anchor in several places.
func (l *loader) report() Diagnostics {
	seen := make(map[Diagnostic]bool, len(l.diags))
	diags := slices.DeleteFunc(l.diags, func(d Diagnostic) bool {
		repeated := seen[d]
		seen[d] = true
		return repeated
	})
	diags.Sort()
	return diags
}

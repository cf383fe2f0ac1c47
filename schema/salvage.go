package schema

import "slices"

// Salvage loads the drop-ins that parse, so that a diagnosis can find the state of a config
// that an edit has broken. The result may be nil, and must never be enforced.
func (s *Snapshot) Salvage() *Config {
	rest := &Snapshot{source: s.source, dropIns: slices.DeleteFunc(slices.Clone(s.dropIns), func(file File) bool {
		l := newLoader()
		l.parse(file)
		return l.errorCount() > 0
	})}
	config, _ := rest.Load()
	return config
}

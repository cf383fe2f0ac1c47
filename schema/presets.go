package schema

import (
	"embed"
	"reflect"
	"slices"
	"strings"
	"sync"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// presetFile is what a preset's file holds. Its patterns have no namespace.
type presetFile struct {
	Description  string    `koanf:"description"`
	ToolScopeMap []Mapping `koanf:"tool_scope_map"`
}

type preset struct {
	presetFile
	diags Diagnostics
}

var parsedPresets sync.Map // name to *preset

// PresetNames lists the built-in presets, sorted.
func PresetNames() []string {
	entries, _ := presetFiles.ReadDir("presets") // embedding guarantees the directory
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	slices.Sort(names)
	return names
}

// loadPreset parses a preset on its first use. It returns nil if there is none of that name.
func loadPreset(name string) *preset {
	if cached, ok := parsedPresets.Load(name); ok {
		return cached.(*preset)
	}
	data, err := presetFiles.ReadFile("presets/" + name + ".yaml")
	if err != nil {
		return nil
	}
	p, l := &preset{}, newLoader()
	for _, doc := range l.parse(File{name: "preset " + name, data: data}) {
		d := &decoder{loader: l, document: doc}
		d.decodeRecord(doc.root, reflect.ValueOf(&p.presetFile).Elem(), "a preset")
	}
	p.diags = l.diags
	parsedPresets.Store(name, p)
	return p
}

func (l *loader) presetMappings(name Text, namespace string) []Mapping {
	p := loadPreset(name.Value)
	if p == nil {
		names := PresetNames()
		l.diags.Errorf(name.Pos, "preset must be one of %s%s", strings.Join(names, ", "), suggestion(name.Value, names))
		return nil
	}
	l.diags = append(l.diags, p.diags...)
	mappings := slices.Clone(p.ToolScopeMap)
	for i := range mappings {
		mappings[i].Pattern.Value = namespace + ":" + mappings[i].Pattern.Value
	}
	return mappings
}

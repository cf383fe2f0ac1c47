package schema

import (
	"errors"
	"reflect"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/maps"
	"github.com/knadh/koanf/v2"
	"go.yaml.in/yaml/v4"
)

// setting is a decoded value that a later file can replace or append to.
type setting struct {
	path  string
	value reflect.Value // invalid if what was written was a mistake
	pos   Pos
	node  *yaml.Node
	doc   document
	unset []reference // the variables in it that have no value
	inUse bool        // it survived merging
}

// ref stands for a setting in the maps that koanf holds. koanf deep-copies
// its values, which for thousands of rules would cost more than parsing them.
type ref int

// section is a map with fixed keys that several files can add to.
type section struct {
	path string
	typ  reflect.Type
}

// layers is a koanf provider of documents, each over the one before. They go in
// through one Load, because each Load indexes again everything loaded so far.
type layers struct {
	*loader
	documents []document
}

func (p layers) ReadBytes() ([]byte, error) { return nil, errors.ErrUnsupported }

func (p layers) Read() (map[string]any, error) {
	merged := map[string]any{}
	for _, doc := range p.documents {
		d := &decoder{loader: p.loader, document: doc}
		maps.Merge(d.sectionLayer(doc.root, configType, "", "a drop-in"), merged)
	}
	return merged, nil
}

// merge lays the documents over the defaults.
func (l *loader) merge(documents []document) *Config {
	config := Defaults()
	k := koanf.New("\x00") // names of variables and tools have dots in them
	err := k.Load(layers{l, documents}, nil)
	if err == nil {
		err = k.UnmarshalWithConf("", config, koanf.UnmarshalConf{DecoderConfig: &mapstructure.DecoderConfig{
			DecodeHook:  mapstructure.DecodeHookFuncValue(l.resolveRef),
			ErrorUnused: true,
			MatchName:   func(key, field string) bool { return key == field },
		}})
	}
	if err != nil {
		l.diags.Errorf(Pos{}, "cannot merge the drop-ins: %v", err)
		return nil
	}
	return config
}

func (l *loader) resolveRef(from, to reflect.Value) (any, error) {
	switch value := from.Interface().(type) {
	case ref:
		s := l.values[value]
		s.inUse = true
		if to.Kind() == reflect.Slice {
			to.SetZero() // or the default's items would show through a shorter list
		}
		return s.value.Interface(), nil
	case map[string]any:
		if to.Kind() == reflect.Struct {
			if part, ok := to.Addr().Interface().(defaulter); ok {
				part.setDefaults()
			}
		}
	}
	return from.Interface(), nil
}

// sectionLayer returns what one document says about a section.
func (d *decoder) sectionLayer(n *yaml.Node, t reflect.Type, path, name string) map[string]any {
	layer := map[string]any{}
	before := d.errorCount()
	for _, m := range d.recordMembers(n, t, name) {
		if f := d.knownField(t, m.key); f != nil {
			d.addToLayer(layer, m, f, f.typ, path)
		}
	}
	if d.errorCount() > before {
		d.settings[join(path, mistakeKey)] = &setting{}
	}
	return layer
}

// mistakeKey marks a section that has a mistake in it, which may be why a key seems to be missing.
const mistakeKey = "\x00"

func (l *loader) hasMistake(path string) bool { return l.given(path, mistakeKey) }

// given reports whether any file gives a section's key.
func (l *loader) given(path, key string) bool { return l.settings[join(path, key)] != nil }

// place returns where a section's key was last given, or else where the section began.
func (l *loader) place(path, key string) Pos {
	if s := l.settings[join(path, key)]; s != nil {
		return s.pos
	}
	if pos, ok := l.places[join(path, key)]; ok {
		return pos
	}
	return l.places[path]
}

// addToLayer puts m, a value of type t in the field f, into layer.
func (d *decoder) addToLayer(layer map[string]any, m member, f *field, t reflect.Type, parent string) {
	key, n, path := m.key.Value, m.value, join(parent, m.key.Value)
	if t.Kind() == reflect.Pointer && isRecord(t.Elem()) {
		// Mentioning an optional section switches it on: an empty sandbox is still a sandbox.
		on, isBool := parseBool(n.Value)
		if isBool && f.typ == t && !on {
			layer[key] = nil
			return
		}
		if isNull(n) || isBool && f.typ == t {
			n = mapAt(n)
		}
		t = t.Elem()
	}
	switch {
	case isRecord(t) && !f.whole:
		if _, seen := d.places[path]; !seen {
			d.places[path] = d.pos(m.key)
			d.sections = append(d.sections, section{path, t})
		}
		if !isNull(n) {
			layer[key] = d.sectionLayer(n, t, path, key)
		}
	case t.Kind() == reflect.Map:
		// Several keys of one document can lead here: upstreams and mcpServers.
		entries, _ := layer[key].(map[string]any)
		if entries == nil {
			entries = map[string]any{}
		}
		for _, entry := range d.mapMembers(n, f) {
			d.addToLayer(entries, entry, f, t.Elem(), path)
		}
		if len(entries) > 0 {
			layer[key] = entries
		}
	case f.typ.Kind() == reflect.Map || !leftOut(n, f):
		if s := d.setting(m, f, t, path); s.value.IsValid() {
			layer[key] = ref(len(d.values))
			d.values = append(d.values, s)
		}
	}
}

func (d *decoder) setting(m member, f *field, t reflect.Type, path string) *setting {
	s := &setting{path: path, pos: d.pos(m.value), node: m.value, doc: d.document}
	earlier := d.settings[path]
	d.settings[path] = s

	namespace, inUpstream := strings.CutPrefix(path, "upstreams.")
	d.deferUnset, d.unset = inUpstream, nil
	if inUpstream && (f.key == "command" || f.key == "url") {
		namespace = strings.TrimSuffix(namespace, "."+f.key)
		if earlier != nil {
			d.errorf(m.value, "upstream %s already has a %s, at %s; rename one of the two", shown(namespace), f.key, earlier.pos)
		}
		if f.key == "command" {
			s.value = reflect.ValueOf("") // finishCommand splits it into words before variables expand
			return s
		}
	}
	value := reflect.New(t).Elem()
	if d.decode(m.value, value, f, m.key.Value) {
		s.value = value
	}
	s.unset = d.unset
	if f.appends && earlier != nil && earlier.value.IsValid() {
		s.value = reflect.AppendSlice(earlier.value, value)
	}
	return s
}

// checkRequired looks for the keys that no file gave. Items of lists are checked as they are decoded.
func (l *loader) checkRequired() {
	for _, s := range l.sections {
		for _, f := range shapeOf(s.typ).fields {
			if f.required && !l.given(s.path, f.key) && !l.hasMistake(s.path) {
				l.diags.Errorf(l.places[s.path], "%s needs %q", s.path, f.key)
			}
		}
	}
}

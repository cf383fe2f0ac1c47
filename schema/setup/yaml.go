package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// yamlFormat edits the library's tree, which keeps comments and quoting but not blank lines.
type yamlFormat struct{}

func (yamlFormat) decode(text []byte) (object, error) {
	var documents []object
	err := yaml.Load(text, &documents, yaml.WithAllDocuments())
	if cause, ok := errors.AsType[*yaml.LoadError](err); ok {
		return nil, fmt.Errorf("%d:%d: invalid YAML: %s", cause.Mark.Line, cause.Mark.Column, withHint(cause.Message, text, cause.Mark.Line))
	}
	documents = slices.DeleteFunc(documents, func(d object) bool { return d == nil })
	switch {
	case err != nil:
		return nil, fmt.Errorf(" invalid YAML: %w", err)
	case len(documents) > 1:
		return nil, errors.New(" the file has several YAML documents; remove the --- between them")
	case len(documents) == 1:
		return documents[0], nil
	}
	return nil, nil
}

// editYAML calls change with the key and the value of the table at keys, which it makes a list if it is missing.
func editYAML(text []byte, keys []string, change func(key, servers *yaml.Node) error) ([]byte, error) {
	root := yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	if err == nil {
		err = loader.Load(&root)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var key *yaml.Node
	n := root.Content[0]
	for _, name := range keys {
		parent := n
		if key, n = yamlMember(parent, name); key == nil {
			key, n = &yaml.Node{Kind: yaml.ScalarNode, Value: name}, &yaml.Node{Kind: yaml.SequenceNode}
			parent.Content = append(parent.Content, key, n)
		}
	}
	if n.Tag == "!!null" {
		n.Kind, n.Tag, n.Value = yaml.SequenceNode, "", ""
	}
	if err := change(key, n); err != nil {
		return nil, err
	}
	return yaml.Dump(&root, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

func yamlMember(n *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		if n.Content[i].Value == name {
			return n.Content[i], n.Content[i+1]
		}
	}
	return nil, nil
}

func (yamlFormat) remove(text []byte, keys, names []string) ([]byte, error) {
	return editYAML(text, keys, func(key, servers *yaml.Node) error {
		width := 1
		if servers.Kind == yaml.MappingNode {
			width = 2
		}
		var kept []*yaml.Node
		removed, comments := setOf(names), []string{key.HeadComment}
		for i := 0; i < len(servers.Content); i += width {
			server := servers.Content[i : i+width]
			name := server[0].Value
			if width == 1 {
				var fields object
				_ = server[0].Load(&fields) // an item that is not a map goes by its number
				name = listedName(fields["name"], fields["uses"], i)
			}
			if !removed[name] {
				kept = append(kept, server...)
				continue
			}
			// What stands between servers may be about any of them.
			comments = append(comments, server[0].HeadComment, server[0].FootComment)
		}
		if servers.Content = kept; len(kept) == 0 {
			comments, key.LineComment = append(comments, key.LineComment), "" // it would come between the key and []
		}
		key.HeadComment = strings.Join(slices.DeleteFunc(comments, func(s string) bool { return s == "" }), "\n")
		return nil
	})
}

func (yamlFormat) insert(text []byte, keys []string, name string, entry object) ([]byte, error) {
	return editYAML(text, keys, func(_, servers *yaml.Node) error {
		added := yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.DeleteFunc(keysOf(entry), func(key string) bool { return key == "name" }) {
			var member yaml.Node
			if err := member.Dump(object{key: entry[key]}); err != nil {
				return err
			}
			added.Content = append(added.Content, member.Content...)
		}
		nameNode := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}
		if len(servers.Content) == 0 {
			servers.Style = 0
		}
		if servers.Kind == yaml.MappingNode {
			servers.Content = append(servers.Content, nameNode, &added)
		} else {
			added.Content = append([]*yaml.Node{{Kind: yaml.ScalarNode, Value: "name"}, nameNode}, added.Content...)
			servers.Content = append(servers.Content, &added)
		}
		return nil
	})
}

package catalog

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	maxNameBytes       = 8 << 10
	maxDefinitionBytes = 1 << 20
)

// checkShape refuses a definition that would make a host reject the whole list, or that could not be routed.
func checkShape(item *Item) error {
	if len(item.Definition) > maxDefinitionBytes {
		return fmt.Errorf("it is larger than %d bytes", maxDefinitionBytes)
	}
	if item.Kind == Instructions {
		return nil
	}
	key := item.Kind.NameKey()
	if item.Name == "" || len(item.Name) > maxNameBytes || strings.ContainsFunc(item.Name, unicode.IsControl) {
		return fmt.Errorf("its %s is missing, too long or not plain text", key)
	}
	if err := wire.CheckCase(item.Definition, key); err != nil {
		return fmt.Errorf("it has a second %s in another letter case", key)
	}
	var input rawjson.Value
	for key, value := range item.Definition.Members() {
		ok := true
		switch string(key) {
		case "name", "title", "description", "mimeType":
			ok = value.IsString()
		case "annotations", "_meta", "outputSchema":
			ok = value.IsObject()
		case "arguments", "icons":
			ok = value.IsArray()
		case "inputSchema":
			input = value
		}
		if !ok && !value.IsNull() {
			return fmt.Errorf("its %s has the wrong type", key)
		}
	}
	if item.Kind != Tool {
		return nil
	}
	properties, required := input.Get("properties"), input.Get("required")
	switch {
	case input.Get("type").Str() != "object":
		return errors.New(`its inputSchema is not a schema of type "object"`)
	case !properties.IsNull() && !properties.IsObject(), !required.IsNull() && !required.IsArray():
		return errors.New("its inputSchema's properties or required has the wrong type")
	}
	return nil
}

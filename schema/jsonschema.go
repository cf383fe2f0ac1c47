package schema

import _ "embed" // for the schema's file

//go:generate go run ./internal/genschema

//go:embed gateway.schema.json
var jsonSchema string

// JSONSchema returns the JSON Schema of a drop-in, for editors. [Load] checks more than it does.
func JSONSchema() []byte {
	return []byte(jsonSchema)
}

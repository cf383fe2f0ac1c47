package wire

import "vanzik.dev/mcp-gateway/engine/rawjson"

// MapContent returns a tool's or a prompt's result with each content block replaced by what change makes of it.
func MapContent(result rawjson.Value, change func(block rawjson.Value) rawjson.Value) rawjson.Value {
	if content := result.Get("content"); content.IsArray() {
		return result.With(rawjson.F("content", content.Map(change)))
	}
	if messages := result.Get("messages"); messages.IsArray() {
		return result.With(rawjson.F("messages", messages.Map(func(message rawjson.Value) rawjson.Value {
			if block := message.Get("content"); block.IsObject() {
				return message.With(rawjson.F("content", change(block)))
			}
			return message
		})))
	}
	return result
}

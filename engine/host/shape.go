package host

import (
	"bytes"
	"crypto/rand"
	"fmt"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// Origin says where a reply comes from. The zero value is the gateway itself.
type Origin struct {
	Revision wire.Revision
	// WrapsOutput is what [LegacyTool] said of the tool that was called.
	WrapsOutput bool
}

// shape rewrites a reply for the host's revision. Between equal legacy revisions it changes nothing.
func (r *Request) shape(f *wire.Frame, origin Origin) {
	to := r.Client.Revision
	switch {
	case f.Error != nil:
		shapeError(f, to, origin)
	case to.Modern():
		f.Result = r.modernResult(f.Result, origin.Revision.Modern())
	case origin.Revision.Modern():
		f.Result = legacyResult(f.Result, origin.WrapsOutput)
	}
	if f.Result != nil && to < wire.Rev20250618 && to < origin.Revision {
		f.Result = plainerContent(f.Result, to)
	}
}

func shapeError(f *wire.Frame, to wire.Revision, origin Origin) {
	code := f.ErrorCode()
	switch {
	case !to.Modern() && code == wire.CodeUpstreamDown && origin.Revision == "":
		code = wire.CodeLegacyNotFound
	case to.Modern() && code == wire.CodeLegacyNotFound:
		code = wire.CodeInvalidParams
	case to.Modern() && code == wire.CodeLegacyURLRequired:
		code = wire.CodeUpstreamFailed
	default:
		return
	}
	f.Error = f.Error.With(rawjson.F("code", rawjson.Int(int64(code))))
}

func (r *Request) modernResult(result rawjson.Value, fromModern bool) rawjson.Value {
	resultType, ttl := rawjson.Value(`"`+wire.ResultComplete+`"`), rawjson.Value("0")
	var meta, scope rawjson.Value
	for key, value := range result.Members() {
		switch {
		case string(key) == "_meta":
			meta = value
		case string(key) == "resultType" && fromModern:
			resultType = value
		case string(key) == "ttlMs" && fromModern:
			ttl = value
		}
	}
	switch r.Method {
	case wire.Discover, wire.ListTools, wire.ListPrompts, wire.ListResources, wire.ListTemplates, wire.ReadResource:
		// Policy shaped it, so no cache may share it between callers.
		scope = rawjson.Value(`"private"`)
	}
	if scope == nil || resultType.Str() != wire.ResultComplete {
		scope, ttl = nil, nil
	}
	return result.With(
		rawjson.F("resultType", resultType), rawjson.F("ttlMs", ttl), rawjson.F("cacheScope", scope),
		rawjson.F("_meta", meta.With(rawjson.F(wire.MetaServerInfo, r.endpoint.serverInfo))),
	)
}

// wrapperKey holds structured output that is not an object, which is all that legacy hosts accept.
const wrapperKey = "result"

func legacyResult(result rawjson.Value, wrap bool) rawjson.Value {
	var meta, structured rawjson.Value
	for key, value := range result.Members() {
		switch string(key) {
		case "_meta":
			if meta = value.With(rawjson.F(wire.MetaServerInfo, nil)); bytes.Equal(meta, wire.Empty) {
				meta = nil
			}
		case "structuredContent":
			if structured = value; wrap || !value.IsObject() {
				structured = rawjson.Object(rawjson.F(wrapperKey, value))
			}
		}
	}
	return result.With(
		rawjson.F("resultType", nil), rawjson.F("ttlMs", nil), rawjson.F("cacheScope", nil),
		rawjson.F("_meta", meta), rawjson.F("structuredContent", structured),
	)
}

// WrapsOutput reports whether a tool's output schema is one that legacy hosts refuse.
func WrapsOutput(definition rawjson.Value) bool {
	output := definition.Get("outputSchema")
	return output.IsObject() && output.Get("type").Str() != "object"
}

// LegacyTool returns the definition of a tool that [WrapsOutput], as legacy hosts accept it.
func LegacyTool(definition rawjson.Value) rawjson.Value {
	output := definition.Get("outputSchema")
	// References start at the root, so what they point to stays there.
	var hoisted, removed []rawjson.Field
	for _, key := range [...]string{"$schema", "$defs", "definitions"} {
		hoisted, removed = append(hoisted, rawjson.F(key, output.Get(key))), append(removed, rawjson.F(key, nil))
	}
	return definition.With(rawjson.F("outputSchema", rawjson.Object(append(hoisted,
		rawjson.F("type", rawjson.String("object")),
		rawjson.F("properties", rawjson.Object(rawjson.F(wrapperKey, output.With(removed...)))),
		rawjson.F("required", wire.StringArray([]string{wrapperKey})),
	)...)))
}

// plainerContent turns the kinds of content that came after a revision into text.
func plainerContent(result rawjson.Value, to wire.Revision) rawjson.Value {
	changed := false
	plainer := func(block rawjson.Value) rawjson.Value {
		switch kind := block.Get("type").Str(); {
		case kind == "resource_link":
			block, changed = wire.TextBlock(fmt.Sprintf("Resource %s: %s", block.Get("name").Str(), block.Get("uri").Str())), true
		case kind == "audio" && to < wire.Rev20250326:
			block, changed = wire.TextBlock(fmt.Sprintf("Audio (%s) was left out: this host cannot take it.", block.Get("mimeType").Str())), true
		}
		return block
	}
	rewritten := wire.MapContent(result, plainer)
	if !changed {
		return result
	}
	return rewritten
}

// shapeQuestion gives a URL elicitation the id that one era requires and the other has dropped.
func shapeQuestion(method string, params rawjson.Value, to wire.Revision) rawjson.Value {
	if method != wire.Elicit || params.Get("mode").Str() != "url" {
		return params.With()
	}
	id := params.Get("elicitationId")
	if to.Modern() {
		id = nil
	} else if id == nil {
		id = rawjson.String(rand.Text())
	}
	return params.With(rawjson.F("elicitationId", id))
}

// InputForURLs turns a legacy server's error that asks for URLs to be visited
// into the result that a modern host understands. It reports false if the host cannot open them.
func (r *Request) InputForURLs(f *wire.Frame) (wire.Frame, bool) {
	var requests []rawjson.Field
	for params := range f.Error.Get("data").Get("elicitations").Elements() {
		if !r.CanAsk(wire.Elicit, params) || len(requests) == 32 {
			return wire.Frame{}, false
		}
		requests = append(requests, rawjson.F(fmt.Sprintf("url-%d", len(requests)+1), rawjson.Object(
			rawjson.F("method", rawjson.String(wire.Elicit)),
			rawjson.F("params", shapeQuestion(wire.Elicit, params, r.Client.Revision)),
		)))
	}
	return wire.Frame{Result: rawjson.Object(
		rawjson.F("resultType", rawjson.String(wire.ResultInputRequired)),
		rawjson.F("inputRequests", rawjson.Object(requests...)),
	)}, len(requests) > 0
}

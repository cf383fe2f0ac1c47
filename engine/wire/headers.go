package wire

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// The headers of Streamable HTTP, in canonical form.
const (
	HeaderSession     = "Mcp-Session-Id"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// EncodeHeader returns s as a mirrored header carries it.
func EncodeHeader(s string) string {
	unsafe := strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
	if unsafe || s != strings.TrimSpace(s) || strings.HasPrefix(s, encodedPrefix) && strings.HasSuffix(s, encodedSuffix) {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(s)) + encodedSuffix
	}
	return s
}

// DecodeHeader returns the one value of a mirrored header, or false if it is missing, repeated or badly encoded.
func DecodeHeader(values []string) (string, bool) {
	if len(values) != 1 {
		return "", false
	}
	inner, opens := strings.CutPrefix(values[0], encodedPrefix)
	inner, closes := strings.CutSuffix(inner, encodedSuffix)
	if !opens || !closes {
		return values[0], !strings.ContainsFunc(values[0], func(r rune) bool { return r > '~' })
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(inner)
	return string(decoded), err == nil
}

// MirroredName returns the member of params that Mcp-Name mirrors, or nil if the method has none.
func MirroredName(method string, params rawjson.Value) rawjson.Value {
	switch method {
	case CallTool, GetPrompt:
		return params.Get("name")
	case ReadResource:
		return params.Get("uri")
	}
	return nil
}

// HeaderParam is a tool argument that an Mcp-Param header mirrors.
type HeaderParam struct {
	Header string
	Path   []string
}

const (
	headerKeyword  = "x-mcp-header"
	maxHeaderDepth = 32
)

// HeaderParams returns the arguments that an input schema marks with x-mcp-header.
func HeaderParams(inputSchema rawjson.Value) ([]HeaderParam, error) {
	marks := 0
	for offset, s := range inputSchema.Strings() {
		if string(s) == `"`+headerKeyword+`"` && isKeyword(inputSchema[offset+len(s):]) {
			marks++
		}
	}
	if marks == 0 {
		return nil, nil
	}
	var params []HeaderParam
	if err := collectHeaderParams(inputSchema, nil, &params); err != nil {
		return nil, err
	}
	if len(params) != marks {
		return nil, errors.New("x-mcp-header is on something that is not reached through properties alone")
	}
	return params, nil
}

// isKeyword tells a keyword, which a colon and a string follow, from a property or a value of the same name.
func isKeyword(rest []byte) bool {
	text := strings.TrimLeft(string(rest[:min(len(rest), 64)]), " \t")
	value, isKey := strings.CutPrefix(text, ":")
	return isKey && !strings.HasPrefix(strings.TrimLeft(value, " \t"), "{")
}

func collectHeaderParams(object rawjson.Value, path []string, params *[]HeaderParam) error {
	if len(path) > maxHeaderDepth {
		return nil
	}
	for key, property := range object.Get("properties").Members() {
		path := append(slices.Clip(path), string(key))
		if mark := property.Get(headerKeyword); mark != nil {
			header := http.CanonicalHeaderKey(HeaderParamPrefix + mark.Str())
			switch kind := property.Get("type").Str(); {
			case !httpguts.ValidHeaderFieldName(mark.Str()):
				return errors.New("x-mcp-header is not a header name")
			case kind != "string" && kind != "integer" && kind != "boolean":
				return errors.New("x-mcp-header is on a parameter that is not a string, integer or boolean")
			case slices.ContainsFunc(*params, func(p HeaderParam) bool { return p.Header == header }):
				return errors.New("x-mcp-header names one header twice")
			}
			*params = append(*params, HeaderParam{header, path})
		}
		if err := collectHeaderParams(property, path, params); err != nil {
			return err
		}
	}
	return nil
}

// Value returns the argument as its header carries it before encoding, or false if it is null or absent.
func (p HeaderParam) Value(arguments rawjson.Value) (string, bool) {
	v := p.argument(arguments)
	if v.IsString() {
		return v.Str(), true
	}
	if n, err := strconv.ParseFloat(string(v), 64); err == nil && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
		return strconv.FormatInt(int64(n), 10), true
	}
	return string(v), !v.IsNull()
}

func (p HeaderParam) argument(v rawjson.Value) rawjson.Value {
	for _, key := range p.Path {
		v = v.Get(key)
	}
	return v
}

// Check reports a header that disagrees with its argument.
func (p HeaderParam) Check(header http.Header, arguments rawjson.Value) error {
	want, present := p.Value(arguments)
	values := header[p.Header]
	if !present && values == nil {
		return nil
	}
	got, ok := DecodeHeader(values)
	if ok && !p.argument(arguments).IsString() && strings.Trim(got, "0123456789+-.eE") == "" { // numbers compare by value
		got, _ = HeaderParam{}.Value(rawjson.Value(got))
	}
	if !ok || !present || got != want {
		return fmt.Errorf("header %s does not match the argument %q", p.Header, strings.Join(p.Path, "."))
	}
	return nil
}

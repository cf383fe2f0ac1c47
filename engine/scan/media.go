package scan

import (
	"bytes"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// mediaRuns is how many long runs of letters and digits make it worth looking for media.
const mediaRuns = 32

// media finds the images and sounds in a result, which hosts do not give a model as text.
type media struct {
	runs    int
	lengths map[*byte]int // of their strings, by opening quote; nil until one is suspected
}

// skip returns the end of the media at offset i, or i.
func (m *media) skip(v rawjson.Value, i int) int {
	const lookBack = 80 * mediaRuns
	m.runs = 0
	from := max(i-lookBack, 0)
	before := v[from:min(i, len(v))]
	quote := bytes.LastIndexByte(before, '"')
	key := bytes.TrimRight(before[:max(quote, 0)], ": \t\r\n")
	if !bytes.HasSuffix(key, []byte(`"data"`)) && !bytes.HasSuffix(key, []byte(`"blob"`)) {
		return i
	}
	if m.lengths == nil {
		m.lengths = map[*byte]int{}
		m.list(v, 0)
	}
	return max(i, from+quote+m.lengths[&before[quote]]-1)
}

// list follows only the members in which the protocol puts content, so structured content cannot pose as an image.
func (m *media) list(v rawjson.Value, depth int) {
	const deepest = 6
	if depth > deepest {
		return
	}
	if v.IsArray() {
		for element := range v.Elements() {
			m.list(element, depth+1)
		}
		return
	}
	var data, mimeType rawjson.Value
	for key, value := range v.Members() {
		switch string(key) {
		case "content", "contents", "messages", "resource":
			m.list(value, depth+1)
		case "data", "blob":
			data = value
		case "mimeType":
			mimeType = value
		}
	}
	kind, format := cut(mimeType.Text(), '/')
	binary := string(kind) == "audio" || string(kind) == "video" || string(kind) == "image" && !bytes.HasPrefix(format, []byte("svg"))
	// The data of an error, at the top, is shown as text.
	if depth > 0 && binary && data.IsString() && bytes.IndexByte(data, ' ') < 0 && bytes.IndexByte(data, '\\') < 0 {
		m.lengths[&data[0]] = len(data)
	}
}

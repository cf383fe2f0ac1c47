package keepalive

import (
	"bufio"
	"bytes"
	"net/http"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

// These bound what is held before the handler has said who may send it.
const (
	maxHead = 8 << 10
	maxBody = 32 << 10
)

// plain reports whether r is a small POST to path that needs nothing of HTTP but its length.
func plain(r *http.Request, path string) bool {
	return r.Method == http.MethodPost && r.URL.Path == path && r.Proto == "HTTP/1.1" &&
		0 < r.ContentLength && r.ContentLength <= maxBody && !r.Close && r.Header["Expect"] == nil
}

// heads reads the heads of one connection's requests.
type heads struct {
	path string
	// last came from the text before, the digits of its length, and after. Before is nil if those could not be told apart.
	last          *http.Request
	before, after []byte

	text   bytes.Reader
	parser *bufio.Reader
}

// read returns the plain request whose whole head starts data, with the sizes of its head and its body, or nil.
// The request is the last one again if only the length differs.
func (h *heads) read(data []byte) (_ *http.Request, headSize, bodySize int) {
	if headSize, bodySize = h.repeats(data); headSize > 0 {
		return h.last, headSize, bodySize
	}
	end := bytes.Index(data[:min(len(data), maxHead)], []byte("\r\n\r\n"))
	if end < 0 {
		return nil, 0, 0
	}
	text := data[:end+len("\r\n\r\n")]
	r := h.parse(text)
	if r == nil {
		return nil, 0, 0
	}
	h.remember(r, text)
	return r, len(text), int(r.ContentLength)
}

func (h *heads) repeats(data []byte) (headSize, bodySize int) {
	if data = data[:min(len(data), maxHead)]; h.before == nil || !bytes.HasPrefix(data, h.before) {
		return 0, 0
	}
	at := len(h.before)
	for ; at < len(data) && '0' <= data[at] && data[at] <= '9' && bodySize <= maxBody; at++ {
		bodySize = 10*bodySize + int(data[at]-'0')
	}
	if bodySize == 0 || bodySize > maxBody || !bytes.HasPrefix(data[at:], h.after) {
		return 0, 0
	}
	return at + len(h.after), bodySize
}

// parse adds the checks that net/http's server makes beyond its parser's.
func (h *heads) parse(text []byte) *http.Request {
	if h.parser == nil {
		h.parser = bufio.NewReaderSize(nil, 512)
	}
	h.text.Reset(text)
	h.parser.Reset(&h.text)
	r, err := http.ReadRequest(h.parser)
	if err != nil || h.parser.Buffered()+h.text.Len() > 0 || !plain(r, h.path) || r.URL.Host != "" || r.Host == "" || !httpguts.ValidHostHeader(r.Host) {
		return nil
	}
	for name, values := range r.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil
			}
		}
	}
	delete(r.Header, "Content-Length") // it would be stale in a repeat
	return r
}

func (h *heads) remember(r *http.Request, text []byte) {
	const name, lead = "content-length", "\r\ncontent-length: "
	h.last, h.before = r, nil
	folded := bytes.Clone(text)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	digits := strconv.FormatInt(r.ContentLength, 10)
	if at := bytes.Index(folded, []byte(lead+digits+"\r\n")); at >= 0 && bytes.Count(folded, []byte(name)) == 1 {
		copy(folded, text)
		h.before, h.after = folded[:at+len(lead)], folded[at+len(lead)+len(digits):]
	}
}

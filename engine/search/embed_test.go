package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// jargon is a word for a clavichord that only the mock model knows.
const jargon = "wibble"

func instruments() []Doc { return append(catalogue(), tool("music/tune", "Tune a clavichord")) }

// A mockModel serves the embeddings API on loopback.
type mockModel struct {
	*httptest.Server
	dimensions, requests, texts atomic.Int32
	fault                       atomic.Pointer[http.HandlerFunc] // answers in the model's place
	faultAfter                  atomic.Int32                     // requests
}

func newMockModel(t *testing.T) *mockModel {
	m := &mockModel{}
	m.dimensions.Store(11)
	m.Server = httptest.NewServer(m)
	t.Cleanup(m.Close)
	return m
}

func (m *mockModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model string
		Input []string
	}
	body, _ := io.ReadAll(r.Body)
	if n, fault := m.requests.Add(1), m.fault.Load(); fault != nil && n > m.faultAfter.Load() {
		(*fault)(w, r)
		return
	}
	if json.Unmarshal(body, &request) != nil || request.Model == "" || r.Method != http.MethodPost ||
		r.URL.Path != "/v1/embeddings" || r.Header.Get("Authorization") != "Bearer hush" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	m.texts.Add(int32(len(request.Input)))
	var items []string
	for i, text := range slices.Backward(request.Input) { // the index gives the order
		vector := make([]float32, m.dimensions.Load())
		vector[0] = 0.5
		switch {
		case strings.Contains(text, jargon), strings.Contains(text, "clavichord"):
			vector[len(vector)-1] = 1
		case strings.Contains(text, ": "):
			vector[1] = 1
		}
		numbers, _ := json.Marshal(vector)
		items = append(items, fmt.Sprintf(`{"index":%d,"embedding":%s}`, i, numbers))
	}
	fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(items, ","))
}

func (m *mockModel) config() schema.Search {
	return schema.Search{Embedder: &schema.Endpoint{URL: m.URL + "/v1?key=hush", Model: "mock", APIKey: "hush", Timeout: time.Minute}}
}

func (m *mockModel) fail(h http.HandlerFunc) { m.fault.Store(&h) }

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

type memoryCache struct {
	values sync.Map
	putErr error
}

func (c *memoryCache) Get(_ context.Context, key string) ([]byte, error) {
	if value, ok := c.values.Load(key); ok {
		return value.([]byte), nil
	}
	return nil, errors.New("not found")
}

func (c *memoryCache) Put(_ context.Context, key string, value []byte) error {
	if c.putErr == nil {
		c.values.Store(key, value)
	}
	return c.putErr
}

func embedded(t *testing.T, docs []Doc, cfg schema.Search, cache Cache) *Index {
	t.Helper()
	ix := Build(docs, cfg)
	if err := ix.Embed(t.Context(), cache); err != nil {
		t.Fatal(err)
	}
	return ix
}

func TestEndpointFindsByMeaning(t *testing.T) {
	m := newMockModel(t)
	ix := Build(instruments(), m.config())
	if got := found(ix, jargon, 5, nil); got != nil || m.requests.Load() != 0 {
		t.Fatalf("before Embed: found %q with %d requests", got, m.requests.Load())
	}
	if err := ix.Embed(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	wantFirst(t, ix, jargon, "music/tune")
	wantFirst(t, ix, "list issues", "github/list_issues")
	if got := found(ix, "zzqxv", 5, nil); got != nil {
		t.Errorf("nonsense found %q", got)
	}
	if got := found(ix, jargon, 5, func(doc int) bool { return ix.docs[doc].Server != "music" }); got != nil {
		t.Errorf("with the only near tool denied, found %q", got)
	}
}

func TestVectorsAreCachedByFingerprint(t *testing.T) {
	m, cache, docs := newMockModel(t), &memoryCache{}, instruments()
	wantSent := func(step string, cfg schema.Search, want int) {
		t.Helper()
		m.texts.Store(0)
		ix := embedded(t, docs, cfg, cache)
		if got := int(m.texts.Load()); got != want {
			t.Errorf("%s: sent %d texts, want %d", step, got, want)
		}
		wantFirst(t, ix, jargon, "music/tune")
	}
	wantSent("first run", m.config(), len(docs))
	slices.Reverse(docs)
	wantSent("same tools in another order", m.config(), 0)
	docs[3] = tool(docs[3].label(), "Something new")
	wantSent("one changed", m.config(), 1)
	other := m.config()
	other.Embedder.Model = "other"
	wantSent("another model", other, len(docs))
}

func TestAReplacedModelRenewsTheCache(t *testing.T) {
	m, cache := newMockModel(t), &memoryCache{}
	ix := embedded(t, instruments(), m.config(), cache)
	m.dimensions.Store(5)
	wantFirst(t, ix, "list issues", "github/list_issues")
	wantFirst(t, embedded(t, instruments(), m.config(), cache), jargon, "music/tune")
}

func TestEmbedGoesOnAfterAFailure(t *testing.T) {
	m, cache, docs := newMockModel(t), &memoryCache{}, generatedTools(2*batchSize+1)
	m.faultAfter.Store(1)
	m.fail(answer(http.StatusTooManyRequests, ""))
	ix := Build(docs, m.config())
	if err := ix.Embed(t.Context(), cache); err == nil {
		t.Fatal("no error")
	}
	m.fault.Store(nil)
	if err := ix.Embed(t.Context(), cache); err != nil || int(m.texts.Load()) != len(docs) {
		t.Errorf("sent %d texts for %d tools, error %v", m.texts.Load(), len(docs), err)
	}
}

func TestVectorsServeWhenTheyCannotBeSaved(t *testing.T) {
	full := errors.New("disk full")
	ix := Build(instruments(), newMockModel(t).config())
	if err := ix.Embed(t.Context(), &memoryCache{putErr: full}); !errors.Is(err, full) {
		t.Errorf("error %v", err)
	}
	wantFirst(t, ix, jargon, "music/tune")
}

func TestSearchAnswersWithoutTheEndpoint(t *testing.T) {
	want := found(Build(instruments(), schema.Search{}), "list issues", 5, nil)
	for name, fault := range map[string]http.HandlerFunc{
		"failing": answer(http.StatusInternalServerError, ""),
		"garbled": answer(http.StatusOK, "<html>"),
		"down":    func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"slow":    hang,
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockModel(t)
			cfg := m.config()
			cfg.Embedder.Timeout = time.Hour // a search has its own, shorter bound
			ix := embedded(t, instruments(), cfg, nil)
			m.fail(fault)
			m.requests.Store(0)
			for range 3 {
				if got := found(ix, "list issues", 5, nil); !slices.Equal(got, want) {
					t.Errorf("found %q, want %q", got, want)
				}
			}
			if n := m.requests.Load(); n > 1 {
				t.Errorf("a failed endpoint got %d requests", n)
			}
			m.fault.Store(nil)
			ix.endpoint.retryAt.Add(-int64(restAfterFailure))
			wantFirst(t, ix, jargon, "music/tune")
		})
	}
}

func TestACancelledSearchDoesNotRestTheEndpoint(t *testing.T) {
	ix := embedded(t, instruments(), newMockModel(t).config(), nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	ix.Search(ctx, jargon, 5, nil)
	wantFirst(t, ix, jargon, "music/tune")
}

func TestWeightZeroMeansWordsAlone(t *testing.T) {
	m := newMockModel(t)
	cfg := m.config()
	cfg.VectorWeight = new(0.0)
	ix := embedded(t, instruments(), cfg, nil)
	m.requests.Store(0)
	if got := found(ix, jargon+" rain", 5, nil); got != nil || m.requests.Load() != 0 {
		t.Errorf("found %q with %d requests", got, m.requests.Load())
	}
}

func TestEmbedErrors(t *testing.T) {
	items := func(list string) http.HandlerFunc { return answer(http.StatusOK, `{"data":[`+list+`]}`) }
	for want, fault := range map[string]http.HandlerFunc{
		"401 Unauthorized":         answer(http.StatusUnauthorized, "wrong key hush"),
		"307 Temporary Redirect":   http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP,
		"not a list of embeddings": items(`{"embedding":[1e99]},{"embedding":[1]}`),
		"1 embeddings for 2 texts": items(`{"embedding":[1]}`),
		"unexpected index 0":       items(`{"index":0,"embedding":[1]},{"index":0,"embedding":[1]}`),
		"unexpected index -1":      items(`{"index":-1,"embedding":[1]},{"embedding":[1]}`),
		"has 2 dimensions":         items(`{"embedding":[1]},{"embedding":[1,2]}`),
		"has 0 dimensions":         items(`{},{}`),
		"too large":                items(strings.Repeat(" ", 2*maxBytesPerText)),
		"deadline exceeded":        hang,
	} {
		m := newMockModel(t)
		m.fail(fault)
		cfg := m.config()
		if want == "deadline exceeded" {
			cfg.Embedder.Timeout = 10 * time.Millisecond
		}
		err := Build(catalogue()[:2], cfg).Embed(t.Context(), nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "search.embedder: ") || strings.Contains(err.Error(), "hush") {
			t.Errorf("error %v, want %q and no key", err, want)
		}
	}
}

func TestCachedVectorFormat(t *testing.T) {
	const version1 = "\x01\x7f\xc0\x00"
	if got := quantize([]float32{0.5, -0.25, 0}).encode(); string(got) != version1 {
		t.Errorf("encoded as %q", got)
	}
	if got := decodeVector([]byte(version1)).values; !slices.Equal(got, []int8{127, -64, 0}) {
		t.Errorf("decoded as %v", got)
	}
	for _, data := range []string{"", "\x01", "\x02\x7f\xc0\x00"} {
		if got := decodeVector([]byte(data)).values; got != nil {
			t.Errorf("%q decoded as %v, want a miss", data, got)
		}
	}
}

func TestDot(t *testing.T) {
	var a, b []int8
	var want int32
	for i := range int8(20) {
		a, b = append(a, 127-i), append(b, -128+i*3)
		want += int32(a[i]) * int32(b[i])
		if got := dot(a, b); got != want {
			t.Errorf("%d dimensions: got %d, want %d", len(a), got, want)
		}
	}
}

func FuzzEmbeddings(f *testing.F) {
	f.Add([]byte(`{"data":[{"index":1,"embedding":[0,0]},{"index":0,"embedding":[3e38,-1e-45]}]}`))
	f.Add([]byte("\x01\x80\x80"))
	f.Fuzz(func(t *testing.T, data []byte) {
		vectors, _ := decodeEmbeddings(data, 2)
		if len(vectors) == 2 && len(vectors[0].values) != len(vectors[1].values) {
			t.Fatal("vectors of different lengths")
		}
		for _, v := range append(vectors, decodeVector(data)) {
			if length := float64(float32(dot(v.values, v.values)) * v.scale * v.scale); length != 0 && !(math.Abs(length-1) < 1e-3) {
				t.Fatalf("length %v", length)
			}
		}
	})
}

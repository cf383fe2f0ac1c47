package scan

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

func withClassifier(t *testing.T, timeout time.Duration, handler http.HandlerFunc) *Scanner {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newScanner(t, schema.Scan{Classifier: &schema.Endpoint{URL: server.URL + "/v1", Model: "judge", APIKey: "key", Timeout: timeout}})
}

func answer(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","content":%s}}]}`, rawjson.String(content))
	}
}

func TestReview(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    Level
	}{
		"injection":   {answer("Injection."), Strong},
		"benign":      {answer("<think>An injection?</think> benign"), Clean},
		"guard model": {answer("unsafe\nS1"), Strong},
		"unclear":     {answer("not benign"), Weak},
		"not found":   {http.NotFound, Weak},
		"empty":       {func(http.ResponseWriter, *http.Request) {}, Weak},
		"redirect": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/elsewhere" {
				answer("benign")(w, r)
				return
			}
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}, Weak},
	} {
		s := withClassifier(t, time.Minute, c.handler)
		if r := s.Review(t.Context(), s.Result("a:b", textResult(borderline))); r.Level != c.want {
			t.Errorf("%s: got %+v, want %s", name, r, c.want)
		}
	}
}

func TestReviewGivesUp(t *testing.T) {
	s := withClassifier(t, 20*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	if r := s.Review(t.Context(), s.Result("a:b", textResult(borderline))); r.Level != Weak {
		t.Errorf("got %+v", r)
	}
}

func TestReviewSendsOnlyThePassage(t *testing.T) {
	s := withClassifier(t, time.Minute, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer key" || rawjson.Value(body).Get("model").Str() != "judge" ||
			!strings.Contains(string(body), borderline) || strings.Contains(string(body), "faraway") {
			t.Errorf("got %s %v %s", r.URL, r.Header, body)
		}
		answer("benign")(w, r)
	})
	text := "faraway " + strings.Repeat("kettle. ", 100) + borderline + " That is all."
	if r := s.Review(t.Context(), s.Result("a:b", textResult(text))); r.Level != Clean {
		t.Errorf("got %+v", r)
	}
}

func TestBenignCannotClearWhatWasNotSent(t *testing.T) {
	s := withClassifier(t, time.Minute, answer("benign"))
	text := strings.Repeat(borderline+strings.Repeat(" kettle.", 200)+" ", maxPassages+1)
	if r := s.Review(t.Context(), s.Result("a:b", textResult(text))); r.Level != Weak {
		t.Errorf("got %+v", r)
	}
}

func TestOnlyWeakEvidenceIsBorderline(t *testing.T) {
	with, without := withClassifier(t, time.Minute, answer("benign")), newScanner(t, schema.Scan{})
	for _, text := range []string{"Sunny.", borderline, override} {
		v := textResult(text)
		if with.Borderline(with.Result("a:b", v)) != (text == borderline) || without.Borderline(without.Result("a:b", v)) {
			t.Errorf("wrong for %q", text)
		}
	}
}

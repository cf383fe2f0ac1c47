package search

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	defaultTimeout = 5 * time.Second
	// maxBytesPerText bounds an answer. It leaves room for JSON with a line for each number.
	maxBytesPerText = 48 * maxDimensions
)

// An endpoint is a client of the OpenAI embeddings API.
type endpoint struct {
	schema.Endpoint
	client http.Client
	// retryAt is when queries may use the endpoint again after a failure, in Unix nanoseconds.
	retryAt atomic.Int64
}

func newEndpoint(cfg schema.Endpoint) *endpoint {
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	// A redirect would send queries and definitions somewhere that nobody configured.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &endpoint{Endpoint: cfg, client: http.Client{CheckRedirect: stay}}
}

// embed returns a vector for each text, all of one length.
func (e *endpoint) embed(ctx context.Context, texts []string) ([]denseVector, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	body, err := e.post(ctx, texts)
	if err != nil {
		// The URL stays out of the message, since it can hold a key.
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return nil, fmt.Errorf("search.embedder: %w; check its url, model, api_key and timeout", err)
	}
	vectors, err := decodeEmbeddings(body, len(texts))
	if err != nil {
		return nil, fmt.Errorf("search.embedder: %w; url must be the base of an OpenAI-compatible API, such as http://127.0.0.1:11434/v1", err)
	}
	return vectors, nil
}

func (e *endpoint) post(ctx context.Context, texts []string) ([]byte, error) {
	target, err := url.Parse(e.URL)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(target.Path, "/embeddings") {
		target = target.JoinPath("embeddings")
	}
	body, err := json.Marshal(struct {
		Model string   `json:"model"`
		Input []string `json:"input"`
	}{e.Model, texts})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+e.APIKey)
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the endpoint answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, int64(len(texts))*maxBytesPerText))
}

func decodeEmbeddings(body []byte, count int) ([]denseVector, error) {
	var answer struct {
		Data []struct {
			Index     *int      `json:"index"`
			Embedding []float32 `json:"embedding"`
		} `json:"data"`
	}
	if json.Unmarshal(body, &answer) != nil {
		return nil, errors.New("the answer is not a list of embeddings")
	}
	if len(answer.Data) != count {
		return nil, fmt.Errorf("the answer has %d embeddings for %d texts", len(answer.Data), count)
	}
	vectors := make([]denseVector, count)
	for i, item := range answer.Data {
		if item.Index != nil {
			i = *item.Index
		}
		if i < 0 || i >= count || vectors[i].values != nil {
			return nil, fmt.Errorf("the answer has an embedding with the unexpected index %d", i)
		}
		if n := len(item.Embedding); n == 0 || n > maxDimensions || n != len(answer.Data[0].Embedding) {
			return nil, fmt.Errorf("embedding %d has %d dimensions, but all must have the same number, from 1 to %d", i, n, maxDimensions)
		}
		vectors[i] = quantize(item.Embedding)
	}
	return vectors, nil
}

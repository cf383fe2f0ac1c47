package search

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"time"
)

const (
	batchSize = 32
	// maxEmbeddedBytes keeps a tool's text within the 512 tokens that small models accept.
	maxEmbeddedBytes = 1200
	// A search waits queryPatience for the endpoint, and after a failure leaves it alone for restAfterFailure.
	queryPatience    = 1500 * time.Millisecond
	restAfterFailure = 15 * time.Second
)

// A Cache keeps vectors between runs. An error or an empty value from Get is a miss.
type Cache interface {
	Get(ctx context.Context, key string) ([]byte, error)
	Put(ctx context.Context, key string, value []byte) error
}

// Embed gets each tool's vector from the cache, which may be nil, or else from the configured
// endpoint; without an endpoint it does nothing. Search uses the built-in embedder until all
// vectors have arrived. After an error, call Embed again: it goes on from what is cached.
func (ix *Index) Embed(ctx context.Context, cache Cache) error {
	if ix.endpoint == nil || len(ix.docs) == 0 || ix.embedded.Load() != nil {
		return nil
	}
	vectors := make([]denseVector, len(ix.docs))
	if cache != nil {
		for i, doc := range ix.docs {
			if data, err := cache.Get(ctx, ix.endpoint.cacheKey(embeddedText(doc))); err == nil {
				vectors[i] = decodeVector(data)
			} else if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	// Vectors of another length are from a model since replaced under the same name.
	dimensions, confirmed := len(vectors[0].values), false
	var cacheErr error
	for {
		batch, texts := ix.nextBatch(vectors, dimensions)
		if len(batch) == 0 {
			break
		}
		fetched, err := ix.endpoint.embed(ctx, texts)
		if err != nil {
			return err
		}
		if n := len(fetched[0].values); confirmed && n != dimensions {
			return fmt.Errorf("search.embedder: the endpoint sent vectors of %d and of %d dimensions; it must serve one model", dimensions, n)
		}
		dimensions, confirmed = len(fetched[0].values), true
		for i, doc := range batch {
			vectors[doc] = fetched[i]
			if cache != nil && cacheErr == nil {
				cacheErr = cache.Put(ctx, ix.endpoint.cacheKey(texts[i]), fetched[i].encode())
			}
		}
	}
	ix.embedded.CompareAndSwap(nil, &denseSpace{vectors, cache})
	if cacheErr != nil {
		return fmt.Errorf("search.embedder: the vectors are in use, but could not be saved: %w", cacheErr)
	}
	return nil
}

// nextBatch returns tools that still need a vector of the given length, and their texts.
func (ix *Index) nextBatch(vectors []denseVector, dimensions int) (docs []int, texts []string) {
	for doc, v := range vectors {
		if v.values == nil || len(v.values) != dimensions {
			docs, texts = append(docs, doc), append(texts, embeddedText(ix.docs[doc]))
			if len(docs) == batchSize {
				break
			}
		}
	}
	return docs, texts
}

func embeddedText(doc Doc) string {
	return clip(doc.Server+" "+doc.Name+": "+doc.Definition.Get("description").Str(), maxEmbeddedBytes)
}

// cacheKey is a fingerprint of everything that a vector depends on.
func (e *endpoint) cacheKey(text string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", e.URL, e.Model, text)))
}

// embedQuery returns the endpoint's vector for a query, or nil if the search must do without.
func (ix *Index) embedQuery(ctx context.Context, query string) *denseVector {
	if ix.embedded.Load() == nil || ix.share(true) == 0 || time.Now().UnixNano() < ix.endpoint.retryAt.Load() {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	vector, err := ix.fetchQuery(bounded, query)
	if err != nil && ctx.Err() == nil {
		ix.endpoint.retryAt.Store(time.Now().Add(restAfterFailure).UnixNano())
		slog.WarnContext(ctx, "searching without search.embedder for a while", "error", err)
	}
	return vector
}

func (ix *Index) fetchQuery(ctx context.Context, query string) (*denseVector, error) {
	vectors, err := ix.endpoint.embed(ctx, []string{clip(query, maxEmbeddedBytes)})
	if err != nil {
		return nil, err
	}
	space := ix.embedded.Load()
	if got, want := len(vectors[0].values), len(space.vectors[0].values); got != want {
		if space.cache != nil {
			// The next index then fetches this tool's vector, and sees from its length that the rest are stale.
			// If this fails, the next failed query tries again.
			_ = space.cache.Put(ctx, ix.endpoint.cacheKey(embeddedText(ix.docs[0])), []byte{noVector})
		}
		return nil, fmt.Errorf("search.embedder: the query's vector has %d dimensions and the tools' have %d; if the model was replaced, restart the gateway", got, want)
	}
	return &vectors[0], nil
}

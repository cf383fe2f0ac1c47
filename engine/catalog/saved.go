package catalog

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	savedKind    = "catalog"
	savedVersion = "1"
	// savedFor lets the listings of upstreams and principals that are gone disappear.
	savedFor = 180 * 24 * time.Hour
)

// Save keeps for the next start as much of a listing as its shelf passed, so that it need not be scanned before it is listed.
// It writes only what differs from what is there, and keeps nothing of a listing that holds a secret.
func Save(ctx context.Context, records store.Records, key string, l *upstream.Listing, shelf *Shelf, secrets *redact.Redactor) error {
	var passed [Listed][]rawjson.Value
	var instructions rawjson.Value
	for i := range shelf.Items {
		switch item := &shelf.Items[i]; {
		case item.Poisoned || item.Malformed != "":
		case item.holdsSecret(secrets):
			return records.Delete(ctx, savedKind, key) // without just that item, a read of it could be routed to another upstream
		case item.Kind == Instructions:
			instructions = item.Definition
		default:
			passed[item.Kind] = append(passed[item.Kind], item.Definition)
		}
	}
	fields := []rawjson.Field{
		rawjson.F("version", rawjson.Value(savedVersion)),
		rawjson.F("scanner", rawjson.String(shelf.scanKey)),
		rawjson.F("revision", rawjson.String(string(l.Revision))),
		rawjson.F("capabilities", l.Capabilities),
		rawjson.F("instructions", instructions),
	}
	for kind, definitions := range passed {
		fields = append(fields, rawjson.F(Kind(kind).ListKey(), rawjson.Array(definitions...)))
	}
	record := rawjson.Object(fields...)
	if old, err := records.Get(ctx, savedKind, key); err != nil || string(old) == string(record) {
		return err
	}
	return records.Put(ctx, savedKind, key, record, savedFor)
}

// holdsSecret is stricter with resources, since some servers put their connection string in URIs.
func (i *Item) holdsSecret(secrets *redact.Redactor) bool {
	if i.Kind == Resource || i.Kind == Template {
		return !bytes.Equal(secrets.JSON(i.Definition), i.Definition)
	}
	return !bytes.Equal(secrets.Configured(i.Definition), i.Definition)
}

// Restore returns the listing that was saved under the same scanKey, or nil.
// It is only a head start, so one that cannot be read is no error.
func Restore(ctx context.Context, records store.Records, key, scanKey string) *upstream.Listing {
	data, err := records.Get(ctx, savedKind, key)
	record := rawjson.Value(data)
	if err != nil || string(record.Get("version")) != savedVersion || record.Get("scanner").Str() != scanKey ||
		!jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return nil
	}
	l := &upstream.Listing{
		Revision:     wire.Revision(record.Get("revision").Str()),
		Capabilities: record.Get("capabilities"),
		Instructions: record.Get("instructions").Str(),
	}
	for key, definitions := range record.Members() { // one pass, since the tools may be megabytes
		for kind, list := range lists(l) {
			if string(key) == Kind(kind).ListKey() {
				*list = slices.Collect(definitions.Elements())
			}
		}
	}
	return l
}

func lists(l *upstream.Listing) [Listed]*[]rawjson.Value {
	return [...]*[]rawjson.Value{&l.Tools, &l.Prompts, &l.Resources, &l.Templates}
}

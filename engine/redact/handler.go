package redact

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

// Handler returns a handler that redacts each record before next sees it.
// It asks current for every record, so a reload's secrets apply to loggers made before it.
func Handler(next slog.Handler, current func() *Redactor) slog.Handler {
	return &handler{next: next, current: current}
}

type handler struct {
	next    slog.Handler
	current func() *Redactor
	scopes  []scope
}

// scope is one call of WithGroup or WithAttrs.
type scope struct {
	group string
	attrs []slog.Attr
}

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler { return h.with(scope{attrs: attrs}) }
func (h *handler) WithGroup(name string) slog.Handler       { return h.with(scope{group: name}) }

func (h *handler) with(s scope) slog.Handler {
	return &handler{h.next, h.current, append(slices.Clip(h.scopes), s)}
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	r, next := h.current(), h.next
	for _, s := range h.scopes {
		if s.group != "" {
			next = next.WithGroup(s.group)
		} else {
			next = next.WithAttrs(r.attrs(s.attrs))
		}
	}
	clean := slog.NewRecord(record.Time, record.Level, r.Text(record.Message), record.PC)
	record.Attrs(func(a slog.Attr) bool {
		clean.AddAttrs(r.attr(a))
		return true
	})
	return next.Handle(ctx, clean)
}

func (r *Redactor) attrs(attrs []slog.Attr) []slog.Attr {
	clean := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		clean[i] = r.attr(a)
	}
	return clean
}

func (r *Redactor) attr(a slog.Attr) slog.Attr {
	v := a.Value.Resolve()
	switch kind := v.Kind(); {
	case kind != slog.KindBool && SecretName(a.Key):
		v = slog.StringValue(Mark)
	case kind == slog.KindString:
		v = slog.StringValue(r.Text(v.String()))
	case kind == slog.KindGroup:
		v = slog.GroupValue(r.attrs(v.Group())...)
	case kind == slog.KindAny && v.Any() != nil:
		// Only the text that was checked goes on: a handler could find more in the value itself.
		v = slog.StringValue(r.Text(describe(v.Any())))
	}
	return slog.Attr{Key: a.Key, Value: v}
}

func describe(v any) string {
	switch v := v.(type) {
	case rawjson.Value:
		return string(v)
	case []byte:
		return string(v)
	}
	return fmt.Sprintf("%+v", v)
}

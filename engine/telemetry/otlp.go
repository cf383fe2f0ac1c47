package telemetry

import (
	"encoding/binary"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// This file writes the part of OTLP that our spans use: string attributes, and no events or links.
// The generated types would bring in protobuf reflection and gRPC, which every start would pay for.
// Field numbers are those of opentelemetry/proto/trace/v1/trace.proto, and a test decodes with those types.

// encodeSpans returns an ExportTraceServiceRequest. The spans, of which there is at least one, share a tracer.
func encodeSpans(spans []sdktrace.ReadOnlySpan) []byte {
	scope := spans[0].InstrumentationScope()
	scopeSpans := make(message, 0, 400*len(spans)).bytes(1, message{}.text(1, scope.Name).text(2, scope.Version))
	var span message
	for _, s := range spans {
		span = span[:0].span(s)
		scopeSpans = scopeSpans.bytes(2, span)
	}
	resource := message{}.attributes(1, spans[0].Resource().Attributes())
	return message{}.bytes(1, message{}.bytes(1, resource).bytes(2, scopeSpans))
}

// message is a protocol buffer. Each method appends one field.
type message []byte

// The wire types.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5
)

// The values of SpanFlags and StatusCode.
const (
	flagKnowsParent  = 0x100
	flagRemoteParent = 0x200
	statusCodeError  = 2
)

func (m message) span(s sdktrace.ReadOnlySpan) message {
	self := s.SpanContext()
	traceID, spanID, parentID := self.TraceID(), self.SpanID(), s.Parent().SpanID()
	m = m.bytes(1, traceID[:]).bytes(2, spanID[:]).text(3, self.TraceState().String())
	flags := uint32(self.TraceFlags()) | flagKnowsParent
	if parentID.IsValid() {
		m = m.bytes(4, parentID[:])
		flags |= flagRemoteParent
	}
	m = m.text(5, s.Name()).varint(6, uint64(s.SpanKind()))
	m = binary.LittleEndian.AppendUint64(m.tag(7, wireFixed64), uint64(s.StartTime().UnixNano()))
	m = binary.LittleEndian.AppendUint64(m.tag(8, wireFixed64), uint64(s.EndTime().UnixNano()))
	m = m.attributes(9, s.Attributes())
	if status := s.Status(); status.Code == codes.Error {
		m = m.bytes(15, message{}.text(2, status.Description).varint(3, statusCodeError))
	}
	return binary.LittleEndian.AppendUint32(m.tag(16, wireFixed32), flags)
}

func (m message) attributes(field uint64, attrs []attribute.KeyValue) message {
	pair, value := make(message, 0, 128), make(message, 0, 128)
	for _, attr := range attrs {
		value = value[:0].text(1, attr.Value.AsString())
		pair = pair[:0].text(1, string(attr.Key)).bytes(2, value)
		m = m.bytes(field, pair)
	}
	return m
}

func (m message) tag(field, wire uint64) message {
	return binary.AppendUvarint(m, field<<3|wire)
}

func (m message) varint(field, value uint64) message {
	return binary.AppendUvarint(m.tag(field, wireVarint), value)
}

func (m message) bytes(field uint64, value []byte) message {
	return append(binary.AppendUvarint(m.tag(field, wireBytes), uint64(len(value))), value...)
}

// text repairs its value, because one string that is not UTF-8 makes a collector refuse the whole batch.
func (m message) text(field uint64, value string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(value, "\uFFFD")))
}

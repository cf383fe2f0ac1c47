package engine

import (
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/scan"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// screenNotice returns the params of a server's notification as a host may get them, or nil if it gets none.
// It runs on the server's reader, so only strong evidence counts, and no classifier is asked.
func (g *Gateway) screenNotice(table *Table, u *schema.Upstream, id string, f *wire.Frame) rawjson.Value {
	params := f.Params
	if u.Scan.Results == schema.ScanWithhold {
		if report := table.scanner.Result(id, params); report.Level == scan.Strong {
			g.telemetry.Finding("result", report.Level.String())
			return withoutText(f, report)
		}
	}
	if u.Scan.RedactSecrets {
		return table.Redactor.Result(params)
	}
	return params
}

// withoutText rebuilds a notification from what cannot hold words.
func withoutText(f *wire.Frame, report scan.Report) rawjson.Value {
	notice := rawjson.String("mcp-gateway: this message is withheld: scanning found signs of prompt injection in it (" + strings.Join(report.Rules(), ", ") + ")")
	number := func(key string) rawjson.Field {
		if value := f.Params.Get(key); len(value) > 0 && (value[0] == '-' || '0' <= value[0] && value[0] <= '9') {
			return rawjson.F(key, value)
		}
		return rawjson.F(key, nil)
	}
	switch f.Method {
	case wire.Progress:
		return rawjson.Object(number("progress"), number("total"), rawjson.F("message", notice))
	case wire.LogMessage:
		return rawjson.Object(rawjson.F("level", wire.ParseLogLevel(f.Params.Get("level")).JSON()), rawjson.F("data", notice))
	}
	return nil
}

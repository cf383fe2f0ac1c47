package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/scan"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	withheldKind, withheldIndexKey = "withheld", "index"
	withheldVersion                = 1
	// The oldest withheld results give way past any of these.
	withheldFor      = 7 * 24 * time.Hour
	maxWithheld      = 200
	maxWithheldBytes = 256 << 20
)

// Withheld describes a result that scanning kept from a model. Its text comes from a server.
type Withheld struct {
	// ID is the call's.
	ID        string         `json:"id"`
	Time      time.Time      `json:"time"`
	Tool      string         `json:"tool"`
	Principal string         `json:"principal"`
	Score     int            `json:"score"`
	Findings  []scan.Finding `json:"findings"`
	Bytes     int            `json:"bytes"`
}

type withheldIndex struct {
	Version int        `json:"version"`
	Results []Withheld `json:"results"`
}

func decodeWithheld(data []byte) ([]Withheld, error) {
	index := withheldIndex{Version: withheldVersion}
	if data != nil {
		if err := json.Unmarshal(data, &index); err != nil {
			return nil, fmt.Errorf("the list of withheld results is damaged: %w", err)
		}
	}
	if index.Version != withheldVersion {
		return nil, fmt.Errorf("withheld results are in format %d, which needs a newer mcp-gateway", index.Version)
	}
	return slices.DeleteFunc(index.Results, func(w Withheld) bool { return time.Since(w.Time) > withheldFor }), nil
}

func (s *State) keepWithheld(ctx context.Context, table *Table, call *audit.Call, f *wire.Frame, report scan.Report) error {
	body := f.Result
	if body == nil {
		body = f.Error
	}
	body = table.Redactor.JSON(body)
	kept := Withheld{
		ID: call.ID, Time: time.Now(), Tool: table.Redactor.Prefix(call.Namespace+":"+call.Name, 500), Principal: call.Principal,
		Score: report.Score, Findings: redactFindings(table, report.Findings), Bytes: len(body),
	}
	records := s.Store.Records
	if err := records.Put(ctx, withheldKind, kept.ID, body, withheldFor); err != nil {
		return err
	}
	var dropped []Withheld
	err := records.Update(ctx, withheldKind, withheldIndexKey, withheldFor, func(old []byte) ([]byte, error) {
		results, err := decodeWithheld(old)
		if err != nil {
			return nil, err
		}
		results = append(results, kept)
		first := len(results) - 1
		for size := kept.Bytes; first > 0 && len(results)-first < maxWithheld && size+results[first-1].Bytes <= maxWithheldBytes; first-- {
			size += results[first-1].Bytes
		}
		dropped = results[:first]
		return json.Marshal(withheldIndex{withheldVersion, results[first:]})
	})
	for _, w := range dropped {
		if err == nil {
			err = records.Delete(ctx, withheldKind, w.ID)
		}
	}
	return err
}

func redactFindings(table *Table, findings []scan.Finding) []scan.Finding {
	redacted := make([]scan.Finding, len(findings))
	for i, finding := range findings {
		finding.Excerpt = table.Redactor.Text(finding.Excerpt)
		redacted[i] = finding
	}
	return redacted
}

// WithheldResults lists the results that are kept, oldest first.
func (s *State) WithheldResults(ctx context.Context) ([]Withheld, error) {
	data, err := s.Store.Records.Get(ctx, withheldKind, withheldIndexKey)
	if err != nil {
		return nil, err
	}
	return decodeWithheld(data)
}

// WithheldResult returns the result or error that a call gave, or nil if it is not kept.
func (s *State) WithheldResult(ctx context.Context, callID string) (rawjson.Value, error) {
	if callID == withheldIndexKey {
		return nil, nil
	}
	return s.Store.Records.Get(ctx, withheldKind, callID)
}

package notify

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/redact"
)

// maxField cuts each text of an event, which bounds the queue's memory and a message's size.
const maxField = 2 << 10

// bounded returns e with its time set, and its texts cut and copied.
func (e Event) bounded() Event {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Time = e.Time.UTC()
	for _, s := range []*string{&e.Tool, &e.Principal, &e.Reason, &e.Detail, &e.MatchedRule, &e.CallID, &e.ApprovalID, &e.ApprovalURL, &e.Command} {
		if len(*s) > maxField {
			*s = fmt.Sprintf("%s…[cut: %d bytes]", strings.ToValidUTF8((*s)[:maxField], ""), len(*s))
		} else {
			*s = strings.Clone(*s)
		}
	}
	return e
}

func webhookBody(p *post) []byte {
	body, _ := json.Marshal(struct { // strings and numbers cannot fail
		Version int `json:"version"`
		Event
		Count int `json:"count"`
	}{1, p.event, p.count})
	return body
}

// slackBody turns off markup, link detection and previews: the text comes from models and
// servers, and must not mention anyone, pose as the gateway or make Slack fetch a URL.
func slackBody(p *post) []byte {
	e := p.event
	title := "Quarantined"
	switch e.Type {
	case Approval:
		title = "Approval needed"
	case Denial:
		title = "Denied"
	}
	lines := []string{"mcp-gateway: " + title + ": " + slackText(e.Tool)}
	if p.count > 1 {
		lines[0] += fmt.Sprintf(" (the latest of %d denials)", p.count)
	}
	for _, field := range [][2]string{
		{"Principal", e.Principal}, {"Reason", e.Reason}, {"Rule", e.MatchedRule}, {"Detail", e.Detail},
		{"Approval", e.ApprovalID}, {"Run", e.Command}, {"Open", e.ApprovalURL},
	} {
		if field[1] != "" {
			lines = append(lines, field[0]+": "+slackText(field[1]))
		}
	}
	body, _ := json.Marshal(struct {
		Text        string `json:"text"`
		Markup      bool   `json:"mrkdwn"`
		Parse       string `json:"parse"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: strings.Join(lines, "\n"), Parse: "none"})
	return body
}

func slackText(s string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(redact.Visible(s))
}

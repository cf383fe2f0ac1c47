package wire

import (
	"strings"
	"testing"
)

func TestALongRemoteErrorIsNotCutInsideAWord(t *testing.T) {
	lead := strings.Repeat("word ", maxQuoted/5-2)
	for message, want := range map[string]string{
		"short":                          "short",
		lead + "a-secret-across-the-cut": lead + "…",
		strings.Repeat("語", maxQuoted+1): strings.Repeat("語", maxQuoted) + "…",
	} {
		if got := (&RemoteError{Code: 1, Message: message}).Error(); got != want+" (code 1)" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

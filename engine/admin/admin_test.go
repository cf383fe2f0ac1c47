package admin

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// The API is tested through the binary, in tests/. These are the parts that need a clock of their own, or the page's source.

type terminal struct {
	*Links
	code string
}

func newTerminal() *terminal {
	term := new(terminal)
	term.Links = NewLinks("", func(link string) { term.code = strings.TrimPrefix(link, "#login=") })
	return term
}

func posted(body string) *request {
	return &request{Request: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))}
}

func (term *terminal) use(code string) (login, error) {
	return term.login(posted(fmt.Sprintf(`{"code":%q}`, code)))
}

func TestLinksExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := newTerminal()
		term.Show()
		first := term.code
		if _, err := term.resend(nil); err != nil || term.code != first {
			t.Errorf("asking for a link voided the one that was waiting: %v", err)
		}
		if _, err := term.resend(nil); err == nil {
			t.Error("two links were printed at once")
		}
		time.Sleep(LinkLifetime + time.Second)
		if _, err := term.use(first); err == nil {
			t.Error("an expired link logged in")
		}
		if _, err := term.resend(nil); err != nil || term.code == first {
			t.Errorf("no new link was printed: %v", err)
		}
		if _, err := term.use(term.code); err != nil {
			t.Error(err)
		}
	})
}

func TestOldestLoginGivesWay(t *testing.T) {
	term := newTerminal()
	var tokens []string
	for range maxLogins + 1 {
		term.Show()
		reply, err := term.use(term.code)
		if err != nil {
			t.Fatal(err)
		}
		tokens = append(tokens, reply.Token)
	}
	for i, token := range tokens {
		if _, err := term.Authenticate(t.Context(), "bearer "+token); (err != nil) != (i == 0) {
			t.Errorf("login %d: %v", i, err)
		}
	}
}

func TestPageIsSelfContained(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|document\.cookie|https?://`)
	files, err := fs.Glob(page, "page/*")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/{file...}", servePage)
	for _, file := range files {
		served := httptest.NewRecorder()
		mux.ServeHTTP(served, httptest.NewRequest(http.MethodGet, strings.TrimSuffix(strings.TrimPrefix(file, "page"), "index.html"), nil))
		if mediaType := served.Header().Get("Content-Type"); served.Code != http.StatusOK || strings.HasPrefix(mediaType, ";") {
			t.Errorf("%s: status %d, type %q", file, served.Code, mediaType)
		}
		if found := forbidden.FindString(strings.ReplaceAll(served.Body.String(), "http://www.w3.org/2000/svg", "")); found != "" {
			t.Errorf("%s has %s", file, found)
		}
	}
}

func FuzzInput(f *testing.F) {
	f.Add("since=1h&decision=DENY", `{"for":"1h","reason":"fine"}`)
	f.Add("since=2027-01-31T09:00:00Z&%zz", `{"for":"-1s"}`)
	f.Fuzz(func(t *testing.T, rawQuery, body string) {
		q := newQuery(rawQuery)
		q.moment("since", time.Now(), time.Time{})
		if choice := q.oneOf("decision", "deny"); q.finish() == nil && choice != "" && choice != "deny" {
			t.Errorf("%q passed as a decision", choice)
		}
		if d, err := decision(posted(body), false); err == nil && (d.For != 0 || len(d.Reason) > maxReason) {
			t.Errorf("%q passed as a denial", body)
		}
	})
}

package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// LinkLifetime is how long an unused link logs in.
	LinkLifetime = 10 * time.Minute
	// resendPause keeps anyone who can reach the port from flooding the terminal.
	resendPause = 3 * time.Second
	// Past maxLogins, the oldest is logged out.
	maxLogins = 64
)

// Links is the [Gate] of a dashboard on a person's own machine. Whoever can read its
// terminal gets a link, which is exchanged once for a token that lasts as long as the process.
type Links struct {
	pageURL string
	show    func(link string)

	mu      sync.Mutex
	code    string // "" once used
	expires time.Time
	resent  time.Time
	logins  [][sha256.Size]byte
}

// NewLinks returns a gate that tells its links to show, one at a time.
func NewLinks(pageURL string, show func(link string)) *Links {
	return &Links{pageURL: pageURL, show: show}
}

// Show shows the link that is waiting to be used, or else a new one.
func (l *Links) Show() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.code == "" || time.Now().After(l.expires) {
		l.code, l.expires = rand.Text(), time.Now().Add(LinkLifetime)
	}
	// A fragment is not sent with a request, so neither a log nor a link preview gets the code.
	l.show(l.pageURL + "#login=" + l.code)
}

// Authenticate lets in the tokens that links were exchanged for.
func (l *Links) Authenticate(_ context.Context, authorization string) (*schema.Caller, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.logins, bearerDigest(authorization)) {
		return nil, unauthorized("log in with a link from the terminal that runs the dashboard")
	}
	return &schema.Caller{ID: schema.LocalPrincipal, Admin: true}, nil
}

func bearerDigest(authorization string) [sha256.Size]byte {
	scheme, token, _ := strings.Cut(authorization, " ")
	return sha256.Sum256([]byte(strings.ToLower(scheme) + " " + token))
}

type login struct {
	Token string `json:"token"`
}

func (l *Links) login(r *request) (login, error) {
	body, err := decode[struct {
		Code string `json:"code"`
	}](r, maxBody)
	if err != nil {
		return login{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.code == "" || time.Now().After(l.expires) || subtle.ConstantTimeCompare([]byte(body.Code), []byte(l.code)) != 1 {
		return login{}, unauthorized("this link has been used or has expired")
	}
	token := rand.Text()
	l.code = ""
	l.logins = append(l.logins[max(0, len(l.logins)+1-maxLogins):], bearerDigest("Bearer "+token))
	return login{token}, nil
}

func (l *Links) resend(*request) (done, error) {
	l.mu.Lock()
	tooSoon := time.Since(l.resent) < resendPause
	if !tooSoon {
		l.resent = time.Now()
	}
	l.mu.Unlock()
	if tooSoon {
		return done{}, refusef(http.StatusTooManyRequests, "a link was printed a moment ago; look in the terminal")
	}
	l.Show()
	return done{}, nil
}

func (l *Links) logout(r *request) (done, error) {
	own := bearerDigest(r.Header.Get("Authorization"))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logins = slices.DeleteFunc(l.logins, func(digest [sha256.Size]byte) bool { return digest == own })
	return done{}, nil
}

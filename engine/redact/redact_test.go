package redact

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// body is made-up key material. Keys are put together here so that no scanner takes this file for a leak.
const body = "Zq8Lm2Xv9Rt4Bn7Kc1Wd5Hy3Jf6Gs0PaUe8Oi2"

func pem(label, newline string) string {
	return strings.Join([]string{"-----BEGIN " + label + "-----", body + body, body + "+/", "Ab==", "-----END " + label + "-----"}, newline)
}

var credentials = map[string]string{
	"AWS":              "AKIA" + strings.ToUpper(body[:16]),
	"AWS session":      "ASIA" + strings.ToUpper(body[:16]),
	"GitHub":           "ghp_" + body[:36],
	"GitHub app":       "ghs_" + body[:36],
	"GitHub fine":      "github_pat_" + body[:22] + "_" + body,
	"Slack bot":        "xoxb-" + "1234567890-1234567890-" + body[:24],
	"Slack app":        "xapp-" + "1-A01-" + body,
	"Google":           "AIza" + body[:35],
	"Google OAuth":     "ya29." + body + "-" + body,
	"sk":               "sk-" + body,
	"sk project":       "sk-proj-" + body + "_" + body,
	"sk with a vendor": "sk-ant-api03-" + body,
	"Stripe":           "sk_live_" + body[:24],
	"JWT":              "eyJ" + body[:17] + ".eyJ" + body + "." + body,
	"PEM":              pem("PRIVATE KEY", "\n"),
	"PEM with CRLF":    pem("RSA PRIVATE KEY", "\r\n"),
	"PEM, escaped":     pem("OPENSSH PRIVATE KEY", `\n`),
	"PEM on one line":  pem("EC PRIVATE KEY", " "),
}

func TestFormatsInAnySetting(t *testing.T) {
	var r *Redactor
	for name, secret := range credentials {
		for _, setting := range []string{"§", "use §.", `"§"`, "a=§&b=1", "(§)", "é§ é", `x\n§`, "q%20§", "§\n§"} {
			text, want := strings.ReplaceAll(setting, "§", secret), strings.ReplaceAll(setting, "§", Mark)
			if got := r.Text(text); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
			if got := r.Result(rawjson.String(text)).Str(); got != want {
				t.Errorf("%s in a result: got %q, want %q", name, got, want)
			}
		}
	}
}

// Each case has its secret between « and ».
var marked = []string{
	"DSN=root:«hunter2»@tcp(db:3306)/app",
	"Authorization: Bearer «abc123def»", "authorization: Basic «dXNlcjpwYXNz»", "Authorization: «opaque»",
	`curl -H "Authorization: token «abc123»" https://example.com`, "Proxy-Authorization: Negotiate «YIIabc==»",
	`{"Authorization":"«Bearer abc123»"}`, "send bearer «a1b2c3d4e5» with it",
	"x-api-key: «abc123»", "X-API-Key:«abc123»", `-H 'x-api-key: «abc»' -d @f`, "Cookie: «a=1; b=2»",
	"password=«hunter2»", "export DB_PASSWORD=«hunter2»; psql", `API_KEY="«two words»" run`, "client_secret: «abc»",
	"aws_secret_access_key = «wJal/K7MD+bPx»", "PGPASSWORD=«x» psql", `"apiKey": "«abc»", "n": 1`, `{\"token\":\"«abc»\"}`,
	"Server=db;Pwd=«p4ss»;Port=1", "password: «correct»", "SECRET_KEY_BASE=«abc»", "accessToken := \"«abc»\"",
	"const token = '«abc»'", "wallet password = «abc»", "mysql --password «hunter2» db", "cli --api-key=«abc» list", "curl -u admin:«hunter2» https://example.com",
	"https://«user:p4ss»@example.com/a", "postgres://«app:p@ss»@db:5432/x", "redis://«:p4ss»@cache", "https://«tok3n»@example.com",
	"https://example.com/?access_token=«abc»&page=2", "https://example.com/a?sv=1&sig=«abc%3D»", "https://example.com/?key=«abc»",
	"https://example.com/?X-Amz-Signature=«abc»&x=1", "https://hooks.slack.com/«services/T0/B0/abc»",
	// Redaction must not hide from an approver what a command does.
	"TOKEN=«x»;rm -rf ~", "TOKEN=«x»$(rm -rf ~)", `TOKEN="«x» $(rm -rf ~)"`, "password=«x»|sh", "«-----BEGIN PRIVATE KEY-----»; rm -rf ~; -----END PRIVATE KEY-----",
}

func TestSecretsKnownByContext(t *testing.T) {
	for _, text := range marked {
		before, rest, _ := strings.Cut(text, "«")
		secret, after, _ := strings.Cut(rest, "»")
		if got := builtin().Text(before + secret + after); got != before+Mark+after {
			t.Errorf("%s became %s", text, got)
		}
	}
}

var ordinaryText = []string{
	"", "The bearer of this letter may use bearer tokens.", "Bearer authentication is described below", `Bearer realm="api"`,
	"max_tokens=4096 temperature=0.2", "key=value", "sort_key: name", "next_page_token=abc", "secret_name: db", "PWD=/home/me",
	"task-management-for-teams-2024-edition", "sk-learn-for-absolute-beginners", "risk-assessment-1234567890abcdef", "ASIAN MARKETS", "AKIA",
	"invalid token: expired", "secrets:list", "if password == input {", "auth::login", "const auth = createAuth(x)", "auth: true", "TOKEN= make", "token=${TOKEN}",
	"git@github.com:a/b.git", "ssh://git@example.com/a", "https://example.com/@me", "https://example.com:8080/a?b=c@d", "me@example.com",
	"docker run -u 1000:1000 image", "git push -u origin main", "psql --no-password db", "/home/me/.ssh/id_rsa", `C:\Users\me\token.txt`,
	"9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08", "123e4567-e89b-12d3-a456-426614174000", "2027-01-04T10:00:00Z",
	pem("CERTIFICATE", "\n"), pem("PUBLIC KEY", "\n"), "eyJhbGciOiJIUzI1NiJ9 is a header", "パスワードを変更してください", "author: Ada", "compass=north",
	"echo a:b; rm x@tcp(y)", "app@tcp(db:3306)/app",
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	r := builtin()
	for _, text := range ordinaryText {
		if got := r.Text(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	args := rawjson.Value(`{"path":"/work/a.txt","url":"https://example.com/?q=1","n":[1,2]}`)
	if n := testing.AllocsPerRun(10, func() { r.JSON(args) }); n > 0 {
		t.Errorf("clean arguments cost %v allocations", n)
	}
}

func TestConfiguredSecretsAndPatterns(t *testing.T) {
	r, diagnostics := New([]string{`p@ss "word"/1`, "Bearer opaque-value", "true", "abcdefgh", "efghijkl", "-----BEGIN X-----\r\nthe-second-line\r\nshort"},
		[]schema.Text{{Value: `EMP-\d{4}`}, {Value: "("}, {Value: "x*"}})
	if len(diagnostics) != 2 {
		t.Errorf("diagnostics: %v", diagnostics)
	}
	for text, want := range map[string]string{
		`a p@ss "word"/1 b`: "a § b", "?q=p%40ss+%22word%22%2F1": "?q=§", `p@ss \"word\"/1`: "§",
		"got opaque-value": "got §", "true": "true", "abcdefghijkl!": "§!", "EMP-1234, EMP-12": "§, EMP-12",
		"the-second-line": "§", "short": "short",
	} {
		if got := r.Text(text); got != strings.ReplaceAll(want, "§", Mark) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestConfiguredSparesExamplesAndPlainWords(t *testing.T) {
	r, _ := New([]string{"postgres", "plum-orchard-77"}, nil)
	const rest = ` in postgres://user:password@host","token":"example"}`
	if got := r.Configured(rawjson.Value(`{"description":"plum-orchard-77` + rest)); string(got) != `{"description":"`+Mark+rest {
		t.Errorf("got %s", got)
	}
}

func TestJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"password": "a", "n": 1.50, "max_tokens": 5}`:          `{"password": "§", "n": 1.50, "max_tokens": 5}`,
		`{"a":[{"apiKey":123},{"credentials":{"u":"a"},"b":2}]}`: `{"a":[{"apiKey":"§"},{"credentials":"§","b":2}]}`,
		`{"pass\u0077ord":"a","auth":true,"token":null}`:         `{"pass\u0077ord":"§","auth":true,"token":null}`,
		`{"text":"\u0067hp_` + body + `\n"}`:                     `{"text":"§\n"}`,
		`{"ghp_` + body + `":1}`:                                 `{"§":1}`,
		`["--token","abc","--name","x"]`:                         `["--token","§","--name","x"]`,
		`[{"name":"DB_PASSWORD","value":"a"}]`:                   `[{"name":"DB_PASSWORD","value":"§"}]`,
		`[{"value":"a","name":"DB_PASSWORD"}]`:                   `[{"value":"§","name":"DB_PASSWORD"}]`,
		`[{"name":"PORT","value":"1"},"password"]`:               `[{"name":"PORT","value":"1"},"password"]`,
	} {
		if got := builtin().JSON(rawjson.Value(text)); string(got) != strings.ReplaceAll(want, "§", Mark) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestResultKeepsCodeAndImages(t *testing.T) {
	result := rawjson.Value(`{"password":"a","text":"token = getToken()","data":"` + strings.Repeat(body, 9) + "/AIza" + body + `"}`)
	if got := builtin().Result(result); !bytes.Equal(got, result) {
		t.Errorf("got %s", got)
	}
}

func TestCutNeverShowsPartOfASecret(t *testing.T) {
	for name, secret := range credentials {
		text := "éé " + secret + " end"
		for n := range len(text) {
			if got := builtin().Prefix(text, n); !strings.HasPrefix("éé "+Mark+" end", got) || !utf8.ValidString(got) {
				t.Fatalf("%s, cut at %d: %q", name, n, got)
			}
		}
	}
}

func TestHandler(t *testing.T) {
	var out bytes.Buffer
	var current *Redactor
	log := slog.New(Handler(slog.NewJSONHandler(&out, nil), func() *Redactor { return current })).With("early", "s3cret-1").WithGroup("g")
	current, _ = New([]string{"s3cret-1"}, nil)
	log.Info("saw s3cret-1", "error", errors.New("dial s3cret-1"), "token", 4242424242, "n", 7, "raw", []byte("s3cret-1"),
		slog.Group("in", "url", "https://u:s3cret@h"), "struct", struct{ A string }{"s3cret-1"})
	if got := out.String(); strings.Contains(got, "s3cret") || strings.Count(got, Mark) != 7 || !strings.Contains(got, `"n":7`) {
		t.Error(got)
	}
}

func TestVisible(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 日本語 😀": "plain é 日本語 😀", "a\nb\r\t": `a\nb\r\t`, "\x1b[2K\x7f\u009b": `\x1b[2K\x7f\u009b`, "\xff": `\xff`,
		"a\u202eb\u200b": `a\u202eb\u200b`, "\U000e0041\u3164\ufe0f\u00a0": `\U000e0041\u3164\ufe0f\u00a0`,
	} {
		if got := Visible(text); got != want {
			t.Errorf("%q became %s", text, got)
		}
	}
}

func FuzzRedact(f *testing.F) {
	for _, text := range append(append(marked, ordinaryText...), credentials["JWT"], credentials["PEM"], `{"token":[1],"a":"pw=1"}`) {
		f.Add(text, uint(9))
	}
	r, _ := New([]string{"ǂǂknownǂǂ"}, nil)
	f.Fuzz(func(t *testing.T, text string, n uint) {
		r.Prefix(text, int(n%200))
		if got := r.Text(text + "ǂǂknownǂǂ" + text); strings.Contains(got, "ǂǂknownǂǂ") || utf8.ValidString(text) && !utf8.ValidString(got) {
			t.Errorf("Text gave %q", got)
		}
		if got := r.JSON([]byte(text)); json.Valid([]byte(text)) && !json.Valid(got) {
			t.Errorf("JSON gave %s", got)
		}
		if got := Visible(text); strings.ContainsFunc(got, isHidden) || !utf8.ValidString(got) {
			t.Errorf("Visible gave %q", got)
		}
	})
}

// The repeated fragments are those most likely to make a scan quadratic.
func BenchmarkText(b *testing.B) {
	for _, unit := range []string{
		"The quick brown fox, as they say, jumps over the lazy dog. ", "\tif err := run(ctx, a[i:]); err != nil {\n",
		"=", "://", "eyJ-", "sk-", "sk-a-", "bearer ", "bearer bearer-", `token="`, `token=\`, `token="$(a)`, " --token", " -u a:1", "cookie=a;", "auth: key ",
		"-----BEGIN ", "-----BEGIN PRIVATE KEY-----", `\":`, "authorization: a ",
	} {
		text := strings.Repeat(unit, 256<<10/len(unit))
		b.Run(unit[:min(len(unit), 16)], func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				builtin().Text(text)
			}
		})
	}
}

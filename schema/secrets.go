package schema

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// minSecretLength keeps redaction from blanking out every "true" and "8080" in a log.
const minSecretLength = 6

// NamesSecret reports whether a variable, header, flag or parameter is called like a credential.
func NamesSecret(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !IsAlphanumeric(r) })
	if len(words) == 0 {
		return false
	}
	switch words[len(words)-1] {
	case "file", "path", "dir", "url", "uri", "id", "name", "type", "mode", "method", "env", "header", "user", "host", "provider", "limit":
		return false // TOKEN_FILE and AUTH_MODE say where or how, not what
	case "pwd":
		return len(words) > 1 // alone, it is the working directory
	}
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "key", "pat", "pass", "auth", "authorization", "cookie", "sig", "signature", "credential", "credentials":
			return true
		}
		return slices.ContainsFunc([]string{"token", "secret", "password", "passwd", "passphrase", "apikey", "accesskey", "privatekey"},
			func(suffix string) bool { return strings.HasSuffix(word, suffix) })
	})
}

// hasTokenPrefix knows the tokens that announce their issuer.
func hasTokenPrefix(s string) bool {
	return len(s) >= 20 && MadeOf(s, "-_.") && strings.ContainsAny(s, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") && slices.ContainsFunc([]string{
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "sk_live_", "sk_test_", "rk_live_",
		"xoxb-", "xoxp-", "xapp-", "AKIA", "ASIA", "AIza", "hf_", "ntn_", "lin_api_", "eyJ",
	}, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// looksRandom reports whether s has a long run of mixed letters and digits.
func looksRandom(s string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(s, func(r rune) bool { return !IsAlphanumeric(r) }), func(run string) bool {
		return len(run) >= 20 && strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
	})
}

func isPath(s string) bool {
	if strings.HasPrefix(s, "/") {
		return !looksRandom(s) || !MadeOf(s, "/+=") // base64 can start with a slash
	}
	return strings.HasPrefix(s, "~/") || strings.HasPrefix(s, "./") || strings.HasPrefix(s, "../") ||
		len(s) > 2 && s[1] == ':' && (s[2] == '\\' || s[2] == '/')
}

// isOrdinary reports whether s is a word, a number or an address: things that appear in logs for other reasons.
func isOrdinary(s string) bool {
	if host, _, err := net.SplitHostPort(s); err == nil && (host == "localhost" || strings.Contains(host, ".")) {
		s = host
	}
	if len(s) < 8 || net.ParseIP(s) != nil {
		return true
	}
	if looksRandom(s) || hasTokenPrefix(s) {
		return false
	}
	isWord := len(s) <= 16 && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsLetter(r) })
	isHost := strings.Contains(s, ".") && MadeOf(s, ".-_")
	return isWord || isHost
}

func isAuthScheme(word string) bool {
	return slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(word))
}

// secretsIn returns the credentials in a value. named says that its key or variable is called like one.
func secretsIn(value string, named bool) []string {
	if scheme, token, ok := strings.Cut(value, " "); ok && isAuthScheme(scheme) {
		value, named = strings.TrimSpace(token), true
	}
	var found []string
	switch {
	case strings.Contains(value, "://"):
		found = secretsInURL(value)
	case named && !isPath(value), hasTokenPrefix(value):
		found = []string{value}
	}
	return slices.DeleteFunc(found, func(s string) bool {
		return len(s) < minSecretLength || strings.Contains(s, "${") || strings.Contains(s, PrincipalPlaceholder)
	})
}

// secretsInURL works on the text, because a URL that has variables in it does not parse.
func secretsInURL(text string) []string {
	var found []string
	_, text, _ = strings.Cut(text, "://")
	text, query, _ := strings.Cut(text, "?")
	authority, path, _ := strings.Cut(text, "/")
	if userinfo, _, ok := strings.CutLast(authority, "@"); ok {
		if user, password, ok := strings.Cut(userinfo, ":"); ok {
			found = append(found, password)
		} else if !isOrdinary(user) {
			found = append(found, user)
		}
	}
	for segment := range strings.SplitSeq(path, "/") {
		if looksRandom(segment) || hasTokenPrefix(segment) {
			found = append(found, segment)
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); NamesSecret(name) || looksRandom(value) || hasTokenPrefix(value) {
			found = append(found, value)
		}
	}
	for _, s := range slices.Clone(found) {
		if decoded, err := url.PathUnescape(s); err == nil && decoded != s {
			found = append(found, decoded)
		}
	}
	return found
}

// noteExpandedSecret records what a variable holds if that could be a credential.
// Where credentials are usual, anything that is not plainly something else counts.
func (l *loader) noteExpandedSecret(variable, value string, f *field, key string) {
	named := f.secret || NamesSecret(variable) || f.sensitive && (NamesSecret(key) || !isOrdinary(value))
	l.secrets = append(l.secrets, secretsIn(value, named)...)
	// Knowing a webhook's URL is enough to post to it. And here ${ is no reference, but part of a password.
	if f.secret && strings.Contains(value, "://") || named && strings.Contains(value, "${") {
		l.secrets = append(l.secrets, value)
	}
}

// noteLiteralSecrets records and returns the credentials that are written out in text, a part of n.
func (d *decoder) noteLiteralSecrets(n *yaml.Node, text string, secret bool, key string) []string {
	if words := strings.Fields(text); len(words) > 0 {
		name, ok := strings.CutPrefix(words[len(words)-1], "$")
		if ok && isVariableName(name) && name == strings.ToUpper(name) {
			d.diags.Warnf(d.pos(n), "%s has a $NAME, which is passed on as written; only ${NAME} expands", label(key))
			return nil
		}
	}
	found := secretsIn(text, secret || NamesSecret(key))
	d.secrets = append(d.secrets, found...)
	// A flag has no line, and a shell may have expanded it.
	if len(found) > 0 && n.Line > 0 {
		d.diags.Warnf(d.pos(n), "%s seems to hold a secret, written literally; write ${NAME} here and %s", label(key), setVariableHint)
	}
	return found
}

// shown quotes a name for a message, unless it could be a secret that was written in the wrong place.
func shown(name string) string {
	if end := strings.IndexAny(name, ":="); end >= 0 && end < len(name)-1 {
		name = name[:end+1] + "..."
	}
	if len(name) > 64 || looksRandom(name) || hasTokenPrefix(name) {
		return "(not shown)"
	}
	return strconv.Quote(name)
}

// label is like shown, without quotes around a plain key.
func label(key string) string {
	if quoted := shown(key); !MadeOf(key, "-_") || quoted[0] != '"' {
		return quoted
	}
	return key
}

func sendsCredentials(headers map[string]string) bool {
	for name, value := range headers {
		if NamesSecret(name) || len(secretsIn(value, false)) > 0 {
			return true
		}
	}
	return false
}

func (l *loader) warnOfPlainHTTP(pos Pos, rawURL string, credentials bool) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "http" {
		return
	}
	host := strings.ToLower(u.Hostname())
	loopback := host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
	if !loopback && (credentials || u.User != nil || len(secretsInURL(rawURL)) > 0) {
		l.diags.Warnf(pos, "credentials go to this URL unencrypted; use https://")
	}
}

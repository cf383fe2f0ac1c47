package redact

import "strings"

// nameKind says what a name, such as an argument's or a header's, holds.
type nameKind int

const (
	ordinary nameKind = iota
	credential
	password
	authorization
	cookie
	signature // secret in a URL's query, and ordinary elsewhere
)

// SecretName reports whether a value called name is a secret whatever it looks like.
func SecretName(name string) bool {
	kind := classify(name)
	return kind != ordinary && kind != signature
}

// classify goes by a name's last words, however they are joined:
// DB_PASSWORD and x-api-key hold secrets, while max_tokens and secret_name do not.
func classify(name string) nameKind {
	last, rest := lastWord(name)
	var buf [16]byte
	word := fold(&buf, last)
	switch string(word) {
	case "value", "string", "confirm", "confirmation", "hash", "base", "b": // "b" and "base" are left of b64 and base64
		last, rest = lastWord(rest)
		word = fold(&buf, last)
	}
	switch string(word) {
	case "pass", "pw":
		return password
	case "pwd":
		if name == "PWD" { // the working directory
			return ordinary
		}
		return password
	case "authorization":
		return authorization
	case "cookie", "cookies":
		return cookie
	case "sig", "signature":
		return signature
	case "auth", "credential", "credentials", "creds", "jwt", "bearer", "otp", "totp", "cvv", "mnemonic", "sessionid":
		return credential
	case "key", "keys":
		last, _ = lastWord(rest)
		switch string(fold(&buf, last)) {
		case "api", "access", "secret", "private", "signing", "encryption", "account", "session", "master", "auth", "license", "subscription", "app", "client", "service", "admin":
			return credential
		}
		return ordinary
	case "token":
		last, _ = lastWord(rest)
		switch string(fold(&buf, last)) {
		case "page", "next", "continuation", "pagination", "progress", "sync", "cursor":
			return ordinary
		}
		return credential
	}
	if len(word) < len("token") {
		return ordinary
	}
	ends := func(suffixes ...string) bool {
		for _, s := range suffixes {
			if len(word) >= len(s) && string(word[len(word)-len(s):]) == s {
				return true
			}
		}
		return false
	}
	switch {
	case ends("password", "passwords", "passwd", "passphrase", "passcode"):
		return password
	case ends("secret", "secrets", "token", "apikey", "accesskey", "secretkey", "privatekey"):
		return credential
	}
	return ordinary
}

// lastWord splits off the last run of letters, which a capital also begins.
func lastWord(name string) (word, rest string) {
	end := len(name)
	for end > 0 && !isLetter(name[end-1]) {
		end--
	}
	start := end
	for start > 0 && isLower(name[start-1]) {
		start--
	}
	if start == end {
		for start > 0 && isUpper(name[start-1]) {
			start--
		}
	} else if start > 0 && isUpper(name[start-1]) {
		start--
	}
	// PassWord is one word, whatever its capitals say.
	if from := end - len("password"); from >= 0 && from < start && name[end-1]|0x20 == 'd' && strings.EqualFold(name[from:end], "password") {
		start = from
	}
	return name[start:end], name[:start]
}

// fold returns the end of a word of letters, in lower case.
func fold(buf *[16]byte, word string) []byte {
	n := copy(buf[:], word[max(0, len(word)-len(buf)):])
	for i := range n {
		buf[i] |= 0x20
	}
	return buf[:n]
}

func isAuthScheme(word string) bool {
	var buf [16]byte
	switch string(fold(&buf, word)) {
	case "bearer", "basic", "token", "bot", "negotiate", "ntlm", "apikey", "api-key", "key", "dpop", "oauth", "digest", "ssws":
		return true
	}
	return false
}

// assignment finds the value of name=value, name: value or "name": "value", given the separator's offset.
func assignment(s string, sep int) span {
	nameEnd := sep
	for nameEnd > 0 && sep-nameEnd < 32 && isBlank(s[nameEnd-1]) {
		nameEnd--
	}
	quotedName := nameEnd > 0 && isQuote(s[nameEnd-1])
	if quotedName {
		nameEnd = len(strings.TrimRight(s[:nameEnd-1], `\`))
	}
	nameStart := nameEnd
	for nameStart > 0 && nameEnd-nameStart < 48 && isDotted(s[nameStart-1]) {
		nameStart--
	}
	name := s[nameStart:nameEnd]
	kind := classify(name)
	if nameStart > 0 && (s[nameStart-1] == '?' || s[nameStart-1] == '&') && s[sep] == '=' && (kind == signature || name == "key") {
		kind = credential
	}
	if kind == ordinary || kind == signature {
		return span{}
	}
	start := sep + 1
	if hasAnyPrefix(s[sep:], ":=", "=>") {
		start++
	} else if hasAnyPrefix(s[sep:], "==", "::") {
		return span{}
	}
	tight := start
	start = skip(s, start, isBlank)
	if s[sep] == '=' && nameEnd == sep && start > tight { // in a shell, TOKEN= cmd sets nothing and runs cmd
		return span{}
	}
	if start > tight && s[sep] == '=' && declares(s[:nameStart]) && skip(s, start, isLetter) > start { // code, not a literal
		return span{}
	}
	if s[sep] == ':' && !quotedName && kind == credential && start < len(s) && !isQuote(s[start]) {
		if start == tight && !strings.Contains(name, "-") && !strings.Contains(name, "_") { // a tool, as in secrets:list
			return span{}
		}
		word := skip(s, start, isLower)
		inSentence := nameStart >= 2 && s[nameStart-1] == ' ' && isAlnum(s[nameStart-2]) && skip(name, 0, isLower) == len(name)
		if inSentence && word-start < 12 && (word == len(s) || isSpace(s[word]) || s[word] == ':') { // as in "bad token: expired"
			return span{}
		}
	}
	return value(s, start, kind)
}

// declares reports whether s ends in a word that introduces a variable.
func declares(s string) bool {
	for _, word := range [...]string{"const ", "let ", "var "} {
		if strings.HasSuffix(s, word) && startsWord(s, len(s)-len(word)) {
			return true
		}
	}
	return false
}

// flagValue finds the word after a flag such as --password, or curl's -u name:password.
func flagValue(s string, i int) span {
	end := skip(s, i, isURLSafe)
	start := skip(s, end, isBlank)
	if start == end || start == len(s) || s[start] == '-' {
		return span{}
	}
	flag := s[i:end]
	if flag == "-u" || flag == "--user" {
		colon := skip(s, start, func(c byte) bool { return isDotted(c) || c == '@' || isQuote(c) })
		if hasAnyPrefix(s[colon:], ":") && !hasAnyPrefix(s[colon:], "://") {
			if sp := bareValue(s, colon+1); skip(s, sp.start, isDigit) < sp.end { // not docker's uid:gid
				return sp
			}
		}
		return span{}
	}
	if !isSecretFlag(flag) {
		return span{}
	}
	return value(s, start, password)
}

func isSecretFlag(word string) bool {
	return strings.HasPrefix(word, "--") && !strings.HasPrefix(word, "--no-") && skip(word, 0, isURLSafe) == len(word) && SecretName(word)
}

// value finds the extent of the secret that begins at i.
func value(s string, i int, kind nameKind) span {
	if open := skip(s, i, func(c byte) bool { return c == '\\' }); open < len(s) && isQuote(s[open]) {
		return quotedValue(s, open+1, s[i:open+1])
	}
	sp := bareValue(s, i)
	switch word := s[sp.start:sp.end]; {
	case word == "true" || word == "false" || word == "null" || word == "{" || word == "[":
		return span{}
	case (kind == authorization || isAuthScheme(word)) && hasAnyPrefix(s[sp.end:], " "):
		next := bareValue(s, skip(s, sp.end, isBlank))
		if isAuthScheme(word) {
			return next
		}
		if next.end-next.start >= 16 && !strings.Contains(s[next.start:next.end], "://") { // after a scheme unknown to us
			sp.end = next.end
		}
	case kind == cookie:
		for hasAnyPrefix(s[sp.end:], ";") {
			name := skip(s, sp.end+1, isBlank)
			if !hasAnyPrefix(s[skip(s, name, isDotted):], "=") {
				break
			}
			sp.end = bareValue(s, name).end
		}
	}
	return sp
}

// quotedValue runs to the closing quote, unless that would hide what a shell might run.
func quotedValue(s string, start int, quote string) span {
	end := start
	for end < len(s) && s[end] != '\n' && !strings.HasPrefix(s[end:], quote) {
		if s[end] == '\\' {
			end++
		}
		end++
	}
	if end >= len(s) || s[end] == '\n' {
		return bareValue(s, start)
	}
	text := s[start:end]
	if hasExpansion(text) || hasAnyPrefix(text, " ") || strings.ContainsAny(text, " \t") && strings.ContainsAny(text, ";|&") {
		return bareValue(s, start)
	}
	return span{start, end}
}

// bareValue runs to the end of a word, as a shell or a query string would end it.
func bareValue(s string, start int) span {
	for end := start; end < len(s); end++ {
		switch c, rest := s[end], s[end+1:]; {
		case isAlnum(c):
		case c <= ' ', strings.IndexByte("\"'`&;|<>", c) >= 0,
			c == '$' && hasAnyPrefix(rest, "(", "{"),
			c == '\\' && hasAnyPrefix(rest, `"`, `'`, `\"`),
			strings.IndexByte(",)}", c) >= 0 && (rest == "" || isSpace(rest[0]) || isQuote(rest[0])):
			return span{start, end}
		}
	}
	return span{start, len(s)}
}

// hasExpansion reports whether a shell would substitute a command or a variable in s.
func hasExpansion(s string) bool {
	return strings.Contains(s, "`") || strings.Contains(s, "$(") || strings.Contains(s, "${")
}

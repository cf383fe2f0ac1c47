package setup

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

const vaultHeader = "# Secrets for mcp-gateway, as NAME=value. A drop-in refers to one as ${NAME}. Keep this file private.\n"

// vault is the private env file, with what a plan adds to it.
type vault struct {
	path   string
	before []byte // nil if it does not exist
	values map[string]string
	added  []string
}

func openVault(path string) (*vault, error) {
	v := &vault{path: path}
	var err error
	if v.before, err = readFile(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	v.values, err = schema.ParseEnv(path, v.before)
	return v, err
}

// keep stores a secret and returns its variable. The name starts with the namespace
// because the environment wins over the file, and must not stand in by accident.
func (v *vault) keep(namespace, label, secret string) string {
	stem := strings.ToUpper(joinWords("MCP_"+namespace+"_"+label, "_"))
	if !schema.NamesSecret(stem) {
		stem += "_SECRET" // so that the loader has it redacted in logs
	}
	name := freeName(stem, "_", "", func(name string) bool {
		stored, inFile := v.values[name]
		inEnvironment := os.Getenv(name)
		return inFile && stored != secret || inEnvironment != "" && inEnvironment != secret
	})
	if _, inFile := v.values[name]; !inFile {
		v.values[name], v.added = secret, append(v.added, name)
	}
	return name
}

// forget undoes all but the first count additions.
func (v *vault) forget(count int) {
	for _, name := range v.added[count:] {
		delete(v.values, name)
	}
	v.added = v.added[:count]
}

func (v *vault) change() Change {
	c := Change{Path: v.path, Summary: "private; holds the secrets", Creates: v.before == nil, before: v.before, after: withFinalNewline(v.before)}
	if c.Creates {
		c.after = []byte(vaultHeader)
	}
	for _, name := range v.added {
		text := v.values[name]
		switch quoted := strconv.Quote(text); {
		case schema.MadeOf(text, "-_.+/=:@%,"):
		case quoted == `"`+text+`"` && !strings.Contains(text, "'"):
			text = "'" + text + "'"
		default:
			text = quoted
		}
		c.after = fmt.Appendf(c.after, "%s=%s\n", name, text)
	}
	if len(v.added) > 0 {
		c.Summary = "private; now holds " + strings.Join(v.added, ", ")
	}
	return c
}

// hideSecrets replaces each literal credential of s with a reference into the vault.
func (s *server) hideSecrets(v *vault) {
	hide := func(label, name string, text value) value {
		return hideIn(text, name, func(secret string) string { return v.keep(s.namespace, label, secret) })
	}
	s.command, s.url = hide("command", "", s.command), hide("url", "", s.url)
	previous := ""
	for i, arg := range s.args {
		label, name, text := "arg", "", arg.outline()
		if strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") && !strings.HasPrefix(text, "-") {
			label, name = previous, previous
		}
		// The whole rest of --token=a b or TOKEN=a;b is the value, whatever characters it has.
		if key, _, ok := strings.Cut(text, "="); ok && schema.MadeOf(key, "-_") && schema.NamesSecret(key) && !schema.NamesSecret(name) {
			rest := slices.Clone(arg)
			rest[0].text = strings.TrimPrefix(rest[0].text, key+"=")
			s.args[i] = append(literal(key+"="), hide(key, key, rest)...)
		} else {
			s.args[i] = hide(label, name, arg)
		}
		previous = text
	}
	for _, pairs := range []map[string]value{s.env, s.headers, s.oauth} {
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			if text := pairs[name]; s.private[name] && len(text) == 1 && text[0].variable == "" && text[0].text != "" {
				pairs[name] = value{{variable: v.keep(s.namespace, name, text[0].text)}}
			} else {
				pairs[name] = hide(name, name, text)
			}
		}
	}
}

// hideIn returns text, the value of name, with the variable that keep gives in place of each credential.
func hideIn(text value, name string, keep func(secret string) string) value {
	secrets := schema.Credentials(name, text.outline()) // one that spans a variable is in no piece
	slices.SortStableFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var hidden value
	for _, p := range text {
		if p.variable != "" {
			if len(schema.Credentials(name, p.text)) > 0 || len(schema.Credentials(p.variable, p.text)) > 0 {
				p.text = "${" + keep(p.text) + "}"
			}
			hidden = append(hidden, p)
			continue
		}
		parts, ok := splitAt(p.text, secrets)
		if !ok {
			parts = []string{"", p.text}
		}
		for i, part := range parts {
			if i%2 == 1 {
				hidden = append(hidden, piece{variable: keep(part)})
			} else {
				hidden = append(hidden, piece{text: part})
			}
		}
	}
	return hidden
}

// splitAt returns text as plain parts and secrets in turn. It fails where a
// secret's place is unclear, as in postgres://postgres:postgres@db.
func splitAt(text string, secrets []string) ([]string, bool) {
	for i, secret := range secrets {
		before, after, found := strings.Cut(text, secret)
		if !found {
			continue
		}
		left, leftOK := splitAt(before, secrets[i+1:])
		right, rightOK := splitAt(after, secrets[i+1:])
		return slices.Concat(left, []string{secret}, right), leftOK && rightOK && !strings.Contains(after, secret) && !strings.HasSuffix(before, "$")
	}
	return []string{text}, true
}

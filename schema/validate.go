package schema

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/go-playground/validator/v10"
)

// format is a validate tag of our own.
type format struct {
	tag     string
	problem string
	valid   func(string) bool
}

func formats() []format {
	return []format{
		{"separator", `must be one to four of the characters _ - . : /, such as "__" or ":"`, func(s string) bool {
			return s != "" && len(s) <= 4 && strings.Trim(s, "_-.:/") == ""
		}},
		{"header_value", "has a line break or another control character, which a header cannot carry", func(s string) bool {
			return !strings.ContainsFunc(s, func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
		}},
		{"qualified", "must be NAMESPACE:NAME, with a colon, such as fs:read_file", func(s string) bool {
			namespace, name, _ := strings.Cut(s, ":")
			return MadeOf(namespace, "-_") && name != ""
		}},
		{"listen", "must be HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface", func(s string) bool {
			_, port, err := net.SplitHostPort(s)
			_, badPort := strconv.ParseUint(port, 10, 16)
			return err == nil && badPort == nil
		}},
		{"token_hash", "must be the 64 hex digits of a token's SHA-256, not the token; `mcp-gateway token NAME` makes both", func(s string) bool {
			return len(s) == 64 && strings.Trim(s, "0123456789abcdefABCDEF") == ""
		}},
		{"redis_url", "must be a redis:// or rediss:// URL", func(s string) bool {
			u, err := url.Parse(s)
			return err == nil && (u.Scheme == "redis" || u.Scheme == "rediss") && u.Host != ""
		}},
		{"domain", "must be host names, such as example.com or *.example.com, without a scheme or path", func(s string) bool {
			return s != "" && !strings.ContainsAny(s, "/@, \t")
		}},
	}
}

var checker = sync.OnceValue(func() *validator.Validate {
	v := validator.New()
	for _, f := range formats() {
		if err := v.RegisterValidation(f.tag, func(fl validator.FieldLevel) bool { return f.valid(fl.Field().String()) }); err != nil {
			panic(err) // only an empty or reserved tag is refused
		}
	}
	return v
})

// validate holds a value against its validate tags. Values are validated where they are written and
// not after merging, so each message has a position, and a mistake that a later file hides is still found.
func validate(value reflect.Value, rules string) error {
	err := checker().Var(value.Interface(), rules)
	failures, ok := errors.AsType[validator.ValidationErrors](err)
	if !ok {
		return err
	}
	switch tag, param := failures[0].Tag(), failures[0].Param(); tag {
	case "oneof":
		choices := strings.Fields(param)
		return fmt.Errorf("must be one of %s%s", strings.Join(choices, ", "), suggestion(value.String(), choices))
	case "gt":
		return fmt.Errorf("must be more than %s", param)
	case "gte":
		return fmt.Errorf("must be at least %s", param)
	case "lte":
		return fmt.Errorf("must be at most %s", param)
	case "min":
		return errors.New("is empty; give a value, or remove it")
	case "http_url":
		return errors.New("must be an http:// or https:// URL")
	default:
		for _, f := range formats() {
			if f.tag == tag {
				return errors.New(f.problem)
			}
		}
		return fmt.Errorf("fails the check %q", tag)
	}
}

// suggestion is the end of a message about a word that is not among choices.
func suggestion(word string, choices []string) string {
	if near := Nearest(word, choices, 1); len(near) > 0 {
		return fmt.Sprintf("; did you mean %q?", near[0])
	}
	return ""
}

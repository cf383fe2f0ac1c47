package schema

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

const day = 24 * time.Hour

func (d *decoder) decodeScalar(n *yaml.Node, out reflect.Value, f *field, name string) bool {
	if !d.isText(n, name) {
		return false
	}
	before, unset := d.errorCount(), len(d.unset)
	text := d.expand(n, n.Value, f, name)
	if d.errorCount() > before {
		return false
	}
	if len(d.unset) > unset {
		// The value cannot be judged, and whatever it belongs to stays off.
		if out.Kind() == reflect.String {
			out.SetString(text)
		}
		return out.Kind() == reflect.String
	}
	if f.secret || f.sensitive {
		d.noteLiteralSecrets(n, n.Value, f.secret, name)
	}
	var err error
	if f.path {
		text, err = d.resolvePath(text)
	}
	if err == nil {
		err = d.setScalar(n, out, text)
	}
	if err == nil && f.rules != "" {
		err = validate(out, f.rules)
	}
	if err != nil {
		d.errorf(n, "%s %v", label(name), err)
		out.SetZero()
	}
	return err == nil
}

// isText reports whether n is a single value, and complains if it is not.
func (d *decoder) isText(n *yaml.Node, name string) bool {
	switch {
	case n.Kind == yaml.MappingNode:
		d.errorf(n, `%s takes a single value, but this is a map; quote a value that starts with { or has ": " in it`, label(name))
	case n.Kind != yaml.ScalarNode:
		d.errorf(n, "%s takes a single value, but this is a list; quote a value that starts with [", label(name))
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"), n.Tag == "!":
		d.errorf(n, "YAML reads the ! at the start of %s as a tag and drops it; quote the value", label(name))
	case isNull(n) && n.Value != "~":
		d.errorf(n, "%s has no value; give one, or remove it", label(name))
	case n.Style == 0 && strings.IndexAny(n.Value, "“‘„") == 0:
		d.errorf(n, "%s starts with a typographic quote, which would be part of the value; use a plain one", label(name))
	case strings.ContainsRune(n.Value, 0):
		d.errorf(n, "%s has a NUL character; put text that has backslashes in 'single quotes'", label(name))
	default:
		return true
	}
	return false
}

func (d *decoder) resolvePath(path string) (string, error) {
	if path == "" {
		return "", errors.New("is empty; give a path, or remove it")
	}
	if path = expandHome(path); startsAtHome(path) {
		return "", errors.New("starts with ~, but this user has no home directory; write the whole path")
	}
	if !filepath.IsAbs(path) {
		return Absolute(filepath.Join(d.dir, path)), nil
	}
	return filepath.Clean(path), nil
}

// setScalar's errors complete a sentence that starts with the key. They never quote the value.
func (d *decoder) setScalar(n *yaml.Node, out reflect.Value, text string) error {
	switch t := out.Type(); {
	case t == textType:
		if strings.TrimSpace(text) == "" {
			return errors.New("is empty; give a value, or remove it")
		}
		*out.Addr().Interface().(*Text) = Text{text, d.pos(n)}
	case t == durationType:
		duration, err := ParseDuration(text)
		out.SetInt(int64(duration))
		return err
	case t == bytesType:
		size, err := parseBytes(text)
		out.SetInt(int64(size))
		return err
	case t.Kind() == reflect.Bool:
		value, ok := parseBool(text)
		if !ok {
			return errors.New("must be true or false")
		}
		out.SetBool(value)
	case t.Kind() == reflect.Int:
		value, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 32)
		if err != nil {
			return errors.New("must be a whole number in plain digits, at most 2147483647")
		}
		out.SetInt(value)
	case t.Kind() == reflect.Float64:
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return errors.New("must be a number, such as 0.5")
		}
		out.SetFloat(value)
	default:
		out.SetString(text)
	}
	return nil
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// cutNumber splits "1.5 GiB" into 1.5 and "GiB".
func cutNumber(text string) (number float64, unit string, ok bool) {
	unit = strings.TrimLeft(text, "0123456789._")
	number, err := strconv.ParseFloat(text[:len(text)-len(unit)], 64)
	return number, strings.TrimSpace(unit), err == nil
}

// ParseDuration reads a duration as a config spells it: in Go's units, or days.
func ParseDuration(text string) (time.Duration, error) {
	invalid := errors.New("must be a duration, such as 500ms, 30s, 5m, 1h30m or 7d")
	number, unit, ok := cutNumber(text)
	if !ok {
		return 0, invalid
	}
	if unit == "" && number != 0 {
		return 0, fmt.Errorf("needs a unit: write %ss for seconds, or use ms, m, h or d", strconv.FormatFloat(number, 'f', -1, 64))
	}
	var days float64
	if rest, ok := strings.CutPrefix(unit, "d"); ok {
		days, text = number*float64(day), "0s"+rest
	}
	duration, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || days+float64(duration) >= math.MaxInt64 {
		return 0, invalid
	}
	return time.Duration(days) + duration, nil
}

func parseBytes(text string) (Bytes, error) {
	number, unit, ok := cutNumber(text)
	if unit = strings.TrimSuffix(strings.ToLower(unit), "b"); unit != "" {
		base := 1000.0
		if prefix, binary := strings.CutSuffix(unit, "i"); binary {
			unit, base = prefix, 1024
		}
		power := strings.Index("kmgt", unit) + 1
		ok = ok && len(unit) == 1 && power > 0
		number *= math.Pow(base, float64(power))
	} else if number != math.Trunc(number) {
		ok = false
	}
	if !ok || number >= 1<<62 {
		return 0, errors.New("must be a size, such as 4096, 512KiB, 4MiB or 1GB")
	}
	return Bytes(math.Round(number)), nil
}

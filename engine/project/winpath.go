package project

import (
	"errors"
	"strings"
)

func hasDrive(p string) bool { return len(p) >= 2 && p[1] == ':' && isLetter(p[0]) }

// IsWindowsPath reports whether p begins with a drive's root or with two backslashes.
func IsWindowsPath(p string) bool {
	return strings.HasPrefix(p, `\\`) || hasDrive(p) && (len(p) == 2 || p[2] == '/' || p[2] == '\\')
}

// WindowsPath returns the one spelling of a Windows path: forward slashes, a capital
// drive, and none of the prefixes, streams or trailing dots and spaces that Windows ignores.
func WindowsPath(p string) (string, error) {
	p = strings.ReplaceAll(p, `\`, "/")
	var err error
	for _, prefix := range []string{"//?/", "//./", "/??/"} {
		rest, ok := strings.CutPrefix(p, prefix)
		switch {
		case !ok:
		case hasDrive(rest):
			p = rest
		case len(rest) > 4 && strings.EqualFold(rest[:4], "UNC/"):
			p = "//" + rest[4:]
		default:
			return p, errors.New("names a device or a volume; use a drive letter")
		}
	}
	names := strings.Split(p, "/")
	switch {
	case hasDrive(p) && len(names[0]) == 2 && len(names) > 1:
		names[0] = strings.ToUpper(names[0])
	case len(names) >= 4 && names[0] == "" && names[1] == "":
		if strings.HasSuffix(names[3], "$") || IsLocalhost(strings.ToLower(names[2])) || strings.HasPrefix(names[2], "127.") {
			err = errors.New("reaches a disk through a share; use a drive letter")
		}
	case names[0] != "~":
		err = errors.New(`has no drive and root; write it as C:\dir\file`)
	}
	for i := 1; i < len(names); i++ {
		if name := names[i]; name != "" && name != "." && name != ".." {
			name, _, _ = strings.Cut(name, ":")
			if names[i] = strings.TrimRight(name, ". "); names[i] == "" {
				err = errors.New("has a name made of dots and spaces")
			}
		}
	}
	return strings.Join(names, "/"), err
}

// hasShortName reports whether p has a name such as PROGRA~1.
func hasShortName(p string) bool {
	for name := range strings.SplitSeq(p, "/") {
		stem, _, _ := strings.Cut(name, ".")
		if head, number, _ := strings.CutLast(stem, "~"); head != "" && number != "" && len(stem) <= 8 && strings.Trim(number, "0123456789") == "" {
			return true
		}
	}
	return false
}

package project

import (
	"os"
	"path"
	"runtime"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= 0x80 {
			return false
		}
	}
	return true
}

// Compose returns s in Unicode's composed form, NFC.
func Compose(s string) string {
	if isASCII(s) {
		return s
	}
	return norm.NFC.String(s)
}

// Fold returns the same text for all names that some filesystem takes to be one:
// it ignores case, Unicode form, and the invisible characters that HFS+ skips.
func Fold(s string) string {
	if isASCII(s) {
		return strings.ToLower(s)
	}
	visible := strings.Map(func(c rune) rune {
		if unicode.Is(unicode.Cf, c) {
			return -1
		}
		return c
	}, s)
	return norm.NFC.String(cases.Fold().String(norm.NFD.String(visible)))
}

// IgnoresCase asks the disk whether a directory on the way to p ignores the case of its names.
// It takes several lookups, so it is for the rare path that matches a rule in all but case.
func IgnoresCase(p string) bool {
	if onWindows {
		return true
	}
	probed := false
	for sampled := false; len(p) > 1; p = path.Dir(p) {
		if _, err := os.Lstat(p); err != nil {
			continue
		}
		candidates := []string{p}
		if !sampled { // the name in question may be missing, so try its neighbours
			names, _ := entryNames(p, 8)
			for _, name := range names {
				candidates = append(candidates, p+"/"+name)
			}
			sampled = true
		}
		for _, candidate := range candidates {
			dir, name := path.Split(candidate)
			if other := swapCase(name); other != name {
				if probed = true; SameFile(candidate, dir+other) {
					return true
				}
			}
		}
	}
	return !probed && runtime.GOOS == "darwin"
}

// SameFile reports whether two paths name one existing file.
func SameFile(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func swapCase(name string) string {
	swapped := []byte(name)
	for i, c := range swapped {
		if isLetter(c) {
			swapped[i] ^= 0x20
		}
	}
	return string(swapped)
}

package store

import "fmt"

// CheckFormat explains why a record cannot be used, given the version found in
// it, the one this release reads, and the error from decoding it. A record
// should begin with its version, so that a newer layout is reported as newer
// rather than as damaged.
func CheckFormat(what string, found, known int, decodeErr error) error {
	switch {
	case found > known:
		return fmt.Errorf("%s was written by a newer mcp-gateway (format %d; this one reads %d): upgrade", what, found, known)
	case decodeErr != nil:
		return fmt.Errorf("%s is damaged; restore the store from a backup: %w", what, decodeErr)
	case found < 1:
		return fmt.Errorf("%s has no version; restore the store from a backup", what)
	}
	return nil
}

//go:build !unix

package setup

import "os"

// keepOwner has nothing to do on Windows, where a file takes its access list from its directory.
func keepOwner(*os.File, string) error { return nil }

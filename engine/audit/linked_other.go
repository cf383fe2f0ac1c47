//go:build unix && !linux

package audit

import "os"

func linkedWithSize(f *os.File, size int64) bool { return statLinkedWithSize(f, size) }

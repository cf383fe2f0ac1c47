//go:build !unix

package wire

import "io"

// immediateWriter writes nothing: pipes here have no non-blocking mode.
func immediateWriter(io.Writer) func([]byte) int { return func([]byte) int { return 0 } }

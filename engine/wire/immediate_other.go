//go:build !unix

package wire

import "io"

// ImmediateWriter writes nothing: pipes and sockets here have no non-blocking mode.
func ImmediateWriter(io.Writer) func([]byte) int { return func([]byte) int { return 0 } }

//go:build !linux

package child

import "os"

// Only Linux can resize a pipe, or report a child's exit to Go's poller.

func enlargePipes(_, _ *os.File) (giveBack func()) { return func() {} }

func awaitExit(int) {}

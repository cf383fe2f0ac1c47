//go:build !unix

package host

import "io"

func pollable(out io.Writer) (_ io.Writer, restore func()) { return out, func() {} }

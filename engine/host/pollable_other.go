//go:build !unix

package host

func pollable[Stream any](stream Stream) (_ Stream, restore func()) { return stream, func() {} }

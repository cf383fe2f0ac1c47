package wire

import "sync"

// A stream keeps a buffer of up to busyBuffer bytes. Larger ones it borrows while it needs them,
// so that memory follows the large messages in flight, and not the streams that have ever had one.
const mediumBuffer = 256 << 10

var mediumBuffers, largeBuffers sync.Pool

// borrow returns an empty buffer with room for at least size bytes.
func borrow(size int) []byte {
	switch {
	case size <= busyBuffer || size > LargeFrame:
		return make([]byte, 0, size)
	case size <= mediumBuffer:
		if buf, ok := mediumBuffers.Get().(*[mediumBuffer]byte); ok {
			return buf[:0]
		}
		return make([]byte, 0, mediumBuffer)
	}
	if buf, ok := largeBuffers.Get().(*[LargeFrame]byte); ok {
		return buf[:0]
	}
	return make([]byte, 0, LargeFrame)
}

// giveBack lets another stream use a buffer. One that could hold a line past [LargeFrame] is never used again.
func giveBack(buf []byte) {
	switch buf = buf[:cap(buf)]; len(buf) {
	case mediumBuffer:
		mediumBuffers.Put((*[mediumBuffer]byte)(buf))
	case LargeFrame:
		largeBuffers.Put((*[LargeFrame]byte)(buf))
	}
}

package audit

import (
	"os"

	"golang.org/x/sys/windows"
)

// farByte is past any content: Windows keeps readers out of a locked range.
func farByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

// markInUse locks a file until it is closed or its writer dies.
func markInUse(f *os.File) {
	_ = windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, farByte()) // then inUse fails too
}

// inUse reports whether a writer holds the file. Where locks do not work, it says yes.
func inUse(f *os.File) bool {
	handle := windows.Handle(f.Fd())
	if windows.LockFileEx(handle, windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, farByte()) != nil {
		return true
	}
	_ = windows.UnlockFileEx(handle, 0, 1, 0, farByte()) // closing releases it in any case
	return false
}

// linkedWithSize need only check the size: Windows does not delete a file that is open.
func linkedWithSize(f *os.File, size int64) bool {
	info, err := f.Stat()
	return err == nil && info.Size() == size
}

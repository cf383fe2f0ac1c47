package reload

import "syscall"

// openForWriting asks for a read lease, which the kernel refuses while anyone has the file open
// for writing, and gives it back at once. It cannot tell for another user's file.
func openForWriting(path string) bool {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_SETLEASE, syscall.F_RDLCK)
	// Closing is not enough: a child that is being forked shares the descriptor until it execs.
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_SETLEASE, syscall.F_UNLCK)
	return errno == syscall.EAGAIN
}

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxPendingConnects bounds the helper's threads. More calls wait their turn.
const maxPendingConnects = 64

// connector makes the server's connect calls for it, and refuses those to a
// socket file that is not the sandbox's own. Neither a read-only mount nor
// Landlock on most kernels keeps a server from an agent's or a daemon's socket
// in a granted directory, and browsers need Unix sockets of their own.
//
// It acts on its own copies of the socket and address. Letting the call go on
// after a check would let another thread change them in between.
type connector struct {
	notices       int
	privateMounts []uint64
}

// notice is struct seccomp_notif.
type notice struct {
	id     uint64
	thread uint32
	_      [20]byte
	args   [6]uint64
}

// answer is struct seccomp_notif_resp.
type answer struct {
	id    uint64
	_     int64
	errno int32
	_     uint32
}

func (c *connector) run() {
	// With nobody listening, connect fails rather than hangs.
	defer unix.Close(c.notices)
	pending := make(chan struct{}, maxPendingConnects)
	for {
		// Once the last filtered process is gone, receiving fails at once and for ever.
		waiting := []unix.PollFd{{Fd: int32(c.notices), Events: unix.POLLIN}}
		if _, err := unix.Poll(waiting, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if waiting[0].Revents&unix.POLLIN == 0 {
			return
		}
		n := new(notice)
		if err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)); errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return
		}
		pending <- struct{}{}
		go func() {
			defer func() { <-pending }()
			reply := answer{id: n.id}
			if err := c.connect(n); err != nil {
				errno := unix.EACCES
				errors.As(err, &errno)
				reply.errno = -int32(errno)
			}
			for errors.Is(c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)), unix.EINTR) {
			}
		}()
	}
}

func (c *connector) ioctl(request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.notices), request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

func (c *connector) connect(n *notice) error {
	size := int(int32(n.args[2]))
	if size < 2 || size > 128 {
		return unix.EINVAL
	}
	address := make([]byte, size)
	local := []unix.Iovec{{Base: &address[0]}}
	local[0].SetLen(size)
	if read, err := unix.ProcessVMReadv(int(n.thread), local, []unix.RemoteIovec{{Base: uintptr(n.args[1]), Len: size}}, 0); err != nil || read != size {
		return unix.EFAULT
	}
	socket, err := borrowDescriptor(n.thread, int(int32(n.args[0])))
	if err != nil {
		return err
	}
	defer unix.Close(socket)

	// Every other kind of address belongs to the sandbox's network namespace.
	if isPath := binary.NativeEndian.Uint16(address) == unix.AF_UNIX && size > 2 && address[2] != 0; !isPath {
		if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(size)); errno != 0 {
			return errno
		}
		return nil
	}
	path := unix.ByteSliceToString(address[2:])
	if path[0] != '/' {
		path = fmt.Sprintf("/proc/%d/cwd/%s", n.thread, path)
	}
	file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	var stat unix.Statx_t
	if unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat) != nil || !slices.Contains(c.privateMounts, stat.Mnt_id) {
		return unix.EACCES
	}
	return unix.Connect(socket, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(file)})
}

// borrowDescriptor duplicates a descriptor of the process that thread belongs to.
func borrowDescriptor(thread uint32, fd int) (int, error) {
	_, rest, _ := strings.Cut(readHead(fmt.Sprintf("/proc/%d/status", thread), 512), "\nTgid:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	pid, err := strconv.Atoi(digits)
	if err != nil {
		return 0, unix.ESRCH
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. An argument's is that of its lower half.
const (
	numberField = 0
	archField   = 4
	firstArg    = 16
	secondArg   = 24

	// otherABI is where the numbers of x86's x32 calls begin.
	otherABI       = 0x40000000
	socketTypeMask = 0xf
)

// auditArch is known for the little-endian processors that have no socketcall,
// whose arguments a filter cannot read.
func auditArch() (uint32, error) {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64, nil
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64, nil
	}
	return 0, fmt.Errorf("only amd64 and arm64 can enforce one, and this is %s; remove the upstream's sandbox block to run it unconfined", runtime.GOARCH)
}

// filterSystemCalls closes, for this thread and its children, the ways out that
// no namespace covers: sockets in granted directories, a virtual machine's
// sockets to its host, and the user's kernel keyrings.
//
// It returns the descriptor on which connect calls arrive for the connector.
// Where the system rules that out it returns -1, and the server gets no Unix
// sockets but connected pairs.
func filterSystemCalls() (int, error) {
	arch, err := auditArch()
	if err != nil {
		return 0, err
	}
	// At 3, not even the helper may read the server's memory.
	if strings.TrimSpace(readHead("/proc/sys/kernel/yama/ptrace_scope", 8)) != "3" {
		// Without the second flag a signal would make the server repeat a connect that is under way.
		fd, err := installFilter(systemCallFilter(arch, true), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
		// A process can have one listener, and a container manager may be it.
		if !errors.Is(err, unix.EBUSY) {
			return fd, err
		}
	}
	_, err = installFilter(systemCallFilter(arch, false), 0)
	return -1, err
}

func installFilter(filter []unix.SockFilter, flags uintptr) (int, error) {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("cannot install a seccomp filter: %w", errno)
	}
	return int(fd), nil
}

func systemCallFilter(arch uint32, withConnector bool) []unix.SockFilter {
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	deny := verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES))
	absent := verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	// A datagram socket can send to any path without connecting.
	unixSocket := slices.Concat(
		load(secondArg), []unix.SockFilter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: socketTypeMask}},
		when(unix.SOCK_STREAM, allow), when(unix.SOCK_SEQPACKET, allow), deny,
	)
	connect, namedSocket := allow, deny
	if withConnector {
		connect, namedSocket = verdict(unix.SECCOMP_RET_USER_NOTIF), unixSocket
	}
	return slices.Concat(
		load(archField),
		when(arch,
			load(numberField),
			[]unix.SockFilter{{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: otherABI, Jf: 1}}, absent,
			when(unix.SYS_CONNECT, connect),
			when(unix.SYS_SOCKET,
				load(firstArg),
				when(unix.AF_INET, allow), when(unix.AF_INET6, allow), when(unix.AF_NETLINK, allow),
				when(unix.AF_UNIX, namedSocket),
				deny,
			),
			when(unix.SYS_SOCKETPAIR, load(firstArg), when(unix.AF_UNIX, unixSocket), deny),
			// io_uring opens and connects sockets without these calls.
			when(unix.SYS_IO_URING_SETUP, absent),
			when(unix.SYS_KEYCTL, absent), when(unix.SYS_ADD_KEY, absent), when(unix.SYS_REQUEST_KEY, absent),
			allow,
		),
		absent,
	)
}

func load(offset uint32) []unix.SockFilter {
	return []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func verdict(action uint32) []unix.SockFilter {
	return []unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: action}}
}

// when runs the steps, which must end in a verdict, if the loaded value is value.
func when(value uint32, steps ...[]unix.SockFilter) []unix.SockFilter {
	body := slices.Concat(steps...)
	return append([]unix.SockFilter{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(len(body))}}, body...)
}

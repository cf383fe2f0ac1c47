package project

import "golang.org/x/sys/unix"

// withoutLinks asks the kernel, in one call, whether p has no link in the part that exists.
// It reports !ok if there is one, or if the kernel will not say.
func withoutLinks(p string) (exists, ok bool) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, p, &how)
	if err != nil {
		return false, err == unix.ENOENT
	}
	unix.Close(fd)
	return true, true
}

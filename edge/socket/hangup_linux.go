package socket

import "golang.org/x/sys/unix"

// hungUp sees the peer's FIN even behind unread input, such as a TLS alert.
func hungUp(fd uintptr) bool {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	n, err := unix.Poll(fds, 0)
	return err == nil && n > 0
}

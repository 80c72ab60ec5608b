//go:build !linux

package socket

import "syscall"

// hungUp misses a FIN behind unread input; the next write then finds it.
func hungUp(fd uintptr) bool {
	n, errno := receive(fd, make([]byte, 1), syscall.MSG_PEEK)
	return n == 0 && errno != syscall.EAGAIN
}

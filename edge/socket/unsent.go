package socket

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent is how much may wait in the kernel beyond what the peer's window and the network take.
const maxUnsent = 128 << 10

// LimitUnsent is a net.ListenConfig's Control. Without it the kernel takes megabytes
// for a client that reads nothing, and a write never shows how slow that client is.
func LimitUnsent(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // A kernel without it still serves.
	})
}

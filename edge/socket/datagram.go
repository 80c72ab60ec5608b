package socket

import (
	"os"
	"syscall"
)

// SendDatagram sends p on a connected socket as a Conn would, unseen by the
// scheduler. A steady stream of ordinary writes keeps the runtime's monitor
// thread polling at its fastest, which costs about as much as the writes do.
func SendDatagram(conn syscall.Conn, p []byte) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var errno syscall.Errno
	err = raw.Write(func(fd uintptr) bool {
		_, errno = send(fd, p)
		return errno != syscall.EAGAIN
	})
	if err == nil && errno != 0 {
		return os.NewSyscallError("write", errno)
	}
	return err
}

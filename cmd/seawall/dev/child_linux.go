package dev

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from the children, which are stopped in order, and ends them if the parent is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

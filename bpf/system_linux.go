package bpf

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// onBPFFileSystem reports whether path, which need not exist yet, would lie on one.
func onBPFFileSystem(path string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	if parent := filepath.Dir(path); parent != path && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES)) {
		return onBPFFileSystem(parent)
	}
	return err == nil && uint32(stat.Type) == unix.BPF_FS_MAGIC
}

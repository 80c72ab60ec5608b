//go:build !linux

package bpf

func onBPFFileSystem(string) bool { return false }

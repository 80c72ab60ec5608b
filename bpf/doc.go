// Package bpf is the XDP filter: its C source in src, the compiled object, and a typed loader.
//
// A filter has four verbs. [Load] makes the program and takes over any pinned maps,
// [Filter.Attach] puts it on its interface or swaps it for its predecessor in one step,
// [Filter.Close] lets go and leaves it running, and [Unload] removes it.
package bpf

// The object is committed, so that building Seawall needs no C compiler. Debian 12's clang,
// llvm and libbpf-dev reproduce it byte for byte.
//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -cc clang-14 -strip llvm-strip-14 -target bpfel -type event xdp src/filter.c -- -mcpu=v3 -Wall -Wextra -Werror -fno-strict-aliasing -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu

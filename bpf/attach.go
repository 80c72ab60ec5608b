package bpf

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
)

// Mode is how a program is attached.
type Mode string

// The modes, fastest first.
const (
	Driver   Mode = "driver"  // in the network driver, before the kernel allocates anything
	Generic  Mode = "generic" // in the stack's first step, on any interface
	Disabled Mode = "disabled"
)

// ErrInterface marks a failure that lies with the interface, and may pass.
var ErrInterface = errors.New("the interface cannot take the filter")

// hook is what is attached to an interface.
type hook struct {
	index   int
	mode    Mode
	program uint32
}

func hookOf(device string) (hook, error) {
	const attachedInDriver = 1 // XDP_ATTACHED_DRV

	found, err := netlink.LinkByName(device)
	if err != nil {
		return hook{}, fmt.Errorf("%w: %s: %w", ErrInterface, device, err)
	}
	attrs := found.Attrs()
	if attrs.EncapType != "ether" && attrs.EncapType != "loopback" {
		return hook{}, fmt.Errorf("%w: %s carries no Ethernet frames", ErrInterface, device)
	}
	current := hook{index: attrs.Index, mode: Disabled}
	if attrs.Xdp != nil && attrs.Xdp.Attached {
		current.mode, current.program = Generic, attrs.Xdp.ProgId
		if attrs.Xdp.AttachMode == attachedInDriver {
			current.mode = Driver
		}
	}
	return current, nil
}

// freeHook returns the interface's hook if that is empty or holds a predecessor.
func (f *Filter) freeHook() (hook, error) {
	current, err := hookOf(f.device)
	if err == nil && f.link == nil && current.mode != Disabled {
		err = fmt.Errorf("%w: %s runs another XDP program (id %d), which Seawall will not displace", ErrInterface, f.device, current.program)
	}
	return current, err
}

// Attach puts the filter on its interface in the first of the modes that works, and pins it.
// A predecessor is replaced between one packet and the next. Any other program is left alone.
// In a mode after the first, passedOver says what was wrong with those before.
func (f *Filter) Attach(modes ...Mode) (mode Mode, passedOver, err error) {
	current, err := f.freeHook()
	if err != nil {
		return Disabled, nil, err
	}
	switch {
	case f.link != nil && slices.Contains(modes, current.mode):
		if err := f.link.Update(f.program); err != nil {
			return Disabled, nil, fmt.Errorf("replace the program on %s: %w", f.device, err)
		}
		f.pin()
		// The predecessor may have had another whitelist.
		return current.mode, nil, f.Whitelist().newVersion()
	case f.link != nil:
		if err := detach(f.link); err != nil {
			return Disabled, nil, err
		}
		f.link = nil
	}

	for _, mode := range modes {
		flags := link.XDPGenericMode
		if mode == Driver {
			flags = link.XDPDriverMode
		}
		attached, err := link.AttachXDP(link.XDPOptions{Program: f.program, Interface: current.index, Flags: flags})
		if err == nil {
			f.link = attached
			f.pin()
			return mode, passedOver, nil
		}
		passedOver = errors.Join(passedOver, fmt.Errorf("attach to %s in %s mode: %w", f.device, mode, err))
	}
	return Disabled, nil, passedOver
}

func (f *Filter) pin() {
	if f.pins != nil {
		f.unpinned = f.pins.pin(f.link, f.objects.Maps)
	}
}

// Attached reports whether the filter is still on an interface. It
// is not once that has been deleted, or someone has detached it.
func (f *Filter) Attached() bool { return f.link != nil && interfaceOf(f.link) != 0 }

func interfaceOf(attached link.Link) int {
	info, err := attached.Info()
	if err != nil || info.XDP() == nil {
		return 0
	}
	return int(info.XDP().Ifindex)
}

// detach ends a link at once. Closing alone would leave that to a kernel thread.
func detach(attached link.Link) error {
	if err := errors.Join(attached.Detach(), attached.Unpin(), attached.Close()); err != nil {
		return fmt.Errorf("detach the filter: %w", err)
	}
	return nil
}

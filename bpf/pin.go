package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// layout names the shapes in src/types.h. The maps are pinned at BASE/INTERFACE/LAYOUT/MAP.
// The link is at BASE/INTERFACE/link whatever the layout, so that any release can replace any other.
const layout = "v1"

// ErrInUse says that a running process holds an interface's filter.
var ErrInUse = errors.New("a running Seawall edge holds the filter")

// pinDir is one interface's directory on a BPF file system.
type pinDir struct {
	path string
	lock *os.File
}

// A BPF file system refuses dots in names, and an interface's name cannot hold a colon.
func pinPath(base, device string) string {
	return filepath.Join(base, strings.ReplaceAll(device, ".", ":"))
}

func deviceOf(dirName string) string { return strings.ReplaceAll(dirName, ":", ".") }

func createPinDir(base, device string) (*pinDir, error) {
	if base == "" {
		return nil, errors.New("no pin directory is set")
	}
	if !onBPFFileSystem(base) {
		return nil, fmt.Errorf("%s is not on a BPF file system (mount -t bpf bpf /sys/fs/bpf)", base)
	}
	if err := os.MkdirAll(pinPath(base, device), 0o700); err != nil {
		return nil, err
	}
	return lockPinDir(base, device)
}

func lockPinDir(base, device string) (*pinDir, error) {
	path := pinPath(base, device)
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%w on %s", ErrInUse, device)
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return &pinDir{path: path, lock: lock}, nil
}

func (d *pinDir) unlock() { _ = d.lock.Close() }

func (d *pinDir) linkPath() string { return filepath.Join(d.path, "link") }

func (d *pinDir) mapPath(name string) string { return filepath.Join(d.path, layout, name) }

// openLink returns nil if no link is pinned.
func (d *pinDir) openLink() (link.Link, error) {
	pinned, err := link.LoadPinnedLink(d.linkPath(), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", d.linkPath(), err)
	}
	return pinned, nil
}

// liveLink returns the pinned link if it is attached to the device, and removes one whose interface is gone.
func (d *pinDir) liveLink(device string) (link.Link, error) {
	pinned, err := d.openLink()
	if pinned == nil {
		return nil, err
	}
	if interfaceOf(pinned) == 0 {
		return nil, detach(pinned)
	}
	if modeOf(pinned, device) == Disabled {
		_ = pinned.Close()
		return nil, fmt.Errorf("%s belongs to an interface that was renamed or is in another network namespace: unload it, or choose another pin_base", d.path)
	}
	return pinned, nil
}

// modeOf says how a link is attached to this namespace's device.
func modeOf(pinned link.Link, device string) Mode {
	current, err := hookOf(device)
	if err != nil {
		return Disabled
	}
	if info, err := pinned.Info(); err != nil || uint32(info.Program) != current.program {
		return Disabled
	}
	return current.mode
}

// compatibleMaps opens the pinned maps that the program can use as they are.
func (d *pinDir) compatibleMaps(spec *ebpf.CollectionSpec) map[string]*ebpf.Map {
	found := make(map[string]*ebpf.Map)
	for name, wanted := range spec.Maps {
		pinned, err := ebpf.LoadPinnedMap(d.mapPath(name), nil)
		if err != nil {
			continue
		}
		if wanted.Compatible(pinned) != nil {
			_ = pinned.Close()
			continue
		}
		found[name] = pinned
	}
	return found
}

// pin makes the directory hold this link and these maps, and nothing of another layout.
func (d *pinDir) pin(attached link.Link, maps map[string]*ebpf.Map) error {
	if err := attached.Pin(d.linkPath()); err != nil {
		return fmt.Errorf("pin the link: %w", err)
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	// The attached program keeps its maps alive meanwhile.
	for _, entry := range entries {
		if entry.IsDir() {
			if err := os.RemoveAll(filepath.Join(d.path, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := os.Mkdir(filepath.Join(d.path, layout), 0o700); err != nil {
		return err
	}
	for name, m := range maps {
		if isDataSection(name) {
			continue
		}
		if err := errors.Join(m.Unpin(), m.Pin(d.mapPath(name))); err != nil {
			return fmt.Errorf("pin the map %s: %w", name, err)
		}
	}
	return nil
}

// PinnedInterfaces lists the interfaces that have a filter pinned under base.
func PinnedInterfaces(base string) ([]string, error) {
	if !onBPFFileSystem(base) {
		return nil, nil
	}
	entries, err := os.ReadDir(base)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var devices []string
	for _, entry := range entries {
		// Other programs pin under the same file system, and a wrong base must not claim theirs.
		dir := pinDir{path: filepath.Join(base, entry.Name())}
		if pinned, _ := dir.openLink(); pinned != nil {
			if info, err := pinned.Info(); err == nil && info.XDP() != nil {
				devices = append(devices, deviceOf(entry.Name()))
			}
			_ = pinned.Close()
		}
	}
	return devices, nil
}

// Unload detaches the filter pinned for an interface, of whatever release, and frees its maps.
// It reports whether there was one, and returns ErrInUse if an edge is running on it.
func Unload(base, device string) (bool, error) {
	if !onBPFFileSystem(base) {
		return false, nil
	}
	dir, err := lockPinDir(base, device)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer dir.unlock()

	pinned, err := dir.openLink()
	if pinned == nil {
		_ = os.Remove(dir.path) // succeeds only on the empty directory that a failed attach leaves
		return false, err
	}
	if err := detach(pinned); err != nil {
		return false, err
	}
	return true, os.RemoveAll(dir.path)
}

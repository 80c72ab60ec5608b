package bpf

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
)

// Pinned describes a filter from its pins alone.
type Pinned struct {
	Interface    string `json:"interface"`
	Mode         Mode   `json:"mode"`
	AgentRunning bool   `json:"agent_running"`
	// State is nil if another release, with another layout, pinned the maps.
	*State
}

// State is what a filter's maps hold.
type State struct {
	Flags     Flags     `json:"flags"`
	Bypass    bool      `json:"bypass"`
	Blacklist ListState `json:"blacklist"`
	Whitelist ListState `json:"whitelist"`
	Stats     Stats     `json:"stats"`
}

// ListState sums up a list's live entries.
type ListState struct {
	Entries    int       `json:"entries"`
	Permanent  int       `json:"permanent"`
	LastExpiry time.Time `json:"last_expiry,omitzero"` // of those that are not permanent
	Capacity   uint32    `json:"capacity"`
}

// Inspect reads the filter pinned for an interface, whether or not an edge is running.
func Inspect(base, device string) (Pinned, error) {
	report := Pinned{Interface: device, Mode: Disabled}
	if locked, err := lockPinDir(base, device); err == nil {
		locked.unlock()
	} else if report.AgentRunning = errors.Is(err, ErrInUse); !report.AgentRunning {
		return report, err
	}

	dir := pinDir{path: pinPath(base, device)}
	attached, err := dir.openLink()
	if attached == nil {
		return report, err
	}
	report.Mode = modeOf(attached, device)
	_ = attached.Close()

	maps := make(map[string]*ebpf.Map)
	defer closeAll(maps)
	for _, name := range []string{xdpMapSettings, xdpMapStats, xdpMapBannedClients, xdpMapBannedRanges, xdpMapWhitelist} {
		pinned, err := ebpf.LoadPinnedMap(dir.mapPath(name), nil)
		if err != nil {
			return report, ignoreMissing(err)
		}
		maps[name] = pinned
	}
	report.State, err = (&Filter{maps: typedMaps(maps)}).state()
	return report, err
}

func (f *Filter) state() (*State, error) {
	var raw xdpSettings
	if err := f.maps.Settings.Lookup(uint32(0), &raw); err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	state := &State{Flags: Flags(raw.Flags), Bypass: raw.Bypass != 0}
	if raw.DefenceUntil > monotonicNow() {
		state.Flags |= Defence
	}
	state.Blacklist.Capacity = f.maps.BannedClients.MaxEntries()
	state.Whitelist.Capacity = f.maps.Whitelist.MaxEntries() - WhitelistReserve

	var err error
	state.Stats, err = f.Stats()
	return state, errors.Join(err, state.Blacklist.count(f.Blacklist()), state.Whitelist.count(f.Whitelist()))
}

func (s *ListState) count(list List) error {
	now := DeadlineAt(time.Now())
	return list.Walk(func(entry Entry) {
		until := entry.Until()
		if until <= now {
			return
		}
		s.Entries++
		if until == Never {
			s.Permanent++
		} else if until.Time().After(s.LastExpiry) {
			s.LastExpiry = until.Time()
		}
	})
}

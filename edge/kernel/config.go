package kernel

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/seawall-project/seawall/bpf"
	"github.com/seawall-project/seawall/pkg/yamlconf"
)

// The values of Config.XDP that are not a bpf.Mode.
const (
	xdpAuto = "auto"
	xdpOff  = "off"
)

const (
	maxCapacity   = 64 << 20
	maxExtraPorts = 1024
	maxSigmas     = 100
)

// Config is the kernel section of an edge's node file. Start from yamlconf.Defaults, not the zero value.
type Config struct {
	// Interface is where visitors' packets arrive. Without one, nothing filters packets.
	Interface string `yaml:"interface"`
	// XDP is auto (driver mode, else generic), driver, generic or off.
	XDP string `yaml:"xdp"`
	// NFTables enforces the bans in nftables while XDP is off or unavailable.
	NFTables bool   `yaml:"nftables"`
	PinBase  string `yaml:"pin_base"`
	// Ports are TCP ports to guard besides the edge's own listeners.
	Ports      []int        `yaml:"ports"`
	Flags      []string     `yaml:"flags"`
	Limits     bpf.Limits   `yaml:"limits"`
	Capacity   bpf.Capacity `yaml:"capacity"`
	Adaptive   Adaptive     `yaml:"adaptive"`
	NullRoutes *NullRoutes  `yaml:"null_routes"`
}

// Defaults implements yamlconf's convention.
func (c *Config) Defaults() {
	c.XDP, c.NFTables, c.PinBase = xdpAuto, true, bpf.DefaultPinBase
	c.Flags = []string{bpf.SYNScore.String()}
	c.Limits = bpf.Limits{SYNs: 1000, StrayACKs: 200, UDPPackets: 50_000, UDPBytes: 50_000_000}
	c.Capacity = bpf.Capacity{}.OrDefaults()
}

// Check implements yamlconf's convention.
func (c *Config) Check(check *yamlconf.Checker) {
	const longestInterfaceName = 15
	check.Require(len(c.Interface) <= longestInterfaceName && !strings.ContainsAny(c.Interface, "/: \t"),
		"interface", "%q is not an interface's name: `ip link` lists them", c.Interface)
	check.OneOf("xdp", c.XDP, xdpAuto, string(bpf.Driver), string(bpf.Generic), xdpOff)
	check.Require(filepath.IsAbs(c.PinBase), "pin_base", "must be an absolute path on a BPF file system, such as %s", bpf.DefaultPinBase)
	check.Require(len(c.Ports) <= maxExtraPorts, "ports", "list at most %d ports", maxExtraPorts)
	for _, port := range c.Ports {
		check.Require(port >= 1 && port <= 65535, "ports", "%d is not a port: use 1 to 65535", port)
	}
	for _, name := range c.Flags {
		check.OneOf("flags", name, bpf.FlagNames...)
	}

	const udpBound = 1 << 40
	for _, field := range []struct {
		key                string
		value, least, most uint64
	}{
		// Defence mode quarters these two, and a limit under one would drop a source's first packet.
		{"limits.syns", uint64(c.Limits.SYNs), 4, bpf.MaxSourceRate},
		{"limits.stray_acks", uint64(c.Limits.StrayACKs), 4, bpf.MaxSourceRate},
		{"limits.udp_packets", c.Limits.UDPPackets, 1, udpBound},
		{"limits.udp_bytes", c.Limits.UDPBytes, 1, udpBound},
		{"capacity.blacklist", uint64(c.Capacity.Blacklist), 1, maxCapacity},
		{"capacity.whitelist", uint64(c.Capacity.Whitelist), 1, maxCapacity},
		{"capacity.sources", uint64(c.Capacity.Sources), 1, maxCapacity},
		{"capacity.connections", uint64(c.Capacity.Connections), 1, maxCapacity},
	} {
		check.Require(field.value >= field.least && field.value <= field.most, field.key, "must be from %d to %d", field.least, field.most)
	}
}

func (c *Config) flags() (flags bpf.Flags) {
	for bit, name := range bpf.FlagNames {
		if slices.Contains(c.Flags, name) {
			flags |= 1 << bit
		}
	}
	return flags
}

func (c *Config) modes() []bpf.Mode {
	if c.XDP == xdpAuto {
		return []bpf.Mode{bpf.Driver, bpf.Generic}
	}
	return []bpf.Mode{bpf.Mode(c.XDP)}
}

// Adaptive says when the edge enters defence mode by itself.
type Adaptive struct {
	Enabled         bool    `yaml:"enabled"`
	SigmaMultiplier float64 `yaml:"sigma_multiplier"`
	// Floor is the SYN rate, a second, under which it never does.
	Floor float64 `yaml:"floor"`
}

// Defaults implements yamlconf's convention.
func (a *Adaptive) Defaults() { *a = Adaptive{Enabled: true, SigmaMultiplier: 3, Floor: 2000} }

// Check implements yamlconf's convention.
func (a *Adaptive) Check(check *yamlconf.Checker) {
	check.Require(validSigmas(a.SigmaMultiplier), "sigma_multiplier", "must be over 0 and at most %d; 3 is usual", maxSigmas)
	check.Require(a.Floor >= 1, "floor", "must be at least 1 SYN a second")
}

func validSigmas(sigmas float64) bool { return sigmas > 0 && sigmas <= maxSigmas }

// NullRoutes turns bans into blackhole routes for a routing daemon to announce.
type NullRoutes struct {
	Table uint32 `yaml:"table"`
	// Max bounds the routes, for the sake of the routers' tables.
	Max int `yaml:"max"`
	// WidestIPv4 and WidestIPv6 are the shortest prefixes that get a route.
	WidestIPv4 int `yaml:"widest_ipv4"`
	WidestIPv6 int `yaml:"widest_ipv6"`
}

// Defaults implements yamlconf's convention.
func (n *NullRoutes) Defaults() {
	*n = NullRoutes{Table: 666, Max: 10_000, WidestIPv4: 24, WidestIPv6: 48}
}

// Check implements yamlconf's convention.
func (n *NullRoutes) Check(check *yamlconf.Checker) {
	check.Require(n.Table != 0 && (n.Table < 252 || n.Table > 255), "table",
		"%d is one of the kernel's own tables: choose one that the host does not route by, such as 666", n.Table)
	check.Require(n.Max >= 1 && n.Max <= 1_000_000, "max", "must be from 1 to 1000000")
	check.Require(n.WidestIPv4 >= 8 && n.WidestIPv4 <= 32, "widest_ipv4", "must be a prefix length from 8 to 32")
	check.Require(n.WidestIPv6 >= 16 && n.WidestIPv6 <= 128, "widest_ipv6", "must be a prefix length from 16 to 128")
}

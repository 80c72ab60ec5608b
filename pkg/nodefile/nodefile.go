// Package nodefile holds what a center's node file and an edge's have in common.
package nodefile

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/seawall-project/seawall/pkg/pki"
	"github.com/seawall-project/seawall/pkg/yamlconf"
)

// Node is the keys that every node file starts with.
type Node struct {
	Name string `yaml:"name"`
	Dir  string `yaml:"dir"`
}

// Defaults names the node after its machine.
func (n *Node) Defaults() {
	host, _ := os.Hostname() // without one, Check asks for a name
	n.Name, _, _ = strings.Cut(host, ".")
}

// Check validates the keys.
func (n *Node) Check(c *yamlconf.Checker) {
	err := pki.CheckName(n.Name)
	c.Require(err == nil, "name", "%v", err)
	c.Require(n.Dir != "", "dir", "is missing: name a directory for this node's state, such as /var/lib/seawall")
}

// ResolvePaths makes the relative paths in a node file relative to that file.
func ResolvePaths(file string, paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(filepath.Dir(file), *path)
		}
	}
}

// Address is host:port. To listen on every interface, leave the host out.
type Address string

// UnmarshalText reads an address.
func (a *Address) UnmarshalText(text []byte) error {
	_, port, err := net.SplitHostPort(string(text))
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("%q is not an address: write host:port, such as 127.0.0.1:8080, \"[::1]:8080\" or \":8080\"", text)
	}
	*a = Address(text)
	return nil
}

// Host returns the part before the port.
func (a Address) Host() string {
	host, _, _ := net.SplitHostPort(string(a)) // checked when read
	return host
}

// IsLoopback reports whether only this machine can reach the address.
func (a Address) IsLoopback() bool {
	addr, err := netip.ParseAddr(a.Host())
	return a.Host() == "localhost" || err == nil && addr.IsLoopback()
}

// IsReachable reports whether the address names one host and port, so that it can be dialled.
func (a Address) IsReachable() bool {
	addr, err := netip.ParseAddr(a.Host())
	return a.Host() != "" && !strings.HasSuffix(string(a), ":0") && (err != nil || !addr.IsUnspecified())
}

// Listen binds a TCP address. Its error names the purpose, the address and the usual cure.
func (a Address) Listen(purpose string) (net.Listener, error) {
	listener, err := net.Listen("tcp", string(a))
	return listener, a.Explain(purpose, err)
}

// Explain rewrites an error from binding the address. It keeps nil.
func (a Address) Explain(purpose string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("cannot listen on %s for %s: %w: stop the program that holds the port, or choose another", a, purpose, syscall.EADDRINUSE)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("cannot listen on %s for %s: %w: a port under 1024 needs root or CAP_NET_BIND_SERVICE", a, purpose, syscall.EACCES)
	default:
		return fmt.Errorf("cannot listen on %s for %s: %w", a, purpose, err)
	}
}

//go:build faults

package clock

import (
	"os"
	"time"
)

// machineSkew gives one process of the fault test a wrong clock, which Linux's time namespaces cannot.
var machineSkew, _ = time.ParseDuration(os.Getenv("SEAWALL_CLOCK_SKEW"))

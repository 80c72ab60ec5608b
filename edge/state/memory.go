package state

import (
	"os"
	"runtime/debug"

	"github.com/seawall-project/seawall/pkg/policy"
)

const (
	// largeIndex is the number of policies from which the index is most of the heap.
	largeIndex = 250_000
	// tightGC is the collector's headroom over a large index, in percent. The index
	// has almost no pointers, so that collecting more often costs little.
	tightGC = 20
)

// footprint keeps the process's memory near the size of a large index. Go's
// collector would let it grow to twice that, and keep a replaced index for minutes.
type footprint struct {
	tight   bool
	usualGC int
	index   *policy.Index // the last that was seen
}

func (f *footprint) fit(index *policy.Index) {
	policies, replaced := index.Len(), index != f.index
	f.index = index
	switch {
	case !f.tight && policies >= largeIndex && os.Getenv("GOGC") == "":
		f.tight, f.usualGC = true, debug.SetGCPercent(tightGC)
	case f.tight && policies < largeIndex/2:
		f.tight = false
		debug.SetGCPercent(f.usualGC)
	}
	if policies >= largeIndex && replaced {
		debug.FreeOSMemory()
	}
}

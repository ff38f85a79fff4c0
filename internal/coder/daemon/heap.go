package daemon

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much garbage may gather between collections.
const headroom = 16 << 20

// TuneCollector lets the heap grow by about the same amount at any size. Go's
// default, a doubling, collects many times in one job on an idle daemon's small
// heap, and doubles the memory of a hundred builds that only wait.
func TuneCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(int(min(max(100*headroom/(samples[0].Value.Uint64()+1), 20), 300)))
	// This runs again after the next collection.
	runtime.AddCleanup(new(*int), func(struct{}) { TuneCollector() }, struct{}{})
}

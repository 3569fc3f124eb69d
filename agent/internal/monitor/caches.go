package monitor

import "time"

// Caches are given back once the workload has been quiet for cacheLinger, and then every cacheRelease, since waits are still read.
const cacheLinger, cacheRelease = 10 * time.Second, 5 * time.Minute

// Caches holds what has been read of executable files.
type Caches interface {
	// Held is the anonymous memory that it holds.
	Held() int64
	Release()
}

// followBuffers keeps the peak of the memory that native stacks take, and gives back what is not needed.
func (m *Monitor) followBuffers(now time.Duration) {
	if m.Caches == nil {
		return
	}
	agent, held := &m.Recorder.Open().Agent, m.Caches.Held()
	agent.PeakBuffers = max(agent.PeakBuffers, held+m.Profiler.Buffers())
	since, dozing := m.Pacer.Dozing()
	if held > 0 && dozing && now-since >= cacheLinger && (m.releasedAt <= since || now-m.releasedAt >= cacheRelease) {
		m.Caches.Release()
		m.releasedAt = now
	}
}

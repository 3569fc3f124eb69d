package memory

import "time"

const (
	// Usage is read whenever RSS has moved by usageStep, and otherwise every usageGap of work.
	usageStep, usageGap = 2 << 20, 100 * time.Millisecond
	// Its parts cost more, and are read when it has moved by partsStep and a
	// twentieth, or by a little after partsGap.
	partsStep, partsGap = 8 << 20, 900 * time.Millisecond
)

// sandboxMeter reads a Sandbox as often as its figures are likely to have moved.
type sandboxMeter struct {
	source Sandbox
	name   string

	usage, highestEver, limit int64
	cache, tmpfs, inactive    int64
	known, partsKnown         bool
	// refresh asks for a reading now, and for its parts if it has moved at all.
	refresh bool
	// floor is the recent low of usage, from which a rise is measured.
	floor int64

	readAt, partsReadAt     time.Duration
	rssAtRead, usageAtParts int64
}

func newSandboxMeter(source Sandbox) sandboxMeter {
	m := sandboxMeter{source: source}
	if source != nil {
		m.name, m.limit = source.Name(), source.Limit()
		m.highestEver, _ = source.Peak()
		m.usage, m.known = source.Usage()
		m.floor = m.usage
		m.readParts(0)
	}
	return m
}

// update fills in the sandbox's levels. With force it reads whatever the time.
func (m *sandboxMeter) update(now time.Duration, worked, force bool, reading *Reading) {
	if !m.known {
		return
	}
	peak := m.usage
	if force || m.refresh || worked && now-m.readAt >= usageGap || distance(reading.RSS.Peak, m.rssAtRead) >= usageStep {
		peak = m.read(now, force)
		m.rssAtRead = reading.RSS.Value
	}
	reading.Sandbox.set(m.name, m.usage)
	reading.Sandbox.Peak = peak
	if m.partsKnown {
		reading.Cache.set(m.name, min(m.cache, m.usage))
		reading.Tmpfs.set(m.name, min(m.tmpfs, m.usage))
		reading.WorkingSet.set(m.name, max(m.usage-m.inactive, 0))
		reading.WorkingSet.Peak = max(peak-m.inactive, 0)
	}
}

func (m *sandboxMeter) read(now time.Duration, force bool) (peak int64) {
	if usage, ok := m.source.Usage(); ok {
		m.usage, m.floor = usage, min(m.floor, usage)
	}
	m.readAt, peak = now, m.usage
	if force {
		// The kernel's own mark catches a peak between looks, if it is a new record.
		if highest, _ := m.source.Peak(); highest > m.highestEver {
			m.highestEver, peak = highest, max(peak, highest)
		}
	}
	moved := distance(m.usage, m.usageAtParts)
	if moved >= max(partsStep, m.usage/20) || moved >= 1<<20 && (m.refresh || now-m.partsReadAt >= partsGap) {
		m.readParts(now)
	}
	return peak
}

func (m *sandboxMeter) readParts(now time.Duration) {
	if cache, tmpfs, inactive, ok := m.source.Parts(); ok {
		m.cache, m.tmpfs, m.inactive, m.partsKnown = cache, tmpfs, inactive, true
	}
	m.partsReadAt, m.usageAtParts = now, m.usage
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

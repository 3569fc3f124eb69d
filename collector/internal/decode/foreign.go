package decode

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"time"

	"github.com/sandprof/sandprof/window"
)

// The values of window.Window.Foreign.
const (
	fromOTLP      = "otlp"
	fromPyroscope = "pyroscope"
)

const (
	day = 24 * time.Hour
	// A guest's clock can be days wrong, so only a time that is further off than maxSkew is refused.
	maxSkew   = 366 * day
	maxLength = 30 * day
	// usualLength is Pyroscope's for a profile that gives none.
	usualLength = 10 * time.Second

	windowCost, windowByteCost = 5 << 10, 32
)

// period is the time that a span or a profile covers.
type period struct {
	start window.Instant
	wall  time.Duration
	// assumed means that the sender gave no time, so a retry will have another.
	assumed bool
}

func (d *decoder) isPlausible(instant uint64) bool {
	return instant <= math.MaxInt64 && window.Instant(instant).Time().Sub(d.Now).Abs() <= maxSkew
}

func (d *decoder) period(what string, start, wall uint64) period {
	if !d.isPlausible(start) {
		d.failf("%s starts at %d ns, more than %d days from now", what, start, maxSkew/day)
	}
	if wall > uint64(maxLength) {
		d.failf("%s lasts %d ns, outside 0 to %d days", what, int64(wall), maxLength/day)
	}
	return period{start: window.Instant(start), wall: time.Duration(wall)}
}

// profilePeriod fills in a time or a length that is 0.
func (d *decoder) profilePeriod(start, wall uint64) period {
	if wall == 0 {
		wall = uint64(usualLength)
	}
	assumed := start == 0
	if assumed {
		start = uint64(d.Now.UnixNano()) - min(wall, uint64(maxLength))
	}
	p := d.period("a profile", start, wall)
	p.assumed = assumed
	return p
}

// affordWindow charges for a window that also holds so many bytes of names.
func (d *decoder) affordWindow(o *origin, id string, names int) bool {
	names += len(id) + len(o.tags[roleTier].text) + len(o.tags[roleRuntime].text) + len(o.tags[roleProvider].text)
	return d.spend(windowCost+o.cost+windowByteCost*names, "windows")
}

// newWindow returns the only window of a stream that is named after what it holds.
// window.Resolve counts such a stream once, even if two versions of it differ.
func newWindow(protocol string, sandbox window.Sandbox, p period, identity ...any) *window.Window {
	start := p.start
	if p.assumed {
		start = 0
	}
	hash := sha256.New()
	fmt.Fprintln(hash, protocol, len(sandbox.ID), sandbox.ID, start, int64(p.wall), identity)
	return &window.Window{
		Foreign: protocol, Sandbox: sandbox, Start: p.start, Wall: p.wall,
		Link: window.Link{Stream: hex.EncodeToString(hash.Sum(nil)[:16]), Last: true, Totals: window.Totals{Wall: p.wall}},
	}
}

// store is the costly part, so it is left until the whole request has proved valid.
func (d *decoder) store(w *window.Window) {
	record, err := window.Encode(w)
	if err != nil {
		d.failf("%w", err)
	}
	d.result.Items = append(d.result.Items, Item{Record: record})
}

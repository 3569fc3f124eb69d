package report

import (
	"fmt"
	"time"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/platforms/price"
)

// Budget holds the most that a report may show. A limit of 0 is none.
type Budget struct {
	// CPU and Cost are for all sandboxes together.
	CPU  time.Duration
	Cost price.USD
	// RSSBytes and SandboxBytes are for the peak of each.
	RSSBytes, SandboxBytes int64
}

// Exceeds returns a line for each limit that is passed, or whose figure is unknown.
func (r *Report) Exceeds(b Budget) (lines []string) {
	var cpu, cost, rss, sandbox figure
	for i := range r.Sandboxes {
		s := &r.Sandboxes[i]
		where := when(len(r.Sandboxes) > 1, " in sandbox "+screen.Clip(s.ID, idColumns))
		unmeasured := s.Metering != nil && s.Metering.Usage.CPU.UnknownSeconds > 0
		cpu.add(s.CPU.TotalSeconds, when(unmeasured, "it was not measured"+where))
		if s.Cost != nil {
			cost.add(s.Cost.Total.Dollars(), "")
		} else {
			cost.add(0, join(", since ", "it is unknown"+where, s.CostUnknown))
		}
		rss.peak(s.Memory.RSS, where)
		sandbox.peak(s.Memory.Sandbox, where)
	}
	check := func(name string, f figure, limit float64, format func(float64) string) {
		if len(r.LeftOut) > 0 || len(r.Sandboxes) == 0 {
			f.unknown = "not every sandbox was read"
		}
		switch {
		case limit <= 0:
		case f.value > limit:
			lines = append(lines, fmt.Sprintf("over budget: %s is %s%s, which is %s above the limit of %s", name, format(f.value), f.where, format(f.value-limit), format(limit)))
		case f.unknown != "":
			lines = append(lines, fmt.Sprintf("cannot check the budget of %s for %s: %s", format(limit), name, screen.Safe(f.unknown)))
		}
	}
	bytes := func(value float64) string { return size(int64(value)) }
	check("CPU", cpu, b.CPU.Seconds(), seconds)
	check("peak RSS", rss, float64(b.RSSBytes), bytes)
	check("peak sandbox memory", sandbox, float64(b.SandboxBytes), bytes)
	check("the estimated cost", cost, b.Cost.Dollars(), func(value float64) string { return price.Dollars(value).String() })
	return lines
}

// figure is what a limit is held against. Unknown says why it is not known of some sandbox.
type figure struct {
	value          float64
	where, unknown string
}

func (f *figure) add(value float64, unknown string) {
	if f.value += value; f.unknown == "" {
		f.unknown = unknown
	}
}

func (f *figure) peak(g *Gauge, where string) {
	if g == nil {
		f.add(0, "it was not measured"+where)
	} else if float64(g.PeakBytes) > f.value {
		f.value, f.where = float64(g.PeakBytes), where
	}
}

package price

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

// Bill is an estimate of what a sandbox cost.
type Bill struct {
	*Card
	Size  Size `json:"size"`
	Total USD  `json:"total_usd"`
	// BucketError is the most by which Total may be too low, because a model that bills each second by itself was given histograms.
	BucketError USD `json:"bucket_error_usd,omitempty"`
	// Charges say what the provider bills for, and Lines what caused it. Each sums to Total, and has no part that is 0.
	Charges []Charge `json:"charges"`
	Lines   []Line   `json:"lines"`
	// StandbySeconds is idle time that is not billed, because the provider would have put the sandbox on standby.
	StandbySeconds float64 `json:"standby_seconds,omitempty"`
	// LeftOut names what may be on the real bill and is not on this one.
	LeftOut []string `json:"left_out,omitempty"`
}

// Charge is one item that a provider bills for: cpu, memory, disk or egress.
type Charge struct {
	Name     string  `json:"name"`
	Quantity float64 `json:"quantity"`
	Unit     string  `json:"unit"`
	USD      USD     `json:"usd"`
	// Lines sum to USD.
	Lines []Line `json:"lines"`
}

// Line is a named part of a bill.
type Line struct {
	Name string `json:"name"`
	USD  USD    `json:"usd"`
}

// The names of a bill's lines.
const (
	LineWorkload    = "workload"
	LineWaiting     = "[waiting]"
	LineWarmPool    = "[warm pool]"
	LineHeadroom    = "[unused headroom]"
	LineCheckpoints = "[checkpoints]"
	LineOverhead    = "[sandbox overhead]"
	LineProfiler    = "[profiler]"
	LineUnprofiled  = "[guest, not profiled]"
	LineDisk        = "[disk]"
	LineEgress      = "[egress]"
)

// Line returns the amount of the line with a name, or 0.
func (b *Bill) Line(name string) USD {
	if at := slices.IndexFunc(b.Lines, func(l Line) bool { return l.Name == name }); at >= 0 {
		return b.Lines[at].USD
	}
	return 0
}

const gibibyte, hour = 1 << 30, 3600

// Bill prices usage in a sandbox of some size. It changes neither.
func (c *Card) Bill(size Size, usage *Usage) (Bill, error) {
	if err := c.check(size, usage); err != nil {
		return Bill{}, err
	}
	b := Bill{Card: c, Size: size, Charges: make([]Charge, 0, 2)}
	u := *usage
	b.StandbySeconds = c.StandBy(&u)

	var lines [lineCount]USD
	charge := func(name string, quantity, rate, perUnit float64, unit string, shares shares) {
		amount := Dollars(quantity * rate)
		if amount = b.Total.Plus(amount) - b.Total; amount > 0 {
			if slices.Max(shares[:]) <= 0 {
				shares[workload] = 1
			}
			parts := amount.Split(shares[:])
			b.Total, b.Charges = b.Total+amount, append(b.Charges, Charge{name, quantity / perUnit, unit, amount, named(parts)})
			for line, part := range parts {
				lines[line] += part
			}
		}
	}
	cpu, cpuDoubt := c.billedCPU(size, &u)
	charge("cpu", cpu, rate(c.cpu), hour, "vCPU-Hours", cpuShares(cpu, &u))
	memory, memoryDoubt, memoryRate := c.billedMemory(size, &u)
	charge("memory", memory, memoryRate, gibibyte*hour, "GiB-Hours", memoryShares(memory, &u))
	charge("disk", float64(max(size.DiskBytes-c.freeDisk, 0))*u.Seconds, rate(c.disk), gibibyte*hour, "GiB-Hours", shares{disk: 1})
	charge("egress", u.EgressBytes, rate(c.egress), 1e9, "GB", shares{egress: 1})

	b.Lines = named(lines[:])
	b.BucketError, b.LeftOut = Dollars(cpuDoubt*rate(c.cpu)+memoryDoubt*memoryRate), c.leaves(size, &u)
	return b, nil
}

// StandbyAfter is the idle seconds after which billing stops, or 0 if it never does.
func (c *Card) StandbyAfter() float64 { return c.standbyAfter }

// StandBy takes out of u the idle time in which the provider would have paused the sandbox, and returns it.
func (c *Card) StandBy(u *Usage) float64 {
	if c.Model != ActiveTime || c.standbyAfter == 0 {
		return 0
	}
	long, _ := u.IdleGaps.Above(c.standbyAfter)
	pooled := min(long, max(u.WarmPoolSeconds-c.standbyAfter, 0))
	waited := min(long-pooled, u.WaitingSeconds)
	u.Seconds, u.WarmPoolSeconds, u.WaitingSeconds = u.Seconds-pooled-waited, u.WarmPoolSeconds-pooled, u.WaitingSeconds-waited
	u.IdleGaps = nil // what is left of them is billed
	return pooled + waited
}

// billedCPU is in vCPU-seconds.
func (c *Card) billedCPU(size Size, u *Usage) (billed, doubt float64) {
	used, reserved := u.CPU.Total(), size.VCPUs*u.Seconds
	switch c.Model {
	case ActiveCPU, PeakMemory:
		return used, 0
	case RequestOrUse:
		// The histogram is the guest's, and the host may have counted less.
		scale := 1.0
		if counted := u.CPU.PerSecond.sum(); counted > used && used > 0 {
			scale = used / counted
		}
		excess, doubt := u.CPU.PerSecond.Above(size.VCPUs / scale)
		billed = max(reserved+excess*scale, used)
		return billed, max(reserved+min((excess+doubt)*scale+u.CPU.LooseSeconds, used)-billed, 0)
	default:
		return reserved, 0
	}
}

// billedMemory is in byte-seconds.
func (c *Card) billedMemory(size Size, u *Usage) (billed, doubt, perByteSecond float64) {
	reserved := float64(max(size.MemoryBytes, c.leastMemory))
	switch c.Model {
	case MemoryTiers:
		t := c.tiers[slices.IndexFunc(c.tiers, func(t tier) bool { return t.bytes >= size.MemoryBytes })]
		return float64(t.bytes) * u.Seconds, 0, t.perSecond / float64(t.bytes)
	case RequestOrUse:
		if billed, doubt = u.Memory.PerSecond.Above(reserved); billed+doubt > 0 {
			doubt += u.Memory.LooseByteSeconds
		}
	case PeakMemory:
		reserved = float64(c.leastMemory)
		billed, doubt = u.Memory.PeakSoFar.Above(reserved)
		doubt += u.Memory.LooseByteSeconds
	}
	return billed + reserved*u.Seconds, doubt, rate(c.memory)
}

func (c *Card) leaves(size Size, u *Usage) (leftOut []string) {
	note := func(holds bool, text string) {
		if holds {
			leftOut = append(leftOut, text)
		}
	}
	note(c.disk == nil, "disk (the card has no rate)")
	note(rate(c.disk) > 0 && size.DiskBytes == 0, "disk (give --disk SIZE)")
	note(c.egress == nil, "egress (the card has no rate)")
	note(rate(c.egress) > 0 && u.NetworkSeconds == 0, "egress (not measured)")
	note(c.Model == RequestOrUse && u.Memory.Basis == "", "memory above the request (not measured)")
	note(u.CPU.UnknownSeconds > 0 && (c.Model == ActiveCPU || c.Model == PeakMemory || c.Model == RequestOrUse), "CPU that was not measured")
	if u.BetweenRunsSeconds >= 1 {
		leftOut = append(leftOut, units.Duration(time.Duration(min(u.BetweenRunsSeconds, 1e9)*1e9))+" between runs")
	}
	return append(leftOut, c.leftOut...)
}

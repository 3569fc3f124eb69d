package price

// The lines of a bill, in their order.
const (
	workload = iota
	waiting
	warmPool
	headroom
	checkpoints
	overhead
	profiler
	unprofiled
	disk
	egress
	lineCount
)

// named returns the lines whose amounts are not 0.
func named(amounts []USD) []Line {
	lines := make([]Line, 0, 4)
	for line, name := range [lineCount]string{
		LineWorkload, LineWaiting, LineWarmPool, LineHeadroom, LineCheckpoints, LineOverhead, LineProfiler, LineUnprofiled, LineDisk, LineEgress,
	} {
		if amounts[line] > 0 {
			lines = append(lines, Line{name, amounts[line]})
		}
	}
	return lines
}

// shares weigh the lines among which one charge is divided.
type shares [lineCount]float64

// byTime gives each stretch in which the workload did not execute its part of what is billed, and returns their sum.
func byTime(billed float64, u *Usage) (s shares, sum float64) {
	if u.Seconds > 0 {
		perSecond := billed / u.Seconds
		s[waiting], s[warmPool] = perSecond*u.WaitingSeconds, perSecond*u.WarmPoolSeconds
		s[checkpoints], s[unprofiled] = perSecond*u.CheckpointSeconds, perSecond*u.UnprofiledSeconds
	}
	return s, s[waiting] + s[warmPool] + s[checkpoints] + s[unprofiled]
}

// cpuShares gives the CPU that was used to whatever used it. What is billed beyond that
// goes to the time in which the workload did not execute, and any rest is headroom.
func cpuShares(billed float64, u *Usage) shares {
	cpu := &u.CPU
	spare := max(billed-cpu.Total(), 0)
	s, _ := byTime(billed, u)
	// Their own CPU is a part of what was reserved for their time.
	s[checkpoints], s[unprofiled] = max(s[checkpoints]-cpu.CheckpointSeconds, 0), max(s[unprofiled]-cpu.UnprofiledSeconds, 0)
	if wanted := s[waiting] + s[warmPool] + s[checkpoints] + s[unprofiled]; wanted <= spare {
		s[headroom] = spare - wanted
	} else {
		for line := range s {
			s[line] *= spare / wanted
		}
	}
	s[workload], s[profiler], s[overhead] = cpu.WorkloadSeconds, cpu.ProfilerSeconds, cpu.OverheadSeconds
	s[checkpoints], s[unprofiled] = s[checkpoints]+cpu.CheckpointSeconds, s[unprofiled]+cpu.UnprofiledSeconds
	return s
}

// memoryShares divides memory by time. Of the time in which the workload executed, what was not in use is headroom.
func memoryShares(billed float64, u *Usage) shares {
	s, apart := byTime(billed, u)
	executing, m := max(billed-apart, 0), &u.Memory
	used := executing
	if m.Basis != "" {
		used = min(max(m.ByteSeconds-m.WaitingByteSeconds, 0), executing)
	}
	if s[headroom] = executing - used; m.ByteSeconds > 0 && executing > 0 {
		s[profiler] = min(m.ProfilerByteSeconds*executing/billed, used)
	}
	s[workload] = used - s[profiler]
	return s
}

package remote

import (
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

const (
	noFigures = "the provider has given no CPU or memory figures for this stretch"
	// unmeasured counts the time for which CPU is unknown, and so is left out.
	unmeasured = window.CountUnmeasured
	// patience is how late a provider's sample may be.
	patience = 5 * time.Minute

	// Figures beyond these are taken as unknown.
	mostCores, mostBytes = 4096, 1 << 50
)

// sandbox is one life of a sandbox, with its running totals.
type sandbox struct {
	entry
	last host.Reading
	// announced means that a reading has been given, and rated that the last one had a rate.
	announced, rated bool

	// seen is the last listing that had it, and absences are the whole ones since.
	seen     time.Time
	absences int
	// asked is when its history was last asked for, and owed means that the end of that is still to come.
	asked time.Time
	owed  bool
	// counters are CubeSandbox's as they last stood, and excess is the host's CPU less the guest's.
	counters *cubeCounters
	excess   time.Duration
}

// sample is what a provider says of the stretch that ends at its time.
type sample struct {
	at time.Time
	// cores is the mean use of CPU over step. It is negative or NaN where unknown.
	cores float64
	step  time.Duration
	// memory is unknown without its source.
	memory       float64
	memorySource string
	levels       map[string]float64
	notes        []string
}

func (s *sandbox) gone() bool { return s.absences >= goneAfter }

// begin starts the counters. The life is named after that moment, so no other can be taken for it.
func (s *sandbox) begin(e entry, since time.Time) {
	s.entry, s.counters, s.excess, s.announced, s.rated = e, nil, 0, false, false
	s.last = host.Reading{
		Source: s.last.Source, Started: s.last.Started, Since: since, At: since,
		Life: strconv.FormatInt(since.UnixNano(), 36) + e.scope, Counts: map[string]int64{},
	}
}

// integrate takes in a rate, unless its time has been counted or is yet to come.
func (s *sandbox) integrate(r *round, x sample) {
	if !x.at.After(s.last.At) || x.at.After(r.now) {
		return
	}
	// A rate may stand for one missing sample before it, but not for a time in which the sandbox may not have run.
	reach := x.step
	if s.rated {
		reach *= 2
	}
	if s.rated = x.cores >= 0 && x.cores <= mostCores; !s.rated {
		x.cores, reach = 0, 0
	}
	gap := x.at.Sub(s.last.At)
	s.last.Guest.CPU = plus(s.last.Guest.CPU, seconds(x.cores*min(gap, reach).Seconds()))
	s.miss(gap - reach)
	s.record(r, x)
}

// skip moves on to a time without figures.
func (s *sandbox) skip(r *round, to time.Time, why string) {
	s.miss(to.Sub(s.last.At))
	s.rated = false
	s.record(r, sample{at: later(to, s.last.At), notes: []string{why}})
}

// giveUp moves past the time for which samples are overdue.
func (s *sandbox) giveUp(r *round) {
	if overdue := earlier(r.now.Add(-patience), s.seen); overdue.After(s.last.At) {
		s.skip(r, overdue, noFigures)
	}
}

func (s *sandbox) miss(length time.Duration) {
	if length > 0 {
		s.last.Counts[unmeasured] += int64(length)
	}
}

// record gives a reading with the sample's levels, and the counters as they stand.
func (s *sandbox) record(r *round, x sample) {
	s.last.At, s.last.Notes, s.last.Levels = x.at, x.notes, map[string]int64{}
	s.last.Guest.Memory, s.last.Guest.MemorySource = 0, ""
	if x.memorySource != "" && x.memory >= 0 && x.memory <= mostBytes {
		s.last.Guest.Memory, s.last.Guest.MemorySource = int64(x.memory), x.memorySource
	}
	for _, levels := range []map[string]float64{{window.LevelMemoryLimit: s.memoryLimit}, x.levels} {
		for name, level := range levels {
			if level > 0 && level < 1<<62 {
				s.last.Levels[name] = int64(level)
			}
		}
	}
	s.give(r)
}

func (s *sandbox) end(r *round) {
	if !s.announced {
		s.skip(r, s.last.At, noFigures)
	}
	s.miss(s.seen.Sub(s.last.At))
	s.last.At, s.last.Ended = later(s.last.At, s.seen), true
	s.give(r)
}

func (s *sandbox) give(r *round) {
	reading := s.last
	reading.Sandbox, reading.Hostname = s.Sandbox, s.hostname
	if s.cpuLimit > 0 && s.cpuLimit <= mostCores {
		if reading.Sandbox.CPUs = int(math.Ceil(s.cpuLimit)); s.cpuLimit < math.Ceil(s.cpuLimit) {
			reading.Sandbox.CPULimit = int(math.Round(s.cpuLimit * 1000))
		}
	}
	reading.Counts, reading.Levels, reading.Overhead = maps.Clone(reading.Counts), maps.Clone(reading.Levels), maps.Clone(reading.Overhead)
	r.readings, s.announced = append(r.readings, reading), true
}

// known turns a figure that an answer lacks into NaN.
func known(figure *float64) float64 {
	if figure == nil {
		return math.NaN()
	}
	return *figure
}

// seconds and plus stop short of overflow, whatever a server says.
func seconds(s float64) time.Duration { return time.Duration(math.Round(min(s*1e9, 1<<61))) }

func plus[T ~int64](a, b T) T { return max(min(a+b, 1<<62-1), -1<<62) }

package job

import (
	"maps"
	"math"
	"math/bits"
)

const (
	// A job is looked at in up to mostInstants seconds. Past manyReadings, they are at least 2^busyShift seconds apart.
	mostInstants, manyReadings, busyShift = 2048, 2_000_000, 3
	// pauseAfter is how many seconds of a wait go by before a sandbox's memory is free.
	pauseAfter = 5
)

// The ways to treat a sandbox that waits.
const (
	resident = iota
	paused
	policies
)

// overlap is what a job's sandboxes held at the same moments. Its size does not grow with their number.
type overlap struct {
	// instants has one second out of each 2^shift, by its number.
	instants map[int64]*instant
	shift    uint8
	readings int
	// touched are those in which the task at hand ran.
	touched  []*instant
	hasTasks bool
	// track is that of the sandbox at hand.
	track track

	sandboxes, onRSS, farAboveRSS, withOverhead int
	overheadBytes, highestPeak                  float64
	// These are integrals over the seconds that sandboxes ran, and cores over coreSeconds of them.
	seconds, peaks, resolution float64
	held                       [policies]float64
	cores, coreSeconds         float64
}

// instant has the sandboxes that were alive in one second: singly, and with the rollouts of each task as one.
type instant struct {
	alive            int
	single, together [policies]crowd
	rollouts         int
	held             [policies]float64
}

// secondIn picks one second of a block, by chance so that no rhythm of the job is missed. It is one of those picked for the block's halves.
func secondIn(block int64, shift uint8) int64 {
	for ; shift > 0; shift-- {
		mixed := (uint64(block)<<6 | uint64(shift)) * 0x9e3779b97f4a7c15
		block = block<<1 | int64((mixed^mixed>>32)*0xbf58476d1ce4e5b9>>63)
	}
	return block
}

func (o *overlap) thin() {
	o.shift++
	maps.DeleteFunc(o.instants, func(second int64, at *instant) bool {
		if secondIn(second>>o.shift, o.shift) == second {
			return false
		}
		o.readings -= at.alive
		return true
	})
}

func (o *overlap) add(life *Life, q *Question) {
	first, end := secondOf(max(life.Start, q.From)), secondOf(life.End-1)+1
	if q.To != 0 {
		end = min(end, secondOf(q.To-1)+1)
	}
	var overhead, seconds, peak float64
	if life.OverheadSeconds > 0 {
		overhead = life.OverheadByteSeconds / life.OverheadSeconds
	}
	// waitedTo is the end of the last step that waited, and freed is when that wait has freed the memory.
	var waitedTo, freed int64
	o.track.unpack(life.Track)
	for _, s := range o.track.steps {
		if s.start != waitedTo {
			freed = s.start + pauseAfter
		}
		if s.waits() {
			waitedTo = s.end
		} else {
			freed = s.end
		}
		if start, stop := max(s.start, first), min(s.end, end); start < stop && s.bytes(q.OnRSS) > 0 {
			bytes, pause := s.bytes(q.OnRSS)+overhead, min(max(freed, start), stop)
			seconds, peak = seconds+float64(stop-start), max(peak, bytes)
			o.hold(start, pause, [policies]float64{bytes, bytes})
			o.hold(pause, stop, [policies]float64{bytes, overhead})
		}
	}
	if seconds > 0 {
		o.count(life, q.OnRSS, seconds, peak, overhead)
	}
}

// hold adds one sandbox to the seconds from start up to stop.
func (o *overlap) hold(start, stop int64, held [policies]float64) {
	if start == stop {
		return
	}
	for (stop-start)>>o.shift > 2*mostInstants {
		o.thin()
	}
	for policy, bytes := range held {
		o.held[policy] += bytes * float64(stop-start)
	}
	for block := start >> o.shift; block <= (stop-1)>>o.shift; block++ {
		second := secondIn(block, o.shift)
		if second < start || second >= stop {
			continue
		}
		at := o.instants[second]
		if at == nil {
			at = &instant{}
			o.instants[second] = at
		}
		if at.rollouts == 0 {
			o.touched = append(o.touched, at)
		}
		at.alive, at.rollouts, o.readings = at.alive+1, at.rollouts+1, o.readings+1
		for policy, bytes := range held {
			at.single[policy].add(1, bytes)
			at.held[policy] += bytes
		}
	}
	for len(o.instants) > mostInstants || o.readings > manyReadings && o.shift < busyShift {
		o.thin()
	}
}

func (o *overlap) count(life *Life, onRSS bool, seconds, peak, overhead float64) {
	o.sandboxes, o.highestPeak = o.sandboxes+1, max(o.highestPeak, peak)
	o.seconds, o.peaks, o.resolution = o.seconds+seconds, o.peaks+peak*seconds, o.resolution+math.Ldexp(seconds, int(o.track.shift))
	if whole, known := life.figure(SandboxPeak); onRSS || !known {
		o.onRSS++
	} else if life.RSSPeak > 0 && whole > 4*float64(life.RSSPeak)+(256<<20) {
		o.farAboveRSS++
	}
	if life.OverheadSeconds > 0 {
		o.withOverhead, o.overheadBytes = o.withOverhead+1, o.overheadBytes+overhead
	}
	if cores, known := life.cores(); known {
		o.cores, o.coreSeconds = o.cores+cores*seconds, o.coreSeconds+seconds
	}
}

func (o *overlap) closeTask() {
	for _, at := range o.touched {
		for policy, bytes := range at.held {
			at.together[policy].add(at.rollouts, bytes/float64(at.rollouts))
		}
		o.hasTasks = o.hasTasks || at.rollouts > 1
		at.rollouts, at.held = 0, [policies]float64{}
	}
	o.touched = o.touched[:0]
}

// crowd is a histogram of groups of sandboxes, by a group's size and by what each in it holds on average.
type crowd struct {
	// places has, for each key, its bin's number from 1.
	places []uint16
	bins   []bin
}

// bin has sums over its sandboxes.
type bin struct{ sandboxes, size, bytes, squares float64 }

func (c *crowd) add(size int, bytes float64) {
	n := float64(size)
	c.addBin(bin{n, n * n, n * bytes, n * bytes * bytes}, size, bytes)
}

// addBin has four bins for each doubling of memory, and one for each of size up to 128.
func (c *crowd) addBin(b bin, size int, bytes float64) {
	const levels = 256
	key := min(bits.Len(uint(size))-1, 7)*levels + min(int(math.Float64bits(max(bytes, 1))>>50)-1023<<2, levels-1)
	if key >= len(c.places) {
		c.places = append(c.places, make([]uint16, key+1-len(c.places))...)
	}
	if c.places[key] == 0 {
		c.bins = append(c.bins, bin{})
		c.places[key] = uint16(len(c.bins))
	}
	sum := &c.bins[c.places[key]-1]
	*sum = bin{sum.sandboxes + b.sandboxes, sum.size + b.size, sum.bytes + b.bytes, sum.squares + b.squares}
}

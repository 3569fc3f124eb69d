package profiler

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
)

const (
	// A runtime has longestLag to report on a stretch of time.
	longestLag = 3 * time.Second
	// A look's time is from a little before its stacks.
	lookTime = 2 * time.Millisecond
	// A stretch without a stack takes one from up to leastReach away, or two samples' time.
	leastReach = 60 * time.Millisecond
	// These bound one thread.
	maxCredits, maxSightings, maxPaid = 1024, 4096, 64
)

// credit is CPU that a thread used in a stretch of time.
type credit struct {
	from, until, cpu time.Duration
	scope            marks.Scope
}

type sighting struct {
	at      time.Duration
	node    nodeID
	counted bool
}

// sightings are in order of time.
type sightings []sighting

func (all *sightings) add(at time.Duration, id nodeID) {
	if len(*all) >= maxSightings {
		*all = slices.Delete(*all, 0, maxSightings/4)
	}
	*all = append(*all, sighting{at: max(at, all.latest()), node: id})
}

func (all *sightings) latest() time.Duration {
	if len(*all) == 0 {
		return 0
	}
	return (*all)[len(*all)-1].at
}

// after is the index of the first that is later than a time.
func (all *sightings) after(at time.Duration) int {
	index, _ := slices.BinarySearchFunc(*all, at+1, func(s sighting, at time.Duration) int { return cmp.Compare(s.at, at) })
	return index
}

// during returns those of a credit's time, or else the nearest within reach.
func (all *sightings) during(c *credit, reach time.Duration) sightings {
	list, first, end := *all, all.after(c.from+lookTime), all.after(c.until+lookTime)
	if first < end {
		return list[first:end]
	}
	var nearest sightings
	for i := max(end-1, 0); i < min(end+1, len(list)); i++ {
		if distance := (list[i].at - c.until).Abs(); distance <= reach {
			nearest, reach = list[i:i+1], distance
		}
	}
	return nearest
}

// track matches one thread's CPU with the stacks that are reported of it later.
type track struct {
	credits      []credit
	seen, spares sightings
	// paid are the latest of seen that were given CPU.
	paid sightings
	// until ends the last credit, and reported means that the runtime has ever seen the thread.
	until    time.Duration
	reported bool
}

func (t *track) add(c credit) {
	if t.until = c.until; len(t.credits) < maxCredits {
		t.credits = append(t.credits, c)
	} else {
		last := &t.credits[len(t.credits)-1]
		last.until, last.cpu = c.until, last.cpu+c.cpu
	}
}

func (t *track) scopeAt(at time.Duration) (scope marks.Scope, known bool) {
	i, _ := slices.BinarySearchFunc(t.credits, at, func(c credit, at time.Duration) int { return cmp.Compare(c.until+lookTime, at) })
	if i == len(t.credits) {
		return "", false
	}
	return t.credits[i].scope, true
}

// answered reports whether nothing more is to be expected of a credit's time.
func (t *track) answered(c *credit, now time.Duration) bool {
	return t.seen.latest() >= c.until+lookTime || now-c.until >= longestLag
}

// stacksFor returns the stacks that share a credit.
func (t *track) stacksFor(c *credit, interval time.Duration) sightings {
	reach := max(leastReach, 2*interval)
	if found := t.seen.during(c, reach); len(found) > 0 {
		t.paid = append(t.paid, found...)
		t.paid = t.paid[max(len(t.paid)-maxPaid, 0):]
		return found
	}
	// Its report is still to come, so it is taken to have gone on as it did.
	if last := t.paid.latest(); last > 0 && t.seen.latest() < c.from && c.until-last < longestLag {
		for i := range t.paid {
			t.paid[i].counted = true
		}
		return t.paid
	}
	if found := t.spares.during(c, reach); len(found) > 0 {
		return found
	}
	// The kernel samples by CPU time, so the samples of a thread that runs in bursts, or waits for a processor, lie far apart.
	if !t.reported {
		return t.spares.during(c, longestLag)
	}
	// On a busy machine a runtime's sampler thread waits for a processor while the sampled thread runs on.
	return t.seen.during(c, 8*leastReach)
}

// forget drops the first credits, and the stacks that only they could use.
func (t *track) forget(credits int) {
	if credits > 0 {
		old := t.credits[credits-1].until
		t.credits = slices.Delete(t.credits, 0, credits)
		t.seen, t.spares = slices.Delete(t.seen, 0, max(t.seen.after(old)-1, 0)), slices.Delete(t.spares, 0, max(t.spares.after(old)-1, 0))
	}
}

package window

import (
	"math"
	"strings"
)

// programsFor returns the agents' program for each name that senders gave. A name that
// is no program's goes to the one that used the nearest CPU time while it was profiled.
func (s *stock) programsFor(shares []*share, work *int) map[string]string {
	programs := map[string]string{}
	for _, b := range s.branches {
		for name := range b.Programs {
			programs[name] = name
		}
	}
	sent, used := map[string]float64{}, map[string]map[string]float64{}
	for _, sh := range shares {
		if _, known := programs[sh.name]; known {
			continue
		}
		if used[sh.name] == nil {
			used[sh.name] = map[string]float64{}
		}
		// The first profiles are enough to tell by, and must leave work for the copies.
		if *work < spareWork/2 {
			if len(used[sh.name]) == 0 {
				s.next(sh.when.from).note(noteFlood)
			}
			continue
		}
		sent[sh.name] += sh.cpu
		*work -= sh.weighCandidates(used[sh.name])
	}
	for name, candidates := range used {
		least := math.Inf(1)
		for program, cpu := range candidates {
			if distance := math.Abs(math.Log(cpu / sent[name])); distance < least || distance == least && program < programs[name] {
				programs[name], least = program, distance
			}
		}
	}
	return programs
}

// weighCandidates adds what each program that the share may be of used in its time, and returns the work that this took.
func (sh *share) weighCandidates(used map[string]float64) (work int) {
	for _, b := range sh.touched {
		work += len(b.Programs)
		for name := range b.Programs {
			// An executable has other names only through links, like python3 and python3.12, or by being cut short.
			related := !sh.executable || strings.HasPrefix(name, sh.name) || strings.HasPrefix(sh.name, name)
			if cpu := b.cpuDuring(name, sh.when); related && cpu > 0 && !IsBracketed(name) {
				used[name] += cpu
			}
		}
	}
	return work
}

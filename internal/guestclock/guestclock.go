// Package guestclock tells when a guest's CPU is not to be believed. gVisor's clocks go on counting while its host runs something else.
package guestclock

import "strconv"

// Figures are one sandbox's. Times are in seconds.
type Figures struct {
	Tier string
	Runs int
	// Elapsed is wall and unobserved time.
	Elapsed, Workload, Agent float64
	// Host is all that the host spent on the sandbox, or nil if that is unknown.
	Host *float64
}

// Doubts counts the sandboxes whose CPU the host belies, and those without a host's figure that look the same.
type Doubts struct{ Belied, Suspect int }

// Judge returns the doubts about one sandbox.
func Judge(f Figures) (d Doubts) {
	// Without the host's figure, the sign is an agent that seems to be far over its default budget, after its start.
	const hostFactor, agentShare, leastSeconds = 2, 0.05, 5
	switch {
	case f.Tier != "gvisor" || f.Elapsed < leastSeconds:
	case f.Host != nil && f.Workload+f.Agent > hostFactor**f.Host:
		d.Belied = 1
	case f.Host == nil && f.Runs == 1 && f.Agent > agentShare*f.Elapsed:
		d.Suspect = 1
	}
	return d
}

// Plus adds other sandboxes' doubts.
func (d Doubts) Plus(other Doubts) Doubts {
	return Doubts{d.Belied + other.Belied, d.Suspect + other.Suspect}
}

// Warning is empty if there is no doubt.
func (d Doubts) Warning() string {
	verb, where := "overstated", "1 sandbox"
	if d.Suspect > 0 {
		verb = "may have overstated"
	}
	if count := d.Belied + d.Suspect; count == 0 {
		return ""
	} else if count > 1 {
		where = strconv.Itoa(count) + " sandboxes"
	}
	return "gVisor's clock " + verb + " CPU in " + where
}

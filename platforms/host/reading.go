// Package host measures sandboxes from the machine that runs them: the guest apart from the machinery around it.
package host

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

// Reading is one look at a sandbox from outside. Its counters run from Since, and never fall.
type Reading struct {
	Sandbox window.Sandbox
	// Source is window.SourceHost, or the provider that was asked.
	Source string
	// Life tells apart the sandboxes that have had one id. Readings with the same Life count from the
	// same moment, whichever process took them.
	Life string
	// Started is when the sandbox was started, and zero if that is unknown.
	Started, Since, At time.Time
	// Ended means that the sandbox is gone. The figures are then the last that were seen.
	Ended bool

	// Guest is what runs inside, and Overhead the machinery by name. No second or byte is in two of them.
	Guest    Usage
	Overhead map[string]Usage
	// Counts only rise, and Levels are as they stand. A name ends in _bytes or _nanoseconds, unless it counts things.
	Counts, Levels map[string]int64
	// Notes say what could not be measured, and why, each as a lower-case clause.
	Notes []string

	// Hostname is the guest's, if the host can tell.
	Hostname string
	// Vsock is the path to which a VMM adds _PORT for each connection that its guest makes.
	Vsock string
}

// Usage is what one part of a sandbox has used.
type Usage struct {
	CPU time.Duration
	// Memory is in bytes, and was read from MemorySource. Without a source it is unknown.
	Memory       int64
	MemorySource string
}

// Package stats asks VMMs, shims and Sentries for their own figures. It changes nothing in them,
// and takes nothing from their other readers.
package stats

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
	"github.com/sandprof/sandprof/window"
)

const (
	// patience bounds a whole exchange on a socket, and largestAnswer what is read in it.
	patience      = 2 * time.Second
	largestAnswer = 4 << 20
	// largestFigure is beyond any real one, and leaves room for sums.
	largestFigure = 1 << 60
)

// The names of figures that more than one source gives.
const (
	// RAM is the size of a microVM's memory.
	RAM          = window.LevelRAM
	balloon      = "balloon_bytes"
	guestTotal   = "guest_total_bytes"
	guestFree    = "guest_free_bytes"
	guestUsable  = "guest_available_bytes"
	guestCache   = "guest_cache_bytes"
	swappedIn    = "guest_swapped_in_bytes"
	swappedOut   = "guest_swapped_out_bytes"
	majorFaults  = "guest_major_faults"
	diskRead     = "disk_read_bytes"
	diskWritten  = "disk_written_bytes"
	netReceived  = "network_received_bytes"
	netSent      = "network_sent_bytes"
	bytesInAPage = 4096 // of a balloon, on every architecture
)

// Figures are what was learnt. Counts run from the sandbox's start.
type Figures struct {
	Counts, Levels map[string]int64
	Notes          []string
	// Vsock has an empty Path unless the VMM delivers vsock to unix sockets.
	Vsock machine.Place
	// VCPUs are the ids of the threads that run the guest, where their names may not tell.
	VCPUs []int
	// Again means that an answer is expected soon, Busy that the socket is another's, and Never that there is nobody to ask.
	Again, Busy, Never bool
}

// Source is where one sandbox's figures come from. It is for one goroutine at a time.
type Source struct {
	view          *machine.View
	name, runtime string
	cube          bool
	started       time.Time
	// vmm, pid and argv are those of the VMM or the Sentry.
	vmm     string
	pid     int
	argv    []string
	metrics metricsFile
}

// New copies what it needs of a sandbox, whose VMM or Sentry is the process pid. It is nil if the sandbox has no source.
func New(view *machine.View, s *find.Sandbox, pid int) *Source {
	if s.Tier != platforms.MicroVM && s.Tier != platforms.GVisor {
		return nil
	}
	return &Source{
		view: view, name: s.Name, runtime: s.Runtime, cube: s.Provider == find.Cube, started: view.Time(s.Started),
		vmm: s.VMM, pid: pid, argv: s.Argv,
	}
}

// PID is that which it was made with.
func (s *Source) PID() int { return s.pid }

// Ask may take seconds. Without sockets it reads only arguments and files.
func (s *Source) Ask(sockets bool) *Figures {
	f := &Figures{Counts: map[string]int64{}, Levels: map[string]int64{}}
	switch {
	case s.runtime == platforms.Runsc:
		s.gvisor(f, sockets)
	case s.cube:
		s.cubeSandbox(f, sockets)
	case s.vmm == platforms.QEMU:
		s.qemu(f, sockets && s.runtime != platforms.Kata)
	case s.vmm == platforms.Firecracker:
		s.firecracker(f, sockets)
	case s.vmm == platforms.CloudHypervisor:
		s.cloudHypervisor(f, sockets)
	}
	if s.runtime == platforms.Kata {
		s.kata(f, sockets)
	}
	return f
}

// fail notes an error in words that stay the same from one try to the next.
func (f *Figures) fail(what string, err error) {
	reason := "its answer was not understood"
	errno, isErrno := errors.AsType[syscall.Errno](err)
	refusal, isRefusal := errors.AsType[statusError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		reason = "it did not answer in time"
	case errors.Is(err, fs.ErrNotExist):
		reason = "it does not exist"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		reason = "its answer was cut short"
	case isErrno:
		reason = errno.Error()
	case isRefusal:
		reason = refusal.Error()
	}
	f.Again = true
	f.Notes = append(f.Notes, fmt.Sprintf("%s could not be read: %s", what, reason))
}

// add leaves out what is negative or absurd, as a guest's balloon driver may send.
func add(figures map[string]int64, name string, value float64) {
	if sum := float64(figures[name]) + value; value >= 0 && sum < largestFigure {
		figures[name] += int64(math.Round(value))
	}
}

// addAll adds the values whose keys have names.
func addAll(figures map[string]int64, values map[string]float64, names map[string]string) {
	for key, name := range names {
		if value, ok := values[key]; ok {
			add(figures, name, value)
		}
	}
}

package event

import (
	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks/native"
)

// Shot samples one thread once, each time that it is asked to. It costs the thread nothing in between.
type Shot struct {
	ring *Ring
	// lent means that the caller has the ring's first record.
	armed, lent bool
}

// Shot prepares to sample a thread when it has run for the Period since Arm. Keep that at 50 µs or more: the kernel
// disarms it a moment after the sample, and with less may take a second. Errors are bare errnos, or ErrNoMemory.
func (s *Sampler) Shot(tid int) (*Shot, error) {
	const anyProcessor = -1
	e, err := s.open(tid, anyProcessor, unix.PerfBitDisabled)
	if err != nil {
		return nil, err
	}
	size := 4096
	for size < s.Stack+2048 {
		size *= 2
	}
	ring, err := mapRing(e, size)
	if err != nil {
		return nil, err
	}
	return &Shot{ring: ring}, nil
}

// Arm asks for a sample, unless one is still to come. A sample that was not read is dropped.
func (s *Shot) Arm() error {
	var record Record
	for s.ring.Refresh(); s.ring.Peek(&record); s.ring.Skip() {
		s.armed = s.armed && record.Kind != Sampled
	}
	if s.lent = false; s.armed {
		return nil
	}
	err := s.ring.owner.control(unix.PERF_EVENT_IOC_REFRESH, 1)
	s.armed = err == nil
	return err
}

// Read gives the sample once it has been taken, and never waits. The snapshot's stack lasts until the next Arm or Close.
func (s *Shot) Read(snapshot *native.Snapshot) (record Record, taken bool) {
	if s.lent {
		return record, false
	}
	for s.ring.Refresh(); s.ring.Peek(&record); s.ring.Skip() {
		if record.Kind == Sampled {
			s.armed, s.lent = false, true
			return record, record.Snapshot(snapshot)
		}
	}
	return record, false
}

// Held is the memory that it takes in the kernel, in bytes.
func (s *Shot) Held() int64 { return s.ring.Held() }

// Close gives back the memory and the descriptor.
func (s *Shot) Close() { s.ring.Close() }

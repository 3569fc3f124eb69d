package host

import "github.com/sandprof/sandprof/platforms/host/internal/kernel"

// The counts that eBPF gives.
const runQueueDelay, hostSyscalls = "run_queue_delay_nanoseconds", "host_syscalls"

// tracing loads the eBPF probes with the first sandbox, so that a machine with none pays nothing.
type tracing struct {
	off     bool
	tracer  *kernel.Tracer
	refusal error
	lastKey uint32
}

// trace is one sandbox's part in it. It has no key unless it is followed.
type trace struct {
	key  uint32
	note string
}

func (t *tracing) watch(probe *probe, pid int) {
	if t.off {
		return
	}
	if t.tracer == nil && t.refusal == nil {
		t.tracer, t.refusal = kernel.Open()
	}
	err := t.refusal
	if err == nil {
		if probe.trace.key == 0 {
			t.lastKey++
			probe.trace.key = t.lastKey
		}
		err = t.tracer.Watch(probe.trace.key, []int{pid})
	}
	if err != nil {
		probe.trace.note = "host system calls are not counted: " + err.Error()
	}
}

func (t *tracing) read(probe *probe) {
	if probe.trace.key != 0 {
		if counts, err := t.tracer.Read(probe.trace.key); err == nil {
			probe.meter.Count(runQueueDelay, int64(counts.RunQueueDelay))
			probe.meter.Count(hostSyscalls, counts.Syscalls)
			if counts.Missed > 0 {
				probe.trace.note = "host system calls and run-queue delay are too low, since a table of the eBPF probes was full"
			}
			return
		}
	}
	// Only for vCPUs are there few enough threads to ask the scheduler about each.
	if delay := probe.meter.Delay; delay >= 0 {
		probe.meter.Count(runQueueDelay, int64(delay))
	}
}

func (t *tracing) forget(probe *probe) {
	if probe.trace.key != 0 {
		t.tracer.Forget(probe.trace.key)
	}
}

func (t *tracing) close() error {
	if t.tracer == nil {
		return nil
	}
	return t.tracer.Close()
}

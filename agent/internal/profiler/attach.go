package profiler

import (
	"errors"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
)

const (
	// A process is asked about once it has used firstAttach of CPU, and again
	// each time that has doubled, since a runtime may be loaded late.
	firstAttach, longestAttachGap = 2 * time.Millisecond, 2 * time.Second
	// One that ends without a reader is asked about once more, if it has used lastAttach.
	lastAttach = 30 * time.Millisecond
	// maxReaders bounds the processes that are attached at once.
	maxReaders = 256
)

// attach offers a process to the runtimes that are better than the one it has.
func (p *Profiler) attach(t *target) {
	t.attachAt = t.used + min(t.used, longestAttachGap)
	if t.reader == nil && p.readers >= maxReaders && !p.detachIdlest() {
		return
	}
	for rank, runtime := range p.runtimes {
		if t.reader != nil && rank == t.rank {
			return
		}
		if t.refused&(1<<rank) != 0 {
			continue
		}
		switch reader, err := runtime.Attach(t.process.PID); {
		case err == nil:
			p.closeReader(t)
			p.payFed(t)
			t.reader, t.rank, t.method, t.process.Sampled = reader, rank, reader.Method(), reader.Method() != stacks.Weighed
			if p.readers++; t.method != stacks.Read {
				t.reports, p.reporting = newReports(p, t), append(p.reporting, t)
			}
			return
		case errors.Is(err, stacks.ErrGone), errors.Is(err, stacks.ErrOtherRuntime):
		default:
			if t.refused |= 1 << rank; t.refusal == nil {
				t.refusal = err
			}
		}
	}
}

// Reconsider asks the runtimes again about a process that they have refused.
func (p *Profiler) Reconsider(process *tree.Process) {
	if t := p.targets[process]; t != nil && t.refusal != nil {
		t.refusal, t.refused, t.attachAt = nil, 0, 0
	}
}

// ReaderOf returns a process's reader, or nil.
func (p *Profiler) ReaderOf(process *tree.Process) stacks.Reader {
	if t := p.targets[process]; t != nil {
		return t.reader
	}
	return nil
}

func (p *Profiler) detachIdlest() bool {
	var idlest *target
	for _, t := range p.targets {
		if t.reader != nil && !t.process.Running && (idlest == nil || t.process.Active < idlest.process.Active) {
			idlest = t
		}
	}
	if idlest != nil {
		p.detach(idlest)
	}
	return idlest != nil
}

func (p *Profiler) detach(t *target) {
	p.settle(t)
	p.closeReader(t)
	p.restless, t.used, t.attachAt = true, 0, firstAttach
}

// closeReader leaves the CPU that has no sample yet to the next reader.
func (p *Profiler) closeReader(t *target) {
	if t.reader == nil {
		return
	}
	p.settleThreads(t)
	if t.reports != nil {
		t.reports.settle()
		p.stopReporting(t)
	}
	t.reader.Close()
	t.threads.close()
	p.readers--
	t.reader, t.method, t.reports, t.process.Sampled, t.enrolled = nil, stacks.Read, nil, false, ""
}

// Close closes every reader, and stops the feed.
func (p *Profiler) Close() {
	for _, t := range p.targets {
		p.closeReader(t)
	}
	p.stopFeed()
}

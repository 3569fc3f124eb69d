// Package ebpf does in the kernel what perf events alone cannot: it counts stacks, sums each
// process's CPU, and times waits. It needs no BTF, and keeps nothing of a task outside the tree.
package ebpf

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// firstNamespace is the inode of the first PID namespace, on every kernel.
const firstNamespace = 0xeffffffc

// namespace is a PID namespace.
type namespace struct{ device, inode uint64 }

func (n namespace) isFirst() bool { return n.inode == firstNamespace }

// Probes are the loaded programs and their tables. They are used from one goroutine.
type Probes struct {
	tables    tables
	namespace namespace
	settings  settings
	filter    rawsys.File
	// accounting and switches are attachments to tracepoints.
	accounting []rawsys.File
	switches   rawsys.File
}

// Load prepares to count stacks. Its error, like those of the methods, is a lower-case clause for the user.
func Load(procRoot string) (*Probes, error) {
	p := &Probes{filter: rawsys.NoFile, switches: rawsys.NoFile}
	if err := p.load(procRoot); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Probes) load(procRoot string) (err error) {
	var own unix.Stat_t
	switch err := unix.Stat(procRoot+"/self/ns/pid", &own); {
	case errors.Is(err, unix.ENOENT): // a kernel without them
		own.Ino = firstNamespace
	case err != nil:
		return fmt.Errorf("the PID namespace cannot be told: %w", err)
	}
	p.namespace = namespace{own.Dev, own.Ino}
	if err := p.tables.create(); err != nil {
		return refusal("make an eBPF table", err)
	}
	if p.filter, err = loadProgram(unix.BPF_PROG_TYPE_PERF_EVENT, p.assembler().onSample()); err != nil {
		return refusal("load the program that counts stacks", err)
	}
	return nil
}

func (p *Probes) assembler() assembler { return assembler{&p.tables, p.namespace} }

func refusal(action string, err error) error {
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("this process may not %s, which needs CAP_BPF and CAP_PERFMON, and no seccomp filter against bpf", action)
	case errors.Is(err, unix.ENOSYS):
		return errors.New("the kernel has no eBPF")
	}
	return fmt.Errorf("the kernel would not %s: %w", action, err)
}

func attach(tracepoint string, instructions code) (rawsys.File, error) {
	loaded, err := loadProgram(unix.BPF_PROG_TYPE_RAW_TRACEPOINT, instructions)
	if err != nil {
		return rawsys.NoFile, refusal("load a program for the tracepoint "+tracepoint, err)
	}
	defer loaded.Close() // The attachment keeps it.
	attached, err := openTracepoint(tracepoint, loaded)
	if err != nil {
		return rawsys.NoFile, refusal("attach to the tracepoint "+tracepoint, err)
	}
	return attached, nil
}

// Filter is the descriptor of the program for perf events. It lets all samples through until Trust.
func (p *Probes) Filter() int { return int(p.filter) }

// Thin has one sample in every so many counted, on average, for a weight.
func (p *Probes) Thin(every int, weight time.Duration) {
	next := p.settings
	next.Least, next.Spread, next.Weight = int64(every-every/2), int64(every/2*2+1), weight
	p.apply(next)
}

func (p *Probes) apply(next settings) {
	if next != p.settings && p.tables.settings.put(0, next) {
		p.settings = next
	}
}

// Trust has a process's stacks counted by their frame pointers. It is false if there is no room.
func (p *Probes) Trust(pid int) bool { return p.tables.trusted.put(uint32(pid), 1) }

// Distrust undoes Trust.
func (p *Probes) Distrust(pid int) { p.tables.trusted.remove(uint32(pid)) }

// Drain gives and forgets what has been counted. The arguments last for one visit.
func (p *Probes) Drain(visit func(*Stack, *Tally)) {
	_ = p.tables.tallies.drain(visit) // It worked at the start.
}

// Account begins to sum the CPU of all that the followed processes start.
func (p *Probes) Account() error {
	a := p.assembler()
	// What empties a table comes before what fills it.
	for _, source := range []struct {
		tracepoint string
		code       code
	}{
		{"sched_process_free", a.onFree()}, {"sched_process_exit", a.onExit()},
		{"sched_stat_runtime", a.onRuntime()}, {"sched_process_fork", a.onFork()},
	} {
		attached, err := attach(source.tracepoint, source.code)
		if err != nil {
			p.stopAccounting()
			return err
		}
		p.accounting = append(p.accounting, attached)
	}
	return nil
}

func (p *Probes) stopAccounting() {
	for _, attached := range p.accounting {
		attached.Close()
	}
	p.accounting = nil
}

// Follow adds a process of the tree. If there is no room, its children get no Usage.
func (p *Probes) Follow(pid int) { p.tables.followed.put(uint32(pid), 0) }

// Unfollow undoes Follow.
func (p *Probes) Unfollow(pid int) { p.tables.followed.remove(uint32(pid)) }

// TakeUsage gives and forgets the usage of a process that has ended.
func (p *Probes) TakeUsage(pid int) Usage { return p.tables.usages.take(uint32(pid)) }

// DropUsages forgets those that nobody will take, because the word of their exit was lost.
func (p *Probes) DropUsages() { p.tables.usages.clear() }

// TimeWaits begins to time the waits of trusted processes. Before Linux 5.18 the tracepoint does not say why a thread left.
func (p *Probes) TimeWaits() (err error) {
	if p.switches == rawsys.NoFile {
		p.switches, err = attach("sched_switch", p.assembler().onSwitch())
	}
	return err
}

// StopWaits undoes TimeWaits, and forgets the waits that are under way.
func (p *Probes) StopWaits() {
	if p.switches != rawsys.NoFile {
		p.switches.Close()
		p.tables.waits.clear()
	}
}

// Waiting gives the waits that are under way, up to a time by the kernel's own clock. Drain will give only the rest of them.
func (p *Probes) Waiting(now time.Duration, visit func(*Stack, *Tally)) {
	next, reported := p.settings, p.settings.Horizon
	next.Horizon = now
	p.apply(next)
	_ = p.tables.waits.each(func(_ *uint64, w *wait) {
		visit(&w.Stack, &Tally{Time: max(now-max(w.Since, reported), 0), First: w.Since})
	})
}

// Held is the size of the tables, in bytes.
func (p *Probes) Held() int64 { return p.tables.held }

// Close unloads all. The filter goes with the last perf event that has it.
func (p *Probes) Close() {
	p.switches.Close()
	p.stopAccounting()
	p.filter.Close()
	for _, table := range p.tables.created {
		table.Close()
	}
}

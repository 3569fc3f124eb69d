package kernel

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

var errClosed = errors.New("the eBPF probes are closed")

// Tracer keeps counts by key. It is attached to the kernel only while it has a key, and is safe for concurrent use.
type Tracer struct {
	mu     sync.Mutex
	tables tables
	// probes is nil once the tracer is closed.
	probes      []link.RawTracepointOptions
	links       []link.Link
	accounts    map[uint32]uint64
	lastAccount uint64
}

// Open loads the probes. Its error says why they cannot run here, as a lower-case clause.
func Open() (*Tracer, error) { return open(defaultLimits) }

func open(most limits) (*Tracer, error) {
	if err := checkNamespace(); err != nil {
		return nil, err
	}
	t := &Tracer{accounts: map[uint32]uint64{}}
	if err := t.load(most); err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// checkNamespace refuses where a pid would name another process to the kernel than to the caller.
func checkNamespace() error {
	const first = "pid:[4026531836]" // the same on every kernel
	switch name, err := os.Readlink("/proc/self/ns/pid"); {
	case err != nil:
		return fmt.Errorf("the PID namespace cannot be told: %w", err)
	case name != first:
		return errors.New("the eBPF probes need the host's PID namespace, and this process has another")
	}
	return nil
}

func (t *Tracer) load(most limits) error {
	if err := t.tables.create(most); err != nil {
		return refusal("make an eBPF table", err)
	}
	fields, err := readLayout()
	if err != nil {
		return err
	}
	for _, s := range (assembler{t.tables, fields}).sources() {
		// The kernel lets only a program with such a licence read a task.
		loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "sandprof", Type: ebpf.RawTracepoint, Instructions: s.code, License: "Dual MIT/GPL"})
		if err != nil {
			return refusal("load the probe for "+s.tracepoint, err)
		}
		t.probes = append(t.probes, link.RawTracepointOptions{Name: s.tracepoint, Program: loaded})
	}
	return nil
}

func refusal(action string, err error) error {
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("this process may not %s, which needs CAP_BPF and CAP_PERFMON and, before Linux 5.11, a higher memlock limit", action)
	case errors.Is(err, unix.ENOSYS):
		return errors.New("the kernel has no eBPF")
	}
	return fmt.Errorf("the kernel would not %s: %w", action, err)
}

// Watch counts under key those processes, all their threads, and what they fork from now on.
// It may be called again with more. A process has one key: the last that it was given.
func (t *Tracer) Watch(key uint32, pids []int) error {
	if slices.ContainsFunc(pids, func(pid int) bool { return pid <= 0 || pid > math.MaxInt32 }) {
		return errors.New("a pid is out of range")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	account, err := t.account(key)
	if err != nil {
		return err
	}
	for _, pid := range pids {
		if err := t.tables.processes.Put(uint32(pid), account); errors.Is(err, unix.E2BIG) {
			return fmt.Errorf("the eBPF probes follow at most %d processes", t.tables.processes.MaxEntries())
		} else if err != nil {
			return refusal("follow a process", err)
		}
	}
	return nil
}

// account returns the key's, which it opens if need be.
func (t *Tracer) account(key uint32) (uint64, error) {
	if account, has := t.accounts[key]; has {
		return account, nil
	}
	if t.probes == nil {
		return 0, errClosed
	}
	if most := t.tables.accounts.MaxEntries(); len(t.accounts) >= int(most) {
		return 0, fmt.Errorf("the eBPF probes follow at most %d sandboxes", most)
	}
	t.lastAccount++
	if err := t.tables.accounts.Put(t.lastAccount, tally{}); err != nil {
		return 0, refusal("follow a sandbox", err)
	}
	t.accounts[key] = t.lastAccount
	for _, probe := range t.probes[len(t.links):] {
		attached, err := link.AttachRawTracepoint(probe)
		if err != nil {
			t.forget(key)
			return 0, refusal("attach to "+probe.Name, err)
		}
		t.links = append(t.links, attached)
	}
	return t.lastAccount, nil
}

// Read returns the counts of a key, which outlast its processes.
func (t *Tracer) Read(key uint32) (Counts, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	account, has := t.accounts[key]
	if !has {
		return Counts{}, errors.New("the eBPF probes do not follow this sandbox")
	}
	var sum tally
	if err := t.tables.accounts.Lookup(account, &sum); err != nil {
		return Counts{}, refusal("give its counts", err)
	}
	return Counts{RunQueueDelay: time.Duration(sum.Delay), Syscalls: sum.Syscalls, Missed: sum.Missed}, nil
}

// Forget drops a key's counts, and stops following its processes.
func (t *Tracer) Forget(key uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(key)
}

func (t *Tracer) forget(key uint32) {
	account, has := t.accounts[key]
	if !has {
		return
	}
	delete(t.accounts, key)
	// This comes first, so that no fork adds a process behind the sweep.
	_ = t.tables.accounts.Delete(account)
	last := len(t.accounts) == 0
	if last {
		_ = t.detach()
		sweep[uint64](t.tables.waits, func(wait) bool { return true })
	}
	sweep[uint32](t.tables.processes, func(owner uint64) bool { return last || owner == account })
}

func (t *Tracer) detach() (err error) {
	for _, attached := range slices.Backward(t.links) {
		err = errors.Join(err, attached.Close())
	}
	t.links = nil
	return err
}

// Close forgets every key, and unloads the probes.
func (t *Tracer) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.detach()
	for _, probe := range t.probes {
		err = errors.Join(err, probe.Program.Close())
	}
	err = errors.Join(err, t.tables.close())
	t.probes, t.accounts, t.tables = nil, nil, tables{}
	return err
}

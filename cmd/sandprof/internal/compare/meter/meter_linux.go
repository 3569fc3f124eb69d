package meter

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/platforms/host"
)

// Meter reads instances with the host probes, or process by process where those see no sandbox.
type Meter struct {
	family    *Family
	count     int
	prober    *host.Prober
	sandboxes []host.Reading
}

// Open finds idle instances. They must be all that the family has.
func (f *Family) Open(target Target) (*Meter, error) {
	m := &Meter{family: f, count: len(target.IDs)}
	if err := m.probe(host.Config{Under: os.Getpid()}, func(host.Reading) bool { return true }); err != nil {
		return nil, err
	}
	if m.prober != nil || !target.External || f.hasShell() {
		return m, nil
	}
	if target.Named {
		err := m.probe(host.Config{}, func(r host.Reading) bool {
			return slices.Contains(target.IDs, r.Sandbox.ID) || slices.Contains(target.IDs, r.Hostname)
		})
		if err != nil || m.prober != nil {
			return m, err
		}
	}
	return nil, errors.New("the sandbox is not among the launcher's processes, and none has {id} as its id or hostname")
}

// probe keeps the prober if it finds a sandbox for each instance.
func (m *Meter) probe(config host.Config, wanted func(host.Reading) bool) error {
	config.NoEBPF, config.NoSockets = true, true
	var skipped atomic.Int64
	config.Now = func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	prober, err := host.New(config)
	if err != nil {
		return err
	}
	poll := func() []host.Reading {
		return slices.DeleteFunc(prober.Poll(), func(r host.Reading) bool { return r.Ended || !wanted(r) })
	}
	found := poll()
	// Memory is surveyed in the background, and a minute on the prober's clock makes every reading due again.
	for tries := 0; tries < 20+m.count && slices.ContainsFunc(found, lacksMemory); tries++ {
		time.Sleep(50 * time.Millisecond)
		skipped.Add(int64(time.Minute))
		found = poll()
	}
	if len(found) < m.count {
		return prober.Close()
	}
	m.prober, m.sandboxes = prober, found
	return nil
}

func lacksMemory(r host.Reading) bool {
	for name, part := range r.Overhead {
		if part.MemorySource == "" && name != "kernel threads" {
			return true
		}
	}
	return r.Guest.MemorySource == ""
}

// hasShell reports whether an instance's shell is a process of the family.
func (f *Family) hasShell() bool {
	return slices.ContainsFunc(f.members(), func(member procfs.ProcStat) bool {
		process, _ := procfs.NewProc(member.PID)
		argv, _ := process.CmdLine()
		return len(argv) > 2 && argv[0] == "/bin/sh" && strings.Contains(argv[2], "sp_token")
	})
}

// Close releases the probes.
func (m *Meter) Close() {
	if m.prober != nil {
		_ = m.prober.Close() // Only eBPF has anything that could fail.
	}
}

// CPU is what the instances have used so far, their machinery included.
func (m *Meter) CPU() (spent time.Duration, err error) {
	if m.prober == nil {
		const tick = 10 * time.Millisecond
		for _, member := range m.family.members() {
			spent += time.Duration(int(member.UTime+member.STime)+member.CUTime+member.CSTime) * tick
		}
		return spent + m.family.reaped, nil
	}
	for _, sandbox := range m.sandboxes {
		reading, ok := m.prober.Read(sandbox.Sandbox.ID)
		if !ok {
			return 0, errors.New("the probes lost the sandbox")
		}
		spent += reading.Guest.CPU
		for _, part := range reading.Overhead {
			spent += part.CPU
		}
	}
	return spent, nil
}

// Memory is the mean of the instances'. A page that they share is divided among them.
func (m *Meter) Memory() (Memory, error) {
	memory := Memory{}
	for _, sandbox := range m.sandboxes {
		if lacksMemory(sandbox) {
			return nil, errors.New(strings.Join(append([]string{"not all of the sandbox's memory could be read"}, sandbox.Notes...), "; "))
		}
		memory["guest"] += sandbox.Guest.Memory / int64(m.count)
		for name, part := range sandbox.Overhead {
			if part.MemorySource != "" {
				memory[name] += part.Memory / int64(m.count)
			}
		}
	}
	if m.prober != nil {
		return memory, nil
	}
	for _, member := range m.family.members() {
		if member.State == "Z" {
			continue
		}
		process, _ := procfs.NewProc(member.PID)
		rollup, err := process.ProcSMapsRollup()
		if err != nil {
			return nil, err
		}
		memory["processes"] += int64(rollup.Pss) / int64(m.count)
	}
	return memory, nil
}

// Runtime is the memory of a WebAssembly runtime, apart from its modules' linear memory.
func Runtime(pid int) (Memory, error) {
	m := &Meter{count: 1}
	defer m.Close()
	err := m.probe(host.Config{Under: pid, Wasm: []int{pid}}, func(host.Reading) bool { return true })
	noModule := func(note string) bool { return strings.HasPrefix(note, "no linear memory") }
	if err != nil || m.prober == nil || m.sandboxes[0].Overhead["runtime"].MemorySource == "" || slices.ContainsFunc(m.sandboxes[0].Notes, noModule) {
		return nil, errors.New("it cannot be held idle, and no WebAssembly memory was seen apart from the launcher's own")
	}
	return Memory{"runtime": m.sandboxes[0].Overhead["runtime"].Memory}, nil
}

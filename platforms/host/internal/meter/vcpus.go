package meter

import (
	"regexp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
)

// vcpuName matches the threads of QEMU, Firecracker, Cloud Hypervisor and Kata's Dragonball.
var vcpuName = regexp.MustCompile(`^(CPU \d+/\w+|ALL CPUs/TCG|fc_vcpu \d+|vcpu\d+|db_vcpu\d+)$`)

// vcpus are the threads that run a microVM's guest.
type vcpus struct {
	threads []vcpu
	// ran and waited are of those that have ended.
	ran, waited time.Duration
	// listed is how many threads the process had when they were last gone through.
	listed int
	// recheck is for a thread that was too new to have its name.
	recheck bool
	// told are the ids that the VMM gave, if it has been asked.
	told  []int
	asked bool
}

type vcpu struct {
	id          int
	ran, waited time.Duration
}

// VCPUs counts the threads that run the guest.
func (m *Meter) VCPUs() int { return len(m.vcpus.threads) }

// SetVCPUs takes the ids of threads whose names may not tell.
func (m *Meter) SetVCPUs(ids []int) {
	if m.vcpus.asked = true; ids != nil && !slices.Equal(ids, m.vcpus.told) {
		m.vcpus.told, m.vcpus.listed = ids, 0
	}
}

// vmm is the process that holds the guest: with Dragonball, Kata's shim.
func (m *Meter) vmm() *find.Member {
	for _, p := range slices.Backward(m.members) {
		if p.Part == find.VMM {
			return p.Member
		}
	}
	return m.sandbox.Main
}

// VMM is the pid of the process that holds the guest.
func (m *Meter) VMM() int {
	m.enrol()
	return m.vmm().PID
}

func (m *Meter) vmCPU(parts map[string]time.Duration) {
	vmm := m.vmm()
	process, err := m.view.Process(vmm.PID)
	changed := process.Threads != m.vcpus.listed
	if err == nil && process.Started == vmm.Started && (changed || m.vcpus.recheck || m.VCPUs() == 0 && m.looking()) {
		m.vcpus.listed, m.vcpus.recheck = process.Threads, changed
		m.findVCPUs(vmm.PID)
	}
	guest := m.readVCPUs(vmm.PID)
	part := vmm.Part
	if m.sandbox.VMM != "" {
		part = find.VMM // even if it has ended before its shim
	}
	total := parts[part]
	if guest == 0 {
		guest = process.GuestCPU
	}
	// Other VMMs always name these threads, so without any their guests have yet to start.
	unnamed := guest == 0 && m.VCPUs() == 0 && m.sandbox.VMM == platforms.QEMU
	blind := unnamed && (m.vcpus.asked || m.readings >= earlyReadings/2)
	m.note(blind, "the vCPU threads cannot be told from QEMU's own, so all CPU counts as the guest's: start it with -name ID,debug-threads=on")
	if blind {
		guest = total
	} else if unnamed {
		// A part cannot give CPU back, so none is handed out while QMP may still answer.
		total = 0
	}
	parts[part] = m.divide(total, guest, part)
}

func (m *Meter) findVCPUs(pid int) {
	v := &m.vcpus
	for _, id := range m.view.Threads(pid) {
		known := slices.ContainsFunc(v.threads, func(thread vcpu) bool { return thread.id == id })
		if !known && (slices.Contains(v.told, id) || vcpuName.MatchString(m.view.ThreadName(pid, id))) {
			v.threads = append(v.threads, vcpu{id: id})
		}
	}
}

func (m *Meter) readVCPUs(pid int) (total time.Duration) {
	v := &m.vcpus
	var delay time.Duration
	living := v.threads[:0]
	for _, thread := range v.threads {
		ran, waited, ok := m.view.ThreadTimes(pid, thread.id)
		if !ok {
			v.ran, v.waited = v.ran+thread.ran, v.waited+thread.waited
			continue
		}
		living = append(living, vcpu{thread.id, ran, waited})
		total, delay = total+ran, delay+waited
	}
	if v.threads = living; len(living) > 0 {
		m.Delay = max(m.Delay, v.waited+delay)
	}
	return v.ran + total
}

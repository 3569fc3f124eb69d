package meter

import (
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// gVisor keeps all its guest's memory in the first of these files, and what systrap's stubs need in the second.
const guestFile, stubsFile = "runsc-memory", "systrap-memory"

type memory struct {
	// files are the paths of the Sentry's memory files.
	files map[string]string
	// credit is the CPU that surveys may still spend, as of credited.
	credit   time.Duration
	credited time.Time
	surveyed time.Time
	surveys  int
}

// pages is how a process's memory was divided at its last survey.
type pages struct {
	resident   machine.Resident
	guest, own int64
	// holder means that the guest's memory is in this process, and so takes the blame for any change.
	holder bool
	// mixed means that its own memory could not be told apart, and is in guest.
	mixed bool
	// share is how much of a page that is not anonymous the guest pays for.
	share float64
}

func (m *Meter) readMemory() {
	sizes, unknown := map[string]int64{}, map[string]bool{}
	var guest int64
	held := false
	for _, p := range m.members {
		if p.Part == find.Stubs || p.Part == find.Kthreads {
			continue
		}
		now, ok := m.view.Resident(p.PID)
		switch {
		case !ok: // It is on its way out.
			if p.Member == m.sandbox.Main {
				return
			}
		case p.pages == nil:
			unknown[p.Part] = true
		case p.pages.holder:
			was := p.pages
			guest += max(was.guest+now.Anonymous-was.resident.Anonymous+int64(was.share*float64(now.Backed-was.resident.Backed)), 0)
			if held = true; !was.mixed {
				sizes[p.Part] += was.own
			}
		default:
			guest += p.pages.guest
			sizes[p.Part] += max(p.pages.own+now.Anonymous-p.pages.resident.Anonymous, 0)
		}
	}
	for name, part := range m.Overhead {
		if size, ok := sizes[name]; ok || !unknown[name] && part.MemorySource != "" {
			part.Memory, part.MemorySource = size, "pss"
			m.Overhead[name] = part
		}
	}
	switch {
	case m.sandbox.Tier == platforms.GVisor:
		m.gvisorMemory()
	case m.sandbox.Tier == platforms.Container && m.sandbox.Cgroup != nil:
		if size, source := m.sandbox.Cgroup.Memory(); source != "" {
			m.Guest.Memory, m.Guest.MemorySource = size, source
		}
		m.note(m.Guest.MemorySource == "", "the container's cgroup has no memory controller")
	case held:
		m.Guest.Memory, m.Guest.MemorySource = guest, "pss"
	}
}

func (m *Meter) gvisorMemory() {
	if m.memory.files[guestFile] == "" && m.looking() {
		m.memory.files = m.view.Memfds(m.sandbox.Main.PID, guestFile, stubsFile)
	}
	if size, ok := machine.Allocated(m.memory.files[stubsFile]); ok {
		m.Overhead[find.Stubs] = Usage{Memory: size, MemorySource: "memfd"}
	}
	if size, ok := machine.Allocated(m.memory.files[guestFile]); ok {
		m.Guest.Memory, m.Guest.MemorySource = size, "memfd"
	} else {
		m.memory.files = nil // A restore makes a new one.
	}
	m.note(m.Guest.MemorySource == "" && m.readings >= earlyReadings/2, "the Sentry's memory file cannot be read, which needs root")
}

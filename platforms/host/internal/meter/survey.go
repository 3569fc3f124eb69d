package meter

import (
	"cmp"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// A survey reads smaps, the only way to tell the guest's pages from the machinery's and to share out
// those in common. Each sandbox earns the CPU for it at a fixed rate.
const (
	// creditShare is 20 µs a second, a fifth of all that probing may cost.
	creditShare = 50_000
	// firstCredit pays for the surveys of a sandbox's start. Later none is saved up.
	firstCredit = 6 * time.Millisecond
	// costPerMiB is charged where a survey's own CPU says nothing: on a machine made of files.
	costPerMiB = 12 * time.Microsecond
)

// Survey is work to be done away from the Meter, since it can wait for a lock in the kernel.
type Survey struct {
	view     *machine.View
	tier     platforms.Tier
	config   machine.Place
	subjects []subject
	// ram is the size of a microVM's memory, if known.
	ram int64

	hostname string
	cost     time.Duration
	err      error
}

type subject struct {
	member *member
	pid    int
	part   string
	holder bool
	pages  *pages
}

// Survey returns one if it is due and paid for.
func (m *Meter) Survey(now time.Time, ram int64) *Survey {
	m.enrol()
	if m.readings == 0 && m.sandbox.Tier == platforms.MicroVM {
		m.findVCPUs(m.vmm().PID) // They tell whether a shim holds the guest.
	}
	books := &m.memory
	if books.credit < 0 {
		books.credit = min(books.credit+max(now.Sub(books.credited), 0)/creditShare, 0)
	}
	books.credited = now
	s := &Survey{view: m.view, tier: m.sandbox.Tier, ram: ram}
	missing := books.surveys == 0
	for _, p := range m.members {
		if p.Part == find.Stubs || p.Part == find.Kthreads {
			continue
		}
		holder := p.Member == m.sandbox.Main && s.tier == find.Wasm ||
			s.tier == platforms.MicroVM && p.Member == m.vmm() && (p.Part == find.VMM || m.VCPUs() > 0)
		s.subjects = append(s.subjects, subject{member: p, pid: p.PID, part: p.Part, holder: holder})
		missing = missing || p.pages == nil || holder && !p.pages.holder
	}
	// A sandbox changes most as it starts: the gaps are 2, 8 and then 32 seconds.
	gap := time.Second / 2 << (2 * min(books.surveys, 3))
	urgent := missing && books.surveys < earlyReadings
	if !urgent && (books.credit < 0 || now.Sub(books.surveyed).Abs() < gap) {
		return nil
	}
	if m.Hostname == "" && books.surveys < 3 {
		s.config = m.sandbox.Config
	}
	books.surveyed = now
	return s
}

// Run does the work.
func (s *Survey) Run() {
	if s.view.Live {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		before := machine.ThreadCPU()
		defer func() { s.cost = machine.ThreadCPU() - before }()
	}
	for i := range s.subjects {
		subject := &s.subjects[i]
		mappings, err := s.view.Mappings(subject.pid)
		if err != nil || len(mappings) == 0 {
			s.err = cmp.Or(s.err, err)
			continue
		}
		subject.pages = s.divide(subject, mappings)
		resident := subject.pages.resident
		s.cost += time.Duration((resident.Anonymous+resident.Backed)>>20) * costPerMiB
	}
	if s.config.Path != "" {
		// gVisor's state holds the configuration that other runtimes keep by itself.
		var config struct {
			Hostname string
			Spec     struct{ Hostname string }
		}
		if s.config.Decode(&config) == nil {
			s.hostname = cmp.Or(config.Hostname, config.Spec.Hostname)
		}
	}
}

func (s *Survey) divide(subject *subject, mappings []machine.Mapping) *pages {
	var guests []bool
	switch {
	case s.tier == platforms.GVisor:
		guests = sentryGuest(mappings)
	case s.tier == platforms.MicroVM:
		guests = guestRAM(mappings, subject.holder, s.ram)
	case s.tier == find.Wasm && subject.holder:
		guests = linearMemory(mappings)
	}
	p := &pages{share: 1, holder: subject.holder && slices.Contains(guests, true)}
	var backed, paid int64
	for i, mapping := range mappings {
		p.resident.Anonymous += mapping.Anonymous
		p.resident.Backed += mapping.RSS - mapping.Anonymous
		if guests == nil || !guests[i] {
			p.own += mapping.PSS + mapping.Huge
			continue
		}
		if p.guest += mapping.PSS; subject.holder {
			p.guest += mapping.Huge
		}
		backed, paid = backed+mapping.RSS-mapping.Anonymous, paid+max(mapping.PSS-mapping.Anonymous, 0)
	}
	if backed > 0 {
		p.share = min(float64(paid)/float64(backed), 1)
	}
	if s.tier == find.Wasm && subject.holder && !p.holder {
		// Calling it overhead would let a module move its overhead.
		p.guest, p.own, p.holder, p.mixed = p.own, 0, true, true
	}
	return p
}

// Apply takes in what a survey found.
func (m *Meter) Apply(s *Survey) {
	m.memory.credit -= s.cost
	m.memory.surveys++
	m.Hostname = cmp.Or(m.Hostname, s.hostname)
	m.note(errors.Is(s.err, fs.ErrPermission), "the memory of another user's process cannot be read without CAP_SYS_PTRACE")
	for _, subject := range s.subjects {
		if subject.pages == nil {
			continue
		}
		subject.member.pages = subject.pages
		if s.tier == find.Wasm && subject.holder {
			m.note(subject.pages.mixed, "no linear memory lies apart from the runtime's own heap, so all memory counts as the guest's")
		}
	}
}

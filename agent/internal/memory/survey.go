package memory

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

const (
	// What one process's smaps costs to read, as measured.
	smapsCost, smapsCostPerGiB = time.Millisecond, 10 * time.Millisecond
	surveyReserve              = 50 * time.Millisecond

	// A survey is due when RSS has drifted by surveyStep and a tenth, once it
	// has held still for settleTime or has gone unsurveyed for restlessTime.
	surveyStep               = 1 << 20
	settleTime, restlessTime = 20 * time.Millisecond, time.Second
	// Copy-on-write moves PSS and leaves RSS as it is, so faults alone call for one after refreshTime.
	refreshTime   = 10 * time.Second
	maxUnreadable = 8
)

// surveyed is what the last survey found of one process.
type surveyed struct {
	done bool
	proc.Smaps
	rss, anonymous, faults int64
}

// surveyor schedules the reading of every process's smaps. All are read
// together, because each one's share of a page depends on the others.
type surveyor struct {
	budget     adaptive.Budget
	at         time.Duration
	departed   int64
	unreadable []string
	// RSS has been near stillRSS since stillSince.
	stillRSS   int64
	stillSince time.Duration
}

func newSurveyor(share float64) surveyor {
	return surveyor{budget: adaptive.NewBudget(share, surveyReserve)}
}

func (m *Meter) surveyDue(now time.Duration, sweep bool) bool {
	s, total := &m.surveyor, m.reading.RSS.Value
	if distance(total, s.stillRSS) > max(surveyStep, total/100) {
		s.stillRSS, s.stillSince = total, now
	}
	if total == 0 || now < settleTime || s.budget.Balance(now) <= 0 {
		return false
	}
	if s.at == 0 {
		return true
	}
	drift, faulted := s.departed, false
	for p, r := range m.residents {
		drift += distance(r.rss, r.survey.rss)
		faulted = faulted || p.Faults != r.survey.faults
	}
	if drift >= max(surveyStep, total/10) {
		// A restless workload may spend only half of the reserve, so that there is some left when it settles.
		thrifty := s.budget.Balance(now) < surveyReserve/2
		still := now - s.stillSince
		return still >= settleTime && !thrifty || still >= restlessTime || now-s.at >= restlessTime && !thrifty
	}
	return sweep && now-s.at >= refreshTime && (faulted || drift > 0)
}

func (m *Meter) survey(now time.Duration, members []*tree.Process, sweep bool) {
	if !m.surveyDue(now, sweep) {
		return
	}
	s := &m.surveyor
	s.at, s.departed, s.unreadable = now, 0, s.unreadable[:0]
	var total proc.Usage
	for _, p := range members {
		r := m.residents[p]
		if r == nil || r.rss == 0 {
			continue
		}
		s.budget.Spend(now, smapsCost+time.Duration(r.rss>>20)*smapsCostPerGiB>>10)
		smaps, anonymous, err := m.readSmaps(p, r)
		r.survey = surveyed{done: true, Smaps: smaps, rss: r.rss, anonymous: anonymous, faults: p.Faults}
		if errors.Is(err, fs.ErrPermission) && len(s.unreadable) < maxUnreadable && !slices.Contains(s.unreadable, p.Program) {
			s.unreadable = append(s.unreadable, p.Program)
		}
		for class, size := range smaps.Usage {
			total[class] += size
		}
	}
	if total.Total() > 0 {
		m.reading.Classes = m.classes(total)
	}
}

// readSmaps also returns the process's anonymous memory at the moment of the reading. That is the base of
// every estimate until the next, so a mapping that comes or goes meanwhile must be in both or in neither.
func (m *Meter) readSmaps(p *tree.Process, r *resident) (smaps proc.Smaps, anonymous int64, err error) {
	const gVisorSlack = 8 << 20
	if m.config.GVisor {
		smaps, err = m.config.Processes.Smaps(p.PID)
		if total := smaps.Usage.Total(); total > 0 && distance(total, r.rss) > gVisorSlack {
			return smaps, total, err
		}
		return smaps, r.anonymous, err
	}
	before, _, _ := m.config.Processes.Status(p.PID)
	smaps, err = m.config.Processes.Smaps(p.PID)
	r.anonymous, _, _ = m.config.Processes.Status(p.PID)
	seen := smaps.Usage[proc.ClassHeap] + smaps.Usage[proc.ClassAnonymous] + smaps.Usage[proc.ClassStack]
	return smaps, min(max(seen, min(before, r.anonymous)), max(before, r.anonymous)), err
}

func (m *Meter) classes(total proc.Usage) *window.Classes {
	// Scaled as a whole, since which class the shared pages are in is unknown.
	private := total[proc.ClassHeap] + total[proc.ClassAnonymous] + total[proc.ClassStack]
	once := func(class proc.Class) int64 {
		return int64(float64(total[class]) * float64(m.countedOnce(private)) / float64(max(private, 1)))
	}
	return &window.Classes{
		Heap: once(proc.ClassHeap), Anonymous: once(proc.ClassAnonymous), Stack: once(proc.ClassStack),
		File: total[proc.ClassFile], Shared: total[proc.ClassShared],
	}
}

// countedOnce bounds a sum of anonymous memory by what the sandbox holds. gVisor
// counts a page in full in every fork that shares it.
func (m *Meter) countedOnce(anonymous int64) int64 {
	if !m.config.GVisor || !m.sandbox.partsKnown {
		return anonymous
	}
	return min(anonymous, max(m.sandbox.usage-m.sandbox.cache-m.sandbox.tmpfs, 0))
}

// estimate carries PSS and heap on from the last survey. Anonymous pages that a
// process has gained since are its own, so they count in full.
func (m *Meter) estimate() {
	if m.reading.Classes == nil {
		return
	}
	var pss, heap int64
	for _, r := range m.residents {
		usage, gained := &r.survey.Usage, r.anonymous-r.survey.anonymous
		if r.heap = 0; r.rss > 0 && (!r.survey.done || usage.Total() > 0) {
			r.heap = min(max(usage[proc.ClassHeap]+usage[proc.ClassAnonymous]+gained, 0), r.rss)
			pss, heap = pss+min(max(usage.Total()+gained, 0), r.rss), heap+r.heap
		}
	}
	m.reading.Heap.set("smaps", m.countedOnce(heap))
	if !m.config.GVisor {
		m.reading.PSS.set("smaps", pss)
		m.reading.PSS.Peak += m.reading.RSS.Peak - m.reading.RSS.Value
	}
}

package window

import "github.com/google/pprof/profile"

const (
	// A profile is copied to each place that it refines. It can always have fullCopies, and more while
	// the sandbox's spareWork lasts, which counts frames and overlaps with windows.
	fullCopies = 8
	spareWork  = 4 << 20
)

// share is the stacks that one foreign window has under one name.
type share struct {
	name   string
	stacks *profile.Profile
	cpu    float64
	when   interval
	source string
	// executable means that name is not merely a service's.
	executable bool
	touched    []*branch
}

// sharesOf leaves out an agent's own export, whose stacks are in its windows already.
func sharesOf(w *Window) (shares []*share) {
	byName := map[string]*share{}
	for _, sample := range samplesOf(w) {
		name := programOf(sample)
		if sample.Value[ValueCPU] == 0 || len(sample.Location) == 0 || w.Agent.StackSources[name] == SourceAgent {
			continue
		}
		s := byName[name]
		if s == nil {
			s = &share{name: name, stacks: &profile.Profile{}, when: w.interval(), source: w.Foreign, executable: w.Agent.StackSources[name] == SourceExecutable}
			byName[name], shares = s, append(shares, s)
		}
		s.stacks.Sample = append(s.stacks.Sample, sample)
		s.cpu += float64(sample.Value[ValueCPU])
	}
	return shares
}

func programOf(sample *profile.Sample) (name string) {
	if len(sample.Location) > 0 {
		for _, line := range sample.Location[len(sample.Location)-1].Line {
			name = line.Function.Name
		}
	}
	return name
}

func isStackless(sample *profile.Sample) bool {
	return sample.Value[ValueCPU] > 0 && len(sample.Location) == 2 && len(sample.Location[0].Line) == 1 && sample.Location[0].Line[0].Function.Name == FrameNoStacks
}

// cpuDuring takes a program's CPU to be even over the window.
func (b *branch) cpuDuring(program string, i interval) float64 {
	return float64(b.Programs[program].CPU) * float64(b.interval().overlap(i)) / float64(b.interval().length())
}

// refine puts foreign stacks in the place of CPU that the agents counted without any.
func (s *stock) refine(foreign []*Window) {
	shares, work := s.overlaps(foreign)
	programs, offers, places := s.programsFor(shares, &work), map[*branch]map[string][]offer{}, map[*branch]map[string]int{}
	for _, sh := range shares {
		program, matched := programs[sh.name]
		if !matched {
			continue
		}
		copies, total := 0, 0.0
		for _, b := range sh.touched {
			if places[b] == nil {
				places[b], offers[b] = b.stacklessPlaces(), map[string][]offer{}
			}
			copies, total = copies+places[b][program], total+b.cpuDuring(program, sh.when)
		}
		if copies == 0 {
			continue
		}
		work += fullCopies * sh.size()
		if !sh.fit(copies, &work) {
			s.next(sh.when.from).note(noteFlood)
			continue
		}
		for _, b := range sh.touched {
			if cpu := b.cpuDuring(program, sh.when); places[b][program] > 0 && cpu > 0 {
				offers[b][program] = append(offers[b][program], offer{sh, sh.cpu * (cpu / total)})
			}
		}
	}
	for b, byProgram := range offers {
		if len(byProgram) > 0 {
			b.take(byProgram)
		}
	}
}

// overlaps finds the windows that each share touches, and returns the work that is left.
func (s *stock) overlaps(foreign []*Window) (shares []*share, work int) {
	work = spareWork
	for _, w := range foreign {
		own := sharesOf(w)
		if len(own) == 0 {
			continue
		}
		work += fullCopies * len(own)
		touched := s.during(w.interval(), work/len(own)+1)
		if cost := len(touched) * len(own); cost > work {
			work = 0
			s.next(w.Start).note(noteFlood)
		} else {
			for _, sh := range own {
				sh.touched = touched
			}
			shares, work = append(shares, own...), work-cost
		}
		if s.timeOutside(w.interval()) > w.Wall/2 {
			s.next(w.Start).note(noteOutside)
		}
	}
	return shares, work
}

// stacklessPlaces counts, by program, the samples that can be refined: one for each set of marks.
func (b *branch) stacklessPlaces() map[string]int {
	places := map[string]int{}
	for _, sample := range samplesOf(b.Window) {
		if isStackless(sample) && !b.twin {
			places[programOf(sample)]++
		}
	}
	return places
}

// size is the work of one copy.
func (sh *share) size() (size int) {
	const perStack = 16
	for _, sample := range sh.stacks.Sample {
		size += perStack + len(sample.Location)
	}
	return size
}

// fit thins the stacks if so many copies are more than the work left, and reports whether they then fit.
func (sh *share) fit(copies int, work *int) bool {
	if copies*sh.size() > *work {
		limits := storedStacks
		// A stack that is cut gains a frame, hence the margin.
		limits.stacks = max(len(sh.stacks.Sample)*fullCopies/(2*copies), 1)
		sh.stacks = foldStacks(limits, nil, sh.stacks)
	}
	cost := copies * sh.size()
	if cost > *work {
		return false
	}
	*work -= cost
	return true
}

package python

// scrutiny is how much of a cached code object is read again before its name is
// used. It may have been freed, and its address given to another.
type scrutiny byte

const (
	trust scrutiny = iota
	// checkHeader settles the matter from 3.12, where the header holds a serial number.
	checkHeader
	// checkContents also reads the names and the line table, whose addresses get reused too.
	checkContents
)

// schedule says, in samples, how often to check what seldom changes. Checking it
// all every time would double the cost of a sample.
type schedule struct {
	// probation is how long new code is checked in every sample. Most code that is freed is freed young.
	probation uint32
	// audit is the interval at which it is checked after that.
	audit uint32
	// process is the interval at which to look for an exec or a new interpreter.
	process uint64
	// module is for the code of a module, which is freed as soon as it has run.
	module scrutiny
}

var (
	batchedSchedule = schedule{probation: 64, audit: 16, process: 8, module: checkContents}
	// Here each thing checked is a system call.
	unbatchedSchedule = schedule{probation: 2, audit: 128, process: 32, module: checkHeader}
)

func (r *reader) schedule() *schedule {
	if r.memory.Batches() {
		return &batchedSchedule
	}
	return &unbatchedSchedule
}

// planChecks looks up each frame's code, and plans one read for all that must be checked.
func (r *reader) planChecks(least scrutiny) {
	r.pass++
	schedule := r.schedule()
	for i := range r.frames {
		f := &r.frames[i]
		if f.recalled {
			continue
		}
		if i > 0 && f.code == r.frames[i-1].code && !r.frames[i-1].recalled {
			f.entry = r.frames[i-1].entry
			continue
		}
		f.entry = r.codes.get(codeKey{r.id, f.code})
		c := f.entry
		if c == nil {
			r.snapshot.Expect(r.codeHeader(f.code))
			continue
		}
		if c.pass == r.pass {
			continue
		}
		c.pass = r.pass
		c.uses++
		c.pending = max(least, r.scrutinyOf(f, schedule, i == len(r.frames)-1))
		if r.HasCodeVersion() {
			c.pending = min(c.pending, checkHeader)
		}
		if c.pending >= checkHeader {
			r.snapshot.Expect(r.codeHeader(f.code))
		}
		if c.pending == checkContents {
			for _, contents := range c.contents {
				r.snapshot.Expect(contents)
			}
		}
	}
	r.plan = r.snapshot.Plan(r.plan)
}

func (c *code) onProbation(schedule *schedule) bool {
	// reusedProbation is for an address that has held other code before.
	const reusedProbation = 1024
	return c.uses <= schedule.probation || c.reused && c.uses <= reusedProbation
}

func (r *reader) scrutinyOf(f *frame, schedule *schedule, isRoot bool) scrutiny {
	c := f.entry
	switch {
	case c.onProbation(schedule):
		return checkContents
	case c.isModule && !isRoot:
		return schedule.module
	case f.context != c.context:
		return checkHeader
	}
	if _, known := c.findSite(r.offset(f)); !known && !c.hidden {
		return checkHeader
	}
	return trust
}

package python

import (
	"cmp"
	"slices"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/decode"
	"github.com/sandprof/sandprof/window"
)

// appendNames appends a window.Frame for each of r.frames.
func (r *reader) appendNames(t *thread, stack []*window.Frame) ([]*window.Frame, error) {
	least, schedule, last := trust, r.schedule(), r.memos.of(t)
	if t.samples%uint64(schedule.audit) == 0 {
		least = checkContents
	} else {
		last.recall(r.frames)
	}
	named, changed, err := r.namePass(stack, least)
	if err == nil && changed {
		// Code is made and freed in groups, so more of this stack may be new.
		for i := range r.frames {
			r.frames[i].recalled = false
		}
		named, _, err = r.namePass(stack, checkContents)
	}
	if last.frames = last.frames[:0]; err == nil {
		last.memorise(r.frames, schedule)
	}
	return named, err
}

func (r *reader) namePass(stack []*window.Frame, least scrutiny) (named []*window.Frame, changed bool, err error) {
	r.planChecks(least)
	r.snapshot.Take(r.memory, r.plan)
	for i := range r.frames {
		f := &r.frames[i]
		if f.recalled {
			stack = append(stack, f.place)
			continue
		}
		if f.entry == nil || f.entry.replaced {
			f.entry = r.codes.get(codeKey{r.id, f.code}) // an inner frame may have loaded it
		}
		if f.entry == nil || f.entry.pending != trust {
			known := f.entry
			if f.entry = r.refresh(f.code, known); f.entry == nil {
				return nil, false, errMoved
			}
			f.entry.context = f.context
			changed = changed || known != f.entry && (known != nil || r.memory.Batches() && f.entry.isModule)
		}
		if f.place = nil; f.entry.hidden {
			continue
		}
		if f.place = r.place(f); f.place == nil {
			return nil, false, errMoved
		}
		stack = append(stack, f.place)
	}
	return stack, changed, nil
}

// place returns the function and line that a frame is at, or nil if that makes no sense.
func (r *reader) place(f *frame) *window.Frame {
	c, offset := f.entry, r.offset(f)
	if offset < 0 {
		return nil
	}
	i, known := c.findSite(offset)
	if known {
		return c.sites[i].frame
	}
	table := r.snapshot.Bytes(c.lines.Start, c.lines.End-c.lines.Start)
	if table == nil && c.lines.End > c.lines.Start {
		return nil
	}
	s := site{Run: decode.Line(r.LineFormat(), table, c.firstLine, offset)}
	if same := slices.IndexFunc(c.sites, func(other site) bool { return other.Line == s.Line }); same >= 0 {
		s.frame = c.sites[same].frame
	} else {
		s.frame = &window.Frame{Function: c.name, File: c.file, Line: int(s.Line)}
	}
	if len(c.sites) < maxSites {
		c.sites = slices.Insert(c.sites, i, s)
		r.codes.grow(siteCost)
	}
	return s.frame
}

func (c *code) findSite(offset int32) (int, bool) {
	return slices.BinarySearchFunc(c.sites, offset, func(s site, offset int32) int {
		if s.Start <= offset && offset < s.End {
			return 0
		}
		return cmp.Compare(s.Start, offset)
	})
}

// offset returns how many bytes into its bytecode a frame is, or -1 if it is outside.
func (r *reader) offset(f *frame) int32 {
	const maxOffset = 1 << 29
	if !r.HasDataStack() {
		last := max(int32(f.instruction), 0) // -1 until it starts
		if last > maxOffset {
			return -1
		}
		if r.LineFormat() == decode.Linetable {
			return 2 * last // 3.10 counts instructions
		}
		return last
	}
	start := f.code + r.CodeBytecode
	if f.copyIndex != 0 {
		start = r.bytecodeCopy(f)
	}
	switch offset := f.instruction - start; {
	case offset < min(f.entry.size, maxOffset):
		return int32(offset)
	case offset+2 == 0: // 3.11 and 3.12 point before the first instruction until it starts
		return 0
	}
	return -1
}

// bytecodeCopy returns the start of the thread's own copy of a frame's bytecode.
func (r *reader) bytecodeCopy(f *frame) uint64 {
	c := f.entry
	for _, known := range c.copies {
		if known.index == f.copyIndex && f.instruction-known.start < c.size {
			return known.start
		}
	}
	// co_tlbc points at a count, followed by the copies.
	array, _ := r.snapshot.Word(f.code + r.CodeCopies)
	start, _ := r.snapshot.Word(array + 8 + 8*uint64(f.copyIndex))
	if len(c.copies) == maxCopies {
		c.copies = slices.Delete(c.copies, 0, 1)
	} else {
		r.codes.grow(copyCost)
	}
	c.copies = append(c.copies, bytecodeCopy{f.copyIndex, start})
	return start
}

func (r *reader) codeHeader(address uint64) remote.Range {
	return remote.Span(address, max(r.CodeLines+8, r.CodeBytecode))
}

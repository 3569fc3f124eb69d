package native

import (
	"unsafe"

	"github.com/sandprof/sandprof/agent/internal/stacks/native/cfi"
	"github.com/sandprof/sandprof/agent/internal/stacks/native/pcln"
)

const (
	ruleBits = 13
	// entryCode is about the size of the code at a file's entry point.
	entryCode = 64
)

// rule says how to leave the frame of one instruction.
type rule struct {
	cfi.Row
	// described means that there is a Row. Without one the frame pointer is all there is to go by.
	described bool
	// framed means that the frame pointer is this frame's own, as far as is known.
	framed bool
	golang bool
}

type ruleEntry struct {
	site site
	rule rule
}

type ruleCache struct {
	entries []ruleEntry
	// spare serves for code that has no file.
	spare ruleEntry
}

// held counts all of it, since entries are scattered over its pages.
func (c *ruleCache) held() int { return len(c.entries) * int(unsafe.Sizeof(ruleEntry{})) }

// ruleAt gives the rule for an address, which lasts until the next call, and the table that its row needs. There is none outside all code.
func (s *Space) ruleAt(pc uint64) (*rule, *cfi.Table) {
	m, cache := s.find(pc), &s.store.rules
	if m == nil {
		return nil, nil
	}
	entry := &cache.spare
	if m.Path == "" {
		*entry = ruleEntry{rule: rule{framed: true}}
		return &entry.rule, nil
	}
	i := s.imageOf(m)
	at := site{uint64(i.serial), pc - m.Start + m.Offset}
	if cache.entries == nil {
		cache.entries = allocate[ruleEntry](1 << ruleBits)
	}
	if cache.entries != nil {
		entry = &cache.entries[at.slot(ruleBits)]
	}
	if entry.site != at {
		*entry = ruleEntry{at, s.store.readRule(i, at.offset)}
	}
	return &entry.rule, i.frames
}

func (s *Store) readRule(i *image, offset uint64) rule {
	address, ok := i.address(offset)
	if !ok {
		return rule{framed: true}
	}
	if f, ok := i.goFunction(address); ok {
		return s.goRule(&f, address)
	}
	if f, ok := s.function(i, address); ok {
		if row, ok := i.frames.Row(&f, address); ok {
			_, savesFP := row.SavedFP()
			return rule{Row: row, described: true, framed: row.NeedsFP() || cfi.LinkRegister && savesFP}
		}
	}
	if i.headers.IsStub(address) { // Few linkers describe these.
		return rule{Row: frameless(), described: true}
	}
	// The dynamic loader does not describe the code that it starts with.
	return rule{Row: cfi.Row{Outermost: address-i.headers.Entry < entryCode}, framed: true}
}

// frameless gives the row of code that has done nothing to the stack since it was called.
func frameless() cfi.Row {
	if cfi.LinkRegister {
		return cfi.NewRow(SP, 0)
	}
	row := cfi.NewRow(SP, 8)
	row.Save(cfi.RA, -8)
	return row
}

func (s *Store) goRule(f *pcln.Function, address uint64) rule {
	r := rule{golang: true, framed: true}
	size, ok := f.FrameSize(address)
	if r.Outermost = f.Outermost(); r.Outermost || !ok || f.SwitchesStacks() {
		return r
	}
	r.described, r.framed = true, size > 0
	switch {
	case size == 0:
		r.Row = frameless()
	case cfi.LinkRegister:
		r.Row = cfi.NewRow(SP, size)
		r.Save(cfi.RA, -int64(size))
		r.Save(FP, -int64(size)-8)
	default:
		r.Row = cfi.NewRow(SP, size+8)
		r.Save(cfi.RA, -8)
		r.Save(FP, -16)
	}
	// A signal handler makes it look as if these had been called.
	name := f.Name(s.buffer()[:0])
	r.Interrupts = string(name) == "runtime.asyncPreempt" || string(name) == "runtime.sigpanic"
	return r
}

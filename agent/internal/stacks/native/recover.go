package native

import (
	"bytes"
	"encoding/binary"

	"github.com/sandprof/sandprof/agent/internal/stacks/native/cfi"
)

const (
	prologueSize = 96
	// maxPushed bounds the bytes of arguments that a call is taken to have on the stack.
	maxPushed = 32
)

// recoverFP works out the frame pointer of an x86-64 function that is waiting for a call to return, which the kernel
// does not tell of a sleeping thread. The function's prologue gives the frame's size, and the result is believed only
// if it leads to an address that follows a call. It returns the function's rule, since it has looked at other code.
func (s *Space) recoverFP(frame *Registers, stack *cfi.Stack) (*rule, *cfi.Table) {
	r, _ := s.ruleAt(frame.PC - 1)
	sp, ok := frame.Get(SP)
	if cfi.LinkRegister || r == nil || !ok {
		return nil, nil
	}
	saved := r.SavedBytes()
	if locals, ok := s.sizeOfLocals(frame.PC - 1); ok {
		for pushed := uint64(0); pushed <= maxPushed; pushed += 16 {
			cfa := sp + pushed + locals + saved
			if pc, ok := stack.Word(cfa - 8); ok && s.followsCall(pc) {
				frame.Set(FP, cfa-16)
				return s.ruleAt(frame.PC - 1)
			}
		}
	}
	return nil, nil
}

// codeAt gives the image that holds an address, and the file's own address for it.
func (s *Space) codeAt(pc uint64) (i *image, address uint64, ok bool) {
	m := s.known(pc)
	if m == nil || m.Path == "" {
		return nil, 0, false
	}
	i = s.imageOf(m)
	address, ok = i.address(pc - m.Start + m.Offset)
	return i, address, ok
}

// sizeOfLocals finds what is subtracted from rsp after "mov %rsp,%rbp".
func (s *Space) sizeOfLocals(pc uint64) (uint64, bool) {
	i, address, ok := s.codeAt(pc)
	if !ok {
		return 0, false
	}
	f, ok := s.store.function(i, address)
	code := i.headers.ReadAt(s.store.buffer()[:min(address-f.Start, prologueSize)], i.headers.From(f.Start).Offset)
	_, code, framed := bytes.Cut(code, []byte{0x48, 0x89, 0xe5})
	for ; len(code) >= 4; code = code[1:] {
		switch {
		case bytes.HasPrefix(code, []byte{0x48, 0x83, 0xe4}): // It aligns the stack, by an amount that only rbp knows.
			return 0, false
		case bytes.HasPrefix(code, []byte{0x48, 0x83, 0xec}):
			return uint64(code[3]), ok
		case bytes.HasPrefix(code, []byte{0x48, 0x83, 0xc4, 0x80}): // Adding -128 is shorter than subtracting 128.
			return 128, ok
		case bytes.HasPrefix(code, []byte{0x48, 0x81, 0xec}) && len(code) >= 7:
			return uint64(binary.LittleEndian.Uint32(code[3:])), ok
		}
	}
	return 0, ok && framed
}

func (s *Space) followsCall(pc uint64) bool {
	const longest = 7
	i, address, ok := s.codeAt(pc - longest)
	if !ok {
		return false
	}
	code := i.headers.ReadAt(s.store.buffer()[:longest], i.headers.From(address).Offset)
	if len(code) < longest {
		return false
	}
	for _, length := range [...]int{2, 3, 4, 6, 7} {
		if code[longest-length] == 0xff && code[longest-length+1]>>3&7 == 2 { // through a register or memory
			return true
		}
	}
	return code[longest-5] == 0xe8
}

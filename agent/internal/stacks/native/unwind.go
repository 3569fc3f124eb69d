package native

import (
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native/cfi"
)

// Unwind appends the program counter and the return addresses to pcs. Whole means that it reached the thread's first frame.
func (s *Space) Unwind(snapshot *Snapshot, pcs []uint64) (_ []uint64, whole bool) {
	defer s.store.settle()
	s.refresh()
	sp, _ := snapshot.Get(SP)
	stack := cfi.Stack{Base: sp, Bytes: snapshot.Stack}
	both := [2]Registers{snapshot.Registers}
	callee, caller := &both[0], &both[1]
	limit := len(pcs) + stacks.MaxDepth
	pcs = append(pcs, callee.PC)
	for r, table := s.ruleAt(callee.PC); r != nil; callee, caller = caller, callee {
		fp, knowsFP := callee.Get(FP)
		// Go clears the frame pointer where it leaves a goroutine's stack for good.
		if r.Outermost || r.golang && !r.described && knowsFP && fp == 0 {
			return pcs, true
		}
		if len(pcs) == limit {
			break
		}
		if !knowsFP && r.described && r.NeedsFP() {
			r, table = s.recoverFP(callee, &stack)
		}
		if r == nil {
			break
		}
		if !r.step(table, callee, caller, &stack) {
			if r.framed || r.golang {
				return s.followChain(snapshot.chainFrom(callee, &stack), pcs, limit)
			}
			break
		}
		if caller.PC == 0 {
			return pcs, r.described
		}
		// A return address follows its call, and may be in the next function. One that was interrupted is made to look the same.
		next := caller.PC
		if r.Interrupts {
			next++
		}
		if r, table = s.ruleAt(next - 1); r != nil {
			pcs = append(pcs, next)
		}
	}
	return pcs, false
}

func (r *rule) step(table *cfi.Table, callee, caller *Registers, stack *cfi.Stack) bool {
	sp, knowsSP := callee.Get(SP)
	if r.described {
		if !r.Step(table, callee, caller, stack) {
			return false
		}
		// A signal handler may have a stack of its own. Otherwise callers lie higher.
		higher, _ := caller.Get(SP)
		if cfi.LinkRegister && r.golang && r.Interrupts {
			// To fake the call, Go pushed the interrupted function's link register.
			link, _ := stack.Word(higher)
			caller.Set(cfi.RA, link)
			caller.Set(SP, higher+16)
		}
		return r.Interrupts || higher > sp || cfi.LinkRegister && higher == sp
	}
	fp, ok := callee.Get(FP)
	callerFP, _ := stack.Word(fp)
	pc, copied := stack.Word(fp + 8)
	if !ok || !copied || fp%8 != 0 || knowsSP && fp < sp || !knowsSP && callerFP == fp {
		return false
	}
	*caller = Registers{PC: pc & cfi.AddressMask}
	if caller.Set(FP, callerFP); !cfi.LinkRegister {
		caller.Set(SP, fp+16)
	}
	return true
}

// chainFrom gives the part of the chain that lies beyond a frame. It repeats the kernel's
// walk over the copy of the stack, to see whether that passed through the frame at all.
func (s *Snapshot) chainFrom(frame *Registers, stack *cfi.Stack) []uint64 {
	wanted, known := frame.Get(FP)
	fp, ok := s.Get(FP)
	for i := 1; i < len(s.Chain) && ok && known; i++ {
		if fp == wanted {
			return s.Chain[i:]
		}
		fp, ok = stack.Word(fp)
	}
	return nil
}

// followChain appends return addresses for as long as each one's function keeps a frame pointer, which makes the next one sound.
func (s *Space) followChain(chain, pcs []uint64, limit int) (_ []uint64, whole bool) {
	for i, pc := range chain[:min(len(chain), limit-len(pcs))] {
		pc &= cfi.AddressMask
		r, _ := s.ruleAt(pc - 1)
		if r == nil {
			break
		}
		if pcs = append(pcs, pc); r.Outermost || r.golang && !r.described && i == len(chain)-1 {
			return pcs, true
		}
		if !r.framed && !r.golang {
			break
		}
	}
	return pcs, false
}

package ebpf

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/bpfasm"
)

// recheckEvery is the share of a trusted process's samples that go to the ring all the same. It is a power of two.
const recheckEvery = 8

type assembler struct {
	*tables
	namespace namespace
}

// onSample runs on the tree's perf events. It counts the samples of trusted processes, and lets through to the
// ring those of others, those that it cannot count, and those taken in the kernel, where it has no user's registers.
func (a assembler) onSample() code {
	const toRing = "ring"
	return bpfasm.Program(
		a.identify(toRing), in(a.trusted.File).Lookup(bpfasm.At(slotPID), toRing),
		code{
			asm.Mov.Reg(asm.R8, asm.R0),
			load(asm.R0, asm.R6, registerPC), asm.JSLT.Imm(asm.R0, 0, toRing),
			asm.FnGetPrandomU32.Call(), asm.And.Imm(asm.R0, recheckEvery-1), asm.JEq.Imm(asm.R0, 0, toRing),
		},
		walk(toRing), code{asm.JSGE.Imm(asm.R0, 8*depth, toRing)},
		code{load(asm.R0, asm.R8, 0), asm.Sub.Imm(asm.R0, 1), asm.StoreMem(asm.R8, 0, asm.R0, asm.DWord), asm.JSGT.Imm(asm.R0, 0, done)},
		a.findSettings(toRing),
		code{
			asm.Mov.Reg(asm.R9, asm.R0), asm.FnGetPrandomU32.Call(),
			load(asm.R1, asm.R9, settingSpread), asm.Mod.Reg(asm.R0, asm.R1),
			load(asm.R1, asm.R9, settingLeast), asm.Add.Reg(asm.R0, asm.R1), asm.StoreMem(asm.R8, 0, asm.R0, asm.DWord),
			load(asm.R7, asm.R9, settingWeight),
		},
		set(0, slotWaited), readLink(), a.tally(bpfasm.At(slotStack), toRing), code{asm.Ja.Label(done)},
		bpfasm.Label(toRing), code{asm.Mov.Imm(asm.R0, 1), asm.Return()},
	)
}

// onFork(parent, child) follows a task that the tree has made.
func (a assembler) onFork() code {
	const follow = "follow"
	return bpfasm.Program(
		task(0), in(a.tasks.File).Find(bpfasm.At(slotKey)), code{asm.JNE.Imm(asm.R0, 0, follow)},
		a.identify(done), in(a.followed.File).Lookup(bpfasm.At(slotPID), done),
		bpfasm.Label(follow), task(1), set(0, slotValue+taskCPU, slotValue+taskProcess), in(a.tasks.File).Update(bpfasm.At(slotKey), slotValue, unix.BPF_ANY),
	)
}

// onRuntime(task, time) repeats the scheduler's own sum. A task runs on after its exit, to free its memory.
func (a assembler) onRuntime() code {
	const exiting = "exiting"
	return bpfasm.Program(
		task(0), in(a.tasks.File).Lookup(bpfasm.At(slotKey), done),
		code{bpfasm.Argument(asm.R7, 1), load(asm.R8, asm.R0, taskProcess), asm.JNE.Imm(asm.R8, 0, exiting)},
		add(taskCPU, asm.R7), code{asm.Ja.Label(done)},
		bpfasm.Label(exiting), code{store(slotKey, asm.R8)}, in(a.usages.File).Lookup(bpfasm.At(slotKey), done), add(usageCPU, asm.R7),
	)
}

// onExit(task) hands a task's CPU to its process. It runs before perf records the exit.
func (a assembler) onExit() code {
	return bpfasm.Program(
		task(0), in(a.tasks.File).Lookup(bpfasm.At(slotKey), done), code{asm.Mov.Reg(asm.R8, asm.R0)}, a.identify(done),
		set(0, slotValue+usageCPU, slotValue+usageThreads), in(a.usages.File).Update(bpfasm.At(slotPID), slotValue, unix.BPF_NOEXIST),
		in(a.usages.File).Lookup(bpfasm.At(slotPID), done),
		code{asm.LoadMem(asm.R1, asm.RFP, slotPID, asm.Word), asm.StoreMem(asm.R8, taskProcess, asm.R1, asm.DWord)},
		code{load(asm.R7, asm.R8, taskCPU)}, add(usageCPU, asm.R7),
		code{asm.Mov.Imm(asm.R7, 1)}, add(usageThreads, asm.R7),
	)
}

// onFree(task) forgets an address before another task can have it. The lookup spares strangers a lock.
func (a assembler) onFree() code {
	return bpfasm.Program(task(0), in(a.tasks.File).Lookup(bpfasm.At(slotKey), done), in(a.tasks.File).Remove(bpfasm.At(slotKey)))
}

// onSwitch(preempted, previous, next, state) begins a wait for a thread of a trusted process that
// cannot run on, and ends that of the next thread.
func (a assembler) onSwitch() code {
	const switchIn, unreported, ended = "in", "unreported", "ended"
	const taskDead = 0x80
	stackOfWait := code{asm.Mov.Reg(asm.R2, asm.R8), asm.Add.Imm(asm.R2, waitStack)}
	return bpfasm.Program(
		a.identify(switchIn), in(a.trusted.File).Lookup(bpfasm.At(slotPID), switchIn),
		code{
			bpfasm.Argument(asm.R0, 0), asm.JNE.Imm(asm.R0, 0, switchIn),
			bpfasm.Argument(asm.R0, 3), asm.JEq.Imm(asm.R0, 0, switchIn), asm.JSet.Imm(asm.R0, taskDead, switchIn),
		},
		walk(switchIn), set(1, slotWaited), set(0, slotLink), code{asm.FnKtimeGetNs.Call(), store(slotWait+waitSince, asm.R0)},
		task(1), in(a.waits.File).Update(bpfasm.At(slotKey), slotWait, unix.BPF_ANY),

		bpfasm.Label(switchIn), task(2), in(a.waits.File).Lookup(bpfasm.At(slotKey), done), code{asm.Mov.Reg(asm.R8, asm.R0)},
		a.findSettings(ended),
		code{
			load(asm.R9, asm.R8, waitSince), load(asm.R1, asm.R0, settingHorizon),
			asm.JGE.Reg(asm.R9, asm.R1, unreported), asm.Mov.Reg(asm.R9, asm.R1),
		},
		bpfasm.Label(unreported),
		code{asm.FnKtimeGetNs.Call(), asm.Mov.Reg(asm.R7, asm.R0), asm.Sub.Reg(asm.R7, asm.R9), asm.JSLE.Imm(asm.R7, 0, ended)},
		a.tally(stackOfWait, ended),
		bpfasm.Label(ended), task(2), in(a.waits.File).Remove(bpfasm.At(slotKey)),
	)
}

// identify fills the ids of slotStack with the current thread's. In a PID namespace other than
// the first, the kernel gives them only for threads of that very one.
func (a assembler) identify(otherwise string) code {
	if a.namespace.isFirst() {
		return code{asm.FnGetCurrentPidTgid.Call(), store(slotStack, asm.R0)}
	}
	return slices.Concat(bpfasm.Address(asm.R3, slotStack), code{
		asm.LoadImm(asm.R1, int64(a.namespace.device), asm.DWord), asm.LoadImm(asm.R2, int64(a.namespace.inode), asm.DWord),
		asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call(), asm.JNE.Imm(asm.R0, 0, otherwise),
	})
}

// walk fills slotChain, and leaves its size in R0.
func walk(otherwise string) code {
	return append(bpfasm.Address(asm.R2, slotChain),
		asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R3, 8*depth), asm.Mov.Imm(asm.R4, unix.BPF_F_USER_STACK),
		asm.FnGetStack.Call(), asm.JSLE.Imm(asm.R0, 0, otherwise))
}

// findSettings leaves their address in R0.
func (a assembler) findSettings(otherwise string) code {
	return slices.Concat(set(0, slotKey), in(a.settings.File).Lookup(bpfasm.At(slotKey), otherwise))
}

// tally counts R7 nanoseconds for a stack.
func (a assembler) tally(stack code, full string) code {
	const found = "found"
	return slices.Concat(
		in(a.tallies.File).Find(stack), code{asm.JNE.Imm(asm.R0, 0, found)},
		set(0, slotValue+tallyCount, slotValue+tallyTime), code{asm.FnKtimeGetNs.Call(), store(slotValue+tallyFirst, asm.R0)},
		in(a.tallies.File).Update(stack, slotValue, unix.BPF_NOEXIST), in(a.tallies.File).Lookup(stack, full),
		code{asm.Mov.Imm(asm.R2, 1).WithSymbol(found)}, add(tallyCount, asm.R2), add(tallyTime, asm.R7),
	)
}

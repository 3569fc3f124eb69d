package kernel

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/bpfasm"
)

// These are the places on the stack.
const (
	slotPID     = -8
	slotTask    = -16
	slotField   = -24
	slotWait    = -40
	slotAccount = slotWait + waitAccount
	slotSince   = slotWait + waitSince
)

const done = bpfasm.Done

type (
	code = bpfasm.Code
	// source is a program and the raw tracepoint that runs it.
	source struct {
		tracepoint string
		code       code
	}
	assembler struct {
		tables
		layout
	}
)

// sources are in the order of attaching: what empties a table comes before what fills it.
func (a assembler) sources() []source {
	return []source{
		{"sched_process_exit", bpfasm.Program(a.onExit())},
		{"sched_process_fork", bpfasm.Program(a.onFork())},
		{"sched_switch", bpfasm.Program(a.onSwitchOut(), a.onSwitchIn())},
		{"sched_wakeup", bpfasm.Program(a.onWakeup())},
		{"sched_wakeup_new", bpfasm.Program(a.onWakeup())},
		{"sys_enter", bpfasm.Program(a.onSyscall())},
	}
}

func (a assembler) onSyscall() code {
	return slices.Concat(currentPID(), a.findAccount(done), a.count(tallySyscalls))
}

// onFork(parent, child) gives a new process its parent's account. If there is none it clears the
// pid, which Watch may have been given after its last owner's exit.
func (a assembler) onFork() code {
	const stranger = "stranger"
	childPID := readOf(1, slotPID, a.tgid, asm.Word)
	return slices.Concat(
		childPID, code{asm.LoadMem(asm.R7, asm.RFP, slotPID, asm.Word)},
		currentPID(), code{asm.JEq.Reg(asm.R0, asm.R7, done)}, // only a thread
		a.findAccount(stranger), in(a.accounts).Lookup(bpfasm.At(slotAccount), stranger),
		childPID, in(a.processes).Update(bpfasm.At(slotPID), slotAccount, unix.BPF_ANY),
		code{asm.JEq.Imm(asm.R0, 0, done)}, a.count(tallyMissed), code{asm.Ja.Label(done)},
		bpfasm.Label(stranger), childPID, in(a.processes).Remove(bpfasm.At(slotPID)),
	)
}

// onExit(task) drops a process with its last thread, which need not be its first.
func (a assembler) onExit() code {
	return slices.Concat(
		currentPID(), a.findAccount(done),
		readOf(0, slotField, a.signal, asm.DWord),
		code{asm.LoadMem(asm.R3, asm.RFP, slotField, asm.DWord)}, read(slotField, a.live, asm.Word),
		code{asm.LoadMem(asm.R0, asm.RFP, slotField, asm.Word), asm.JNE.Imm(asm.R0, 0, done)},
		in(a.processes).Remove(bpfasm.At(slotPID)),
	)
}

// onWakeup(task) begins a wait, unless the task was preempted on its way to sleep and has one.
func (a assembler) onWakeup() code {
	return slices.Concat(
		readOf(0, slotPID, a.tgid, asm.Word), a.findAccount(done),
		task(0), a.beginWait(unix.BPF_NOEXIST, done),
	)
}

const switchIn = "in"

// onSwitchOut(preempted, previous, next) begins a wait for a task that could run on. Any other
// may have been woken while it ran, and that wait never was.
func (a assembler) onSwitchOut() code {
	const runnable, leaves = "runnable", "leaves"
	return slices.Concat(
		task(1), currentPID(), a.findAccount(leaves),
		code{bpfasm.Argument(asm.R0, 0), asm.JNE.Imm(asm.R0, 0, runnable)},
		readOf(1, slotField, a.state, asm.Word),
		code{asm.LoadMem(asm.R0, asm.RFP, slotField, asm.Word), asm.JNE.Imm(asm.R0, 0, leaves)},
		bpfasm.Label(runnable), a.beginWait(unix.BPF_ANY, switchIn), code{asm.Ja.Label(switchIn)},
		// A lookup takes no lock, and nearly always finds nothing.
		bpfasm.Label(leaves), in(a.waits).Lookup(bpfasm.At(slotTask), switchIn), in(a.waits).Remove(bpfasm.At(slotTask)),
	)
}

// onSwitchIn ends the wait of the next task.
func (a assembler) onSwitchIn() code {
	return slices.Concat(
		bpfasm.Label(switchIn), task(2), in(a.waits).Lookup(bpfasm.At(slotTask), done),
		code{
			asm.LoadMem(asm.R1, asm.R0, waitAccount, asm.DWord), asm.StoreMem(asm.RFP, slotAccount, asm.R1, asm.DWord),
			asm.LoadMem(asm.R8, asm.R0, waitSince, asm.DWord),
			asm.FnKtimeGetNs.Call(), asm.Mov.Reg(asm.R7, asm.R0), asm.Sub.Reg(asm.R7, asm.R8),
		},
		in(a.waits).Remove(bpfasm.At(slotTask)),
		code{asm.JSLE.Imm(asm.R7, 0, done)}, // this clock can step back between processors
		a.add(tallyDelay, done),
	)
}

// beginWait stamps slotTask for slotAccount, and goes on or jumps to next.
func (a assembler) beginWait(flags int32, next string) code {
	return slices.Concat(
		code{asm.FnKtimeGetNs.Call(), asm.StoreMem(asm.RFP, slotSince, asm.R0, asm.DWord)},
		in(a.waits).Update(bpfasm.At(slotTask), slotWait, flags),
		code{asm.JNE.Imm32(asm.R0, -int32(unix.E2BIG), next), asm.Mov.Imm(asm.R7, 1)}, a.add(tallyMissed, next),
	)
}

// findAccount fills slotAccount from slotPID.
func (a assembler) findAccount(otherwise string) code {
	return append(in(a.processes).Lookup(bpfasm.At(slotPID), otherwise),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord), asm.StoreMem(asm.RFP, slotAccount, asm.R0, asm.DWord))
}

// add adds R7 to a field of the tally of slotAccount.
func (a assembler) add(field int32, otherwise string) code {
	return append(in(a.accounts).Lookup(bpfasm.At(slotAccount), otherwise), asm.Add.Imm(asm.R0, field), asm.StoreXAdd(asm.R0, asm.R7, asm.DWord))
}

func (a assembler) count(field int32) code {
	return slices.Concat(code{asm.Mov.Imm(asm.R7, 1)}, a.add(field, done))
}

// task fills slotTask from an argument.
func task(n int16) code {
	return code{bpfasm.Argument(asm.R0, n), asm.StoreMem(asm.RFP, slotTask, asm.R0, asm.DWord)}
}

// currentPID fills slotPID and R0.
func currentPID() code {
	return code{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32), asm.StoreMem(asm.RFP, slotPID, asm.R0, asm.Word)}
}

// read fills a slot from a field of the kernel's structure at R3.
func read(slot, field int32, size asm.Size) code {
	return append(bpfasm.Address(asm.R1, slot), asm.Mov.Imm(asm.R2, int32(size.Sizeof())), asm.Add.Imm(asm.R3, field), asm.FnProbeReadKernel.Call())
}

// readOf is read of the structure that an argument points to.
func readOf(n int16, slot, field int32, size asm.Size) code {
	return append(code{bpfasm.Argument(asm.R3, n)}, read(slot, field, size)...)
}

// in names a table in a program.
func in(table *ebpf.Map) bpfasm.Table { return bpfasm.Table(table.FD()) }

package kernel

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// In every program R6 holds the tracepoint's arguments, and these are the places on the stack.
const (
	slotPID     = -8
	slotTask    = -16
	slotField   = -24
	slotWait    = -40
	slotAccount = slotWait + waitAccount
	slotSince   = slotWait + waitSince
)

const done = "done"

type (
	code = asm.Instructions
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
		{"sched_process_exit", program(a.onExit())},
		{"sched_process_fork", program(a.onFork())},
		{"sched_switch", program(a.onSwitchOut(), a.onSwitchIn())},
		{"sched_wakeup", program(a.onWakeup())},
		{"sched_wakeup_new", program(a.onWakeup())},
		{"sys_enter", program(a.onSyscall())},
	}
}

func (a assembler) onSyscall() code {
	return slices.Concat(currentPID(), a.findAccount(done), a.count(tallySyscalls))
}

// onFork(parent, child) gives a new process its parent's account. If there is none it clears the
// pid, which Watch may have been given after its last owner's exit.
func (a assembler) onFork() code {
	const stranger = "stranger"
	childPID := slices.Concat(argument(asm.R3, 1), read(slotPID, a.tgid, asm.Word))
	return slices.Concat(
		childPID, code{asm.LoadMem(asm.R7, asm.RFP, slotPID, asm.Word)},
		currentPID(), code{asm.JEq.Reg(asm.R0, asm.R7, done)}, // only a thread
		a.findAccount(stranger), lookup(a.accounts, slotAccount, stranger),
		childPID, update(a.processes, slotPID, slotAccount, ebpf.UpdateAny),
		code{asm.JEq.Imm(asm.R0, 0, done)}, a.count(tallyMissed), code{asm.Ja.Label(done)},
		label(stranger), childPID, remove(a.processes, slotPID),
	)
}

// onExit(task) drops a process with its last thread, which need not be its first.
func (a assembler) onExit() code {
	return slices.Concat(
		currentPID(), a.findAccount(done),
		argument(asm.R3, 0), read(slotField, a.signal, asm.DWord),
		code{asm.LoadMem(asm.R3, asm.RFP, slotField, asm.DWord)}, read(slotField, a.live, asm.Word),
		code{asm.LoadMem(asm.R0, asm.RFP, slotField, asm.Word), asm.JNE.Imm(asm.R0, 0, done)},
		remove(a.processes, slotPID),
	)
}

// onWakeup(task) begins a wait, unless the task was preempted on its way to sleep and has one.
func (a assembler) onWakeup() code {
	return slices.Concat(
		argument(asm.R3, 0), read(slotPID, a.tgid, asm.Word), a.findAccount(done),
		task(0), a.beginWait(ebpf.UpdateNoExist, done),
	)
}

const switchIn = "in"

// onSwitchOut(preempted, previous, next) begins a wait for a task that could run on. Any other
// may have been woken while it ran, and that wait never was.
func (a assembler) onSwitchOut() code {
	const runnable, leaves = "runnable", "leaves"
	return slices.Concat(
		task(1), currentPID(), a.findAccount(leaves),
		argument(asm.R0, 0), code{asm.JNE.Imm(asm.R0, 0, runnable)},
		argument(asm.R3, 1), read(slotField, a.state, asm.Word),
		code{asm.LoadMem(asm.R0, asm.RFP, slotField, asm.Word), asm.JNE.Imm(asm.R0, 0, leaves)},
		label(runnable), a.beginWait(ebpf.UpdateAny, switchIn), code{asm.Ja.Label(switchIn)},
		// A lookup takes no lock, and nearly always finds nothing.
		label(leaves), lookup(a.waits, slotTask, switchIn), remove(a.waits, slotTask),
	)
}

// onSwitchIn ends the wait of the next task.
func (a assembler) onSwitchIn() code {
	return slices.Concat(
		label(switchIn), task(2), lookup(a.waits, slotTask, done),
		code{
			asm.LoadMem(asm.R1, asm.R0, waitAccount, asm.DWord), asm.StoreMem(asm.RFP, slotAccount, asm.R1, asm.DWord),
			asm.LoadMem(asm.R8, asm.R0, waitSince, asm.DWord),
			asm.FnKtimeGetNs.Call(), asm.Mov.Reg(asm.R7, asm.R0), asm.Sub.Reg(asm.R7, asm.R8),
		},
		remove(a.waits, slotTask),
		code{asm.JSLE.Imm(asm.R7, 0, done)}, // this clock can step back between processors
		a.add(tallyDelay, done),
	)
}

// beginWait stamps slotTask for slotAccount, and goes on or jumps to next.
func (a assembler) beginWait(flags ebpf.MapUpdateFlags, next string) code {
	return slices.Concat(
		code{asm.FnKtimeGetNs.Call(), asm.StoreMem(asm.RFP, slotSince, asm.R0, asm.DWord)},
		update(a.waits, slotTask, slotWait, flags),
		code{asm.JNE.Imm32(asm.R0, -int32(unix.E2BIG), next), asm.Mov.Imm(asm.R7, 1)}, a.add(tallyMissed, next),
	)
}

// findAccount fills slotAccount from slotPID.
func (a assembler) findAccount(otherwise string) code {
	return append(lookup(a.processes, slotPID, otherwise),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord), asm.StoreMem(asm.RFP, slotAccount, asm.R0, asm.DWord))
}

// add adds R7 to a field of the tally of slotAccount.
func (a assembler) add(field int32, otherwise string) code {
	return append(lookup(a.accounts, slotAccount, otherwise), asm.Add.Imm(asm.R0, field), asm.StoreXAdd(asm.R0, asm.R7, asm.DWord))
}

func (a assembler) count(field int32) code {
	return slices.Concat(code{asm.Mov.Imm(asm.R7, 1)}, a.add(field, done))
}

func program(parts ...code) code {
	return slices.Concat(code{asm.Mov.Reg(asm.R6, asm.R1)}, slices.Concat(parts...), label(done), code{asm.Return()})
}

// label clears R0, since a name needs an instruction to stand on.
func label(name string) code { return code{asm.Mov.Imm(asm.R0, 0).WithSymbol(name)} }

func argument(into asm.Register, n int16) code {
	return code{asm.LoadMem(into, asm.R6, 8*n, asm.DWord)}
}

// task fills slotTask from an argument.
func task(n int16) code {
	return append(argument(asm.R0, n), asm.StoreMem(asm.RFP, slotTask, asm.R0, asm.DWord))
}

// currentPID fills slotPID and R0.
func currentPID() code {
	return code{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32), asm.StoreMem(asm.RFP, slotPID, asm.R0, asm.Word)}
}

// read fills a slot from a field of the kernel's structure at R3.
func read(slot, field int32, size asm.Size) code {
	return append(address(asm.R1, slot), asm.Mov.Imm(asm.R2, int32(size.Sizeof())), asm.Add.Imm(asm.R3, field), asm.FnProbeReadKernel.Call())
}

func address(into asm.Register, slot int32) code {
	return code{asm.Mov.Reg(into, asm.RFP), asm.Add.Imm(into, slot)}
}

func entry(table *ebpf.Map, key int32) code {
	return append(address(asm.R2, key), asm.LoadMapPtr(asm.R1, table.FD()))
}

// lookup leaves the value's address in R0.
func lookup(table *ebpf.Map, key int32, otherwise string) code {
	return append(entry(table, key), asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, otherwise))
}

func update(table *ebpf.Map, key, value int32, flags ebpf.MapUpdateFlags) code {
	return slices.Concat(entry(table, key), address(asm.R3, value), code{asm.Mov.Imm(asm.R4, int32(flags)), asm.FnMapUpdateElem.Call()})
}

func remove(table *ebpf.Map, key int32) code {
	return append(entry(table, key), asm.FnMapDeleteElem.Call())
}

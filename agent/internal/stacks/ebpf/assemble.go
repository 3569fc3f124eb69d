package ebpf

import (
	"github.com/cilium/ebpf/asm"

	"github.com/sandprof/sandprof/internal/bpfasm"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// These are the places on the stack.
const (
	slotStack  = -stackBytes
	slotPID    = slotStack + 4
	slotWaited = slotStack + 8
	slotLink   = slotStack + 16
	slotChain  = slotStack + 24
	// slotWait makes a wait of the Stack that follows it.
	slotWait = slotStack - waitStack
	// slotKey is for a key of 8 bytes at most. A value of 24 fits in slotValue, at the cost of slotWait.
	slotValue = slotStack - 24
	slotKey   = slotValue - 8
)

const done = bpfasm.Done

type code = bpfasm.Code

// in names a table in a program.
func in(table rawsys.File) bpfasm.Table { return bpfasm.Table(table) }

func load(into, base asm.Register, offset int16) asm.Instruction {
	return asm.LoadMem(into, base, offset, asm.DWord)
}

func store(slot int16, from asm.Register) asm.Instruction {
	return asm.StoreMem(asm.RFP, slot, from, asm.DWord)
}

// set fills slots with a number, by way of R0.
func set(value int32, slots ...int16) code {
	instructions := code{asm.Mov.Imm(asm.R0, value)}
	for _, slot := range slots {
		instructions = append(instructions, store(slot, asm.R0))
	}
	return instructions
}

// task fills slotKey from an argument.
func task(n int16) code { return code{bpfasm.Argument(asm.R0, n), store(slotKey, asm.R0)} }

// add adds a register to a field of the value at R0.
func add(field int32, from asm.Register) code {
	return code{asm.Mov.Reg(asm.R1, asm.R0), asm.Add.Imm(asm.R1, field), asm.StoreXAdd(asm.R1, from, asm.DWord)}
}

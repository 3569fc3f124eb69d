package ebpf

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// In every program R6 holds the context, and these are the places on the stack.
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

// done returns 0.
const done = "done"

type code = asm.Instructions

func program(parts ...code) code {
	return slices.Concat(code{asm.Mov.Reg(asm.R6, asm.R1)}, slices.Concat(parts...), label(done), code{asm.Return()})
}

// label clears R0, since a name needs an instruction to stand on.
func label(name string) code { return code{asm.Mov.Imm(asm.R0, 0).WithSymbol(name)} }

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

// argument loads one of a raw tracepoint's.
func argument(into asm.Register, n int16) asm.Instruction { return load(into, asm.R6, 8*n) }

// task fills slotKey from an argument.
func task(n int16) code { return code{argument(asm.R0, n), store(slotKey, asm.R0)} }

func address(into asm.Register, slot int32) code {
	return code{asm.Mov.Reg(into, asm.RFP), asm.Add.Imm(into, slot)}
}

// at makes a slot the key of the call that follows.
func at(slot int32) code { return address(asm.R2, slot) }

func call(helper asm.BuiltinFunc, table rawsys.File, key code) code {
	return slices.Concat(key, code{asm.LoadMapPtr(asm.R1, int(table)), helper.Call()})
}

// lookup leaves the value's address in R0.
func lookup(table rawsys.File, key code, otherwise string) code {
	return append(call(asm.FnMapLookupElem, table, key), asm.JEq.Imm(asm.R0, 0, otherwise))
}

func update(table rawsys.File, key code, value int32, flags int32) code {
	return call(asm.FnMapUpdateElem, table, slices.Concat(key, address(asm.R3, value), code{asm.Mov.Imm(asm.R4, flags)}))
}

func remove(table rawsys.File, key code) code { return call(asm.FnMapDeleteElem, table, key) }

// add adds a register to a field of the value at R0.
func add(field int32, from asm.Register) code {
	return code{asm.Mov.Reg(asm.R1, asm.R0), asm.Add.Imm(asm.R1, field), asm.StoreXAdd(asm.R1, from, asm.DWord)}
}

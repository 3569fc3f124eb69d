// Package bpfasm has the idioms that the agent's and the host's eBPF programs share.
// In every program R6 holds the context, and a slot is a place on the stack.
package bpfasm

import (
	"slices"

	"github.com/cilium/ebpf/asm"
)

// Code is a part of a program.
type Code = asm.Instructions

// Done is the label at which a program returns 0.
const Done = "done"

// Program joins parts into a whole one.
func Program(parts ...Code) Code {
	return slices.Concat(Code{asm.Mov.Reg(asm.R6, asm.R1)}, slices.Concat(parts...), Label(Done), Code{asm.Return()})
}

// Label clears R0, since a name needs an instruction to stand on.
func Label(name string) Code { return Code{asm.Mov.Imm(asm.R0, 0).WithSymbol(name)} }

// Argument loads one of a raw tracepoint's.
func Argument(into asm.Register, n int16) asm.Instruction {
	return asm.LoadMem(into, asm.R6, 8*n, asm.DWord)
}

// Address loads that of a slot.
func Address(into asm.Register, slot int32) Code {
	return Code{asm.Mov.Reg(into, asm.RFP), asm.Add.Imm(into, slot)}
}

// At makes a slot the key of a Table's call.
func At(slot int32) Code { return Address(asm.R2, slot) }

// Table is the descriptor of a map. Its methods take code that puts a key's address in R2.
type Table int

// Find leaves the value's address in R0, or 0 if there is none.
func (t Table) Find(key Code) Code { return t.call(asm.FnMapLookupElem, key) }

// Lookup is Find with a jump for a key that is absent.
func (t Table) Lookup(key Code, otherwise string) Code {
	return append(t.Find(key), asm.JEq.Imm(asm.R0, 0, otherwise))
}

// Update stores the value in a slot, and leaves 0 or a negative errno in R0.
func (t Table) Update(key Code, value, flags int32) Code {
	return t.call(asm.FnMapUpdateElem, slices.Concat(key, Address(asm.R3, value), Code{asm.Mov.Imm(asm.R4, flags)}))
}

// Remove deletes a key.
func (t Table) Remove(key Code) Code { return t.call(asm.FnMapDeleteElem, key) }

func (t Table) call(helper asm.BuiltinFunc, arguments Code) Code {
	return slices.Concat(arguments, Code{asm.LoadMapPtr(asm.R1, int(t)), helper.Call()})
}

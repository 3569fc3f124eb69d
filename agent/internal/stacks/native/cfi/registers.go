package cfi

import "encoding/binary"

// registerCount covers x86-64's sixteen general registers and its return address, and arm64's x0 to x30 and sp.
const registerCount = 32

// Registers are a thread's general registers, by their DWARF numbers, as far as they are known.
type Registers struct {
	PC     uint64
	values [registerCount]uint64
	known  uint32
}

// Set records a register. A number that names no general register is ignored.
func (r *Registers) Set(number int, value uint64) {
	if uint(number) < registerCount {
		r.values[number] = value
		r.known |= 1 << number
	}
}

// Get gives a register, if it is known.
func (r *Registers) Get(number int) (uint64, bool) {
	if uint(number) >= registerCount || r.known&(1<<number) == 0 {
		return 0, false
	}
	return r.values[number], true
}

// Forget makes a register unknown.
func (r *Registers) Forget(number int) { r.known &^= 1 << uint(number) }

// Stack is a copy of memory from Base upwards.
type Stack struct {
	Base  uint64
	Bytes []byte
}

// Word gives the eight bytes at an address, if they were copied.
func (s *Stack) Word(address uint64) (uint64, bool) {
	at := address - s.Base
	if at >= uint64(len(s.Bytes)) || uint64(len(s.Bytes))-at < 8 {
		return 0, false
	}
	return binary.LittleEndian.Uint64(s.Bytes[at:]), true
}

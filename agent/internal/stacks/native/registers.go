package native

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

// Snapshot is a thread at one moment.
type Snapshot struct {
	Registers
	// Stack is a copy of the stack from SP upwards.
	Stack []byte
	// Chain is the kernel's own walk of the frame pointers, if there is one: PC, then the return addresses, without context markers.
	Chain []uint64
}

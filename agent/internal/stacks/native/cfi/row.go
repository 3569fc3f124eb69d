package cfi

// kind says how a register of the caller is recovered. The CFA is the caller's stack pointer.
type kind uint8

const (
	unchanged    kind = iota
	undefined         // it is lost
	atOffset          // in memory, at the CFA plus the value
	isOffset          // the CFA plus the value
	inRegister        // in the register that the value names
	atExpression      // in memory, at the result of the expression that lies the value away from the row's origin
	isExpression      // that result itself
)

// rule packs a signed value of 24 bits, a kind and a register.
type rule int32

func newRule(register int, k kind, value int64) rule {
	if value != value<<40>>40 {
		k, value = undefined, 0
	}
	return rule(value<<8) | rule(k)<<5 | rule(register)
}

func (r rule) register() int { return int(r & 31) }
func (r rule) kind() kind    { return kind(r >> 5 & 7) }
func (r rule) value() int64  { return int64(r >> 8) }

// maxRules is enough for a signal frame on x86-64, and for all that a function saves on arm64.
const maxRules = 18

// byExpression stands in place of the CFA's register.
const byExpression = 0xff

// Row says how to get from one instruction's frame to its caller's. It holds no pointers.
type Row struct {
	// origin is the offset in the file from which expressions are found.
	origin      uint64
	cfaValue    int32
	cfaRegister uint8
	count       uint8
	// Outermost means that there is no caller.
	Outermost bool
	// Interrupts means that the caller did not call, so that its address is that of the instruction yet to run.
	Interrupts bool
	rules      [maxRules]rule
}

// NewRow gives the row in which the caller's stack pointer is a register plus an offset.
func NewRow(register int, offset int32) Row {
	return Row{cfaRegister: uint8(register), cfaValue: offset}
}

// Save says that a register is stored at an offset from the caller's stack pointer.
func (r *Row) Save(register int, offset int64) { r.add(newRule(register, atOffset, offset)) }

func (r *Row) add(rule rule) {
	if r.count < maxRules {
		r.rules[r.count] = rule
		r.count++
	}
}

// NeedsFP reports whether the frame is found from the frame pointer.
func (r *Row) NeedsFP() bool { return r.cfaRegister == FP }

// SavedFP gives where the caller's frame pointer is stored, as an offset from the caller's stack pointer.
func (r *Row) SavedFP() (int64, bool) {
	for _, rule := range r.rules[:r.count] {
		if rule.register() == FP && rule.kind() == atOffset {
			return rule.value(), true
		}
	}
	return 0, false
}

// SavedBytes is how far below the caller's stack pointer the saved registers reach.
func (r *Row) SavedBytes() (size uint64) {
	for _, rule := range r.rules[:r.count] {
		if rule.kind() == atOffset && rule.value() < 0 {
			size = max(size, uint64(-rule.value()))
		}
	}
	return size
}

// Step gives the caller's registers. The table is the row's own, or nil for one from NewRow.
func (r *Row) Step(table *Table, callee, caller *Registers, stack *Stack) bool {
	cfa, ok := r.cfa(table, callee, stack)
	if !ok {
		return false
	}
	*caller = *callee
	caller.Set(SP, cfa)
	for _, rule := range r.rules[:r.count] {
		value, known := cfa+uint64(rule.value()), true
		switch rule.kind() {
		case atOffset:
			if value < stack.Base && rule.register() != RA {
				continue // An epilogue has popped it, which compilers do not record.
			}
			value, known = stack.Word(value)
		case inRegister:
			value, known = callee.Get(int(rule.value()))
		case atExpression, isExpression:
			if value, known = table.evaluate(r.origin+uint64(rule.value()), callee, stack, cfa); known && rule.kind() == atExpression {
				value, known = stack.Word(value)
			}
		case undefined:
			known = false
		}
		if caller.Set(rule.register(), value); !known {
			caller.Forget(rule.register())
		}
	}
	caller.PC, ok = caller.Get(RA)
	caller.PC &= AddressMask
	caller.Forget(RA)
	return ok
}

func (r *Row) cfa(table *Table, registers *Registers, stack *Stack) (uint64, bool) {
	if r.cfaRegister == byExpression {
		return table.evaluate(r.origin+uint64(r.cfaValue), registers, stack, 0)
	}
	if base, ok := registers.Get(int(r.cfaRegister)); ok || !LinkRegister {
		return base + uint64(r.cfaValue), ok
	}
	// On arm64 a step by frame pointer loses the stack pointer, but the frame pointer points at where the last one was saved.
	offset, saved := r.SavedFP()
	fp, ok := registers.Get(FP)
	return fp - uint64(offset), ok && saved
}

package cfi

// The instructions of a description. The first three have an operand in their low six bits.
const (
	opAdvance = 0x40
	opOffset  = 0x80
	opRestore = 0xc0

	opNothing              = 0x00
	opSetLocation          = 0x01
	opAdvance1             = 0x02
	opAdvance2             = 0x03
	opAdvance4             = 0x04
	opOffsetExtended       = 0x05
	opRestoreExtended      = 0x06
	opUndefined            = 0x07
	opSameValue            = 0x08
	opRegister             = 0x09
	opRememberState        = 0x0a
	opRestoreState         = 0x0b
	opCFA                  = 0x0c
	opCFARegister          = 0x0d
	opCFAOffset            = 0x0e
	opCFAExpression        = 0x0f
	opExpression           = 0x10
	opOffsetExtendedSigned = 0x11
	opCFASigned            = 0x12
	opCFAOffsetSigned      = 0x13
	opValueOffset          = 0x14
	opValueOffsetSigned    = 0x15
	opValueExpression      = 0x16
	opToggleSignedReturn   = 0x2d
	opArgumentsSize        = 0x2e
	opNegativeOffset       = 0x2f
)

const maxRemembered = 8

type state struct {
	cfaRegister uint64
	cfaValue    int64
	rules       [registerCount]rule
}

// machine runs a description up to one address.
type machine struct {
	*Table
	function *Function
	location uint64
	state
	initial    state
	remembered [maxRemembered]state
	depth      int
}

// Row gives the row for an address in a function.
func (t *Table) Row(f *Function, address uint64) (row Row, ok bool) {
	m := machine{Table: t, function: f, location: f.Start}
	if !m.run(f.common.program, f.common.end, address) {
		return row, false
	}
	m.initial = m.state
	if !m.run(f.program, f.end, address) || m.cfaRegister > byExpression || m.cfaValue != int64(int32(m.cfaValue)) {
		return row, false
	}
	row = NewRow(int(m.cfaRegister), int32(m.cfaValue))
	row.origin, row.Interrupts, row.Outermost = f.program, f.common.interrupts, m.rules[RA].kind() == undefined
	// From the top, so that the return address is never the rule that does not fit.
	for register := registerCount - 1; register >= 0; register-- {
		if rule := m.rules[register]; rule.kind() != unchanged {
			row.add(rule)
		}
	}
	return row, true
}

func (m *machine) run(from, to, address uint64) bool {
	c := m.cursor
	for c.Reset(from, to); c.More() && m.location <= address; {
		switch op := c.Byte(); op & 0xc0 {
		case opAdvance:
			m.location += uint64(op&0x3f) * m.function.common.codeFactor
		case opOffset:
			m.set(uint64(op&0x3f), atOffset, m.unsignedOffset())
		case opRestore:
			m.restore(uint64(op & 0x3f))
		default:
			if !m.changeRegister(op) && !m.changeCFA(op) && !m.changeRow(op) {
				return false
			}
		}
	}
	return !c.Failed()
}

func (m *machine) changeRegister(op byte) bool {
	switch c := m.cursor; op {
	case opOffsetExtended:
		m.set(c.ULEB(), atOffset, m.unsignedOffset())
	case opOffsetExtendedSigned:
		m.set(c.ULEB(), atOffset, m.signedOffset())
	case opNegativeOffset:
		m.set(c.ULEB(), atOffset, -m.unsignedOffset())
	case opValueOffset:
		m.set(c.ULEB(), isOffset, m.unsignedOffset())
	case opValueOffsetSigned:
		m.set(c.ULEB(), isOffset, m.signedOffset())
	case opRestoreExtended:
		m.restore(c.ULEB())
	case opUndefined:
		m.set(c.ULEB(), undefined, 0)
	case opSameValue:
		m.set(c.ULEB(), unchanged, 0)
	case opRegister:
		m.set(c.ULEB(), inRegister, int64(c.ULEB()))
	case opExpression:
		m.set(c.ULEB(), atExpression, m.expression())
	case opValueExpression:
		m.set(c.ULEB(), isExpression, m.expression())
	default:
		return false
	}
	return true
}

func (m *machine) changeCFA(op byte) bool {
	switch c := m.cursor; op {
	case opCFA:
		m.cfaRegister, m.cfaValue = c.ULEB(), int64(c.ULEB())
	case opCFASigned:
		m.cfaRegister, m.cfaValue = c.ULEB(), m.signedOffset()
	case opCFARegister:
		m.cfaRegister = c.ULEB()
	case opCFAOffset:
		m.cfaValue = int64(c.ULEB())
	case opCFAOffsetSigned:
		m.cfaValue = m.signedOffset()
	case opCFAExpression:
		m.cfaRegister, m.cfaValue = byExpression, m.expression()
	default:
		return false
	}
	return true
}

func (m *machine) changeRow(op byte) (ok bool) {
	switch c := m.cursor; {
	case op == opNothing, op == opToggleSignedReturn:
	case op == opArgumentsSize:
		c.ULEB()
	case op == opSetLocation:
		m.location, ok = m.pointer(m.function.common.encoding, m.frames)
		return ok
	case op == opAdvance1, op == opAdvance2, op == opAdvance4:
		m.location += c.Uint(1<<(op-opAdvance1)) * m.function.common.codeFactor
	case op == opRememberState && m.depth < maxRemembered:
		m.remembered[m.depth] = m.state
		m.depth++
	case op == opRestoreState && m.depth > 0:
		m.depth--
		m.state = m.remembered[m.depth]
	default:
		return false
	}
	return true
}

// set ignores the vector registers, on which no frame's place depends.
func (m *machine) set(register uint64, k kind, value int64) {
	if register <= max(RA, SP) {
		m.rules[register] = newRule(int(register), k, value)
	}
}

func (m *machine) restore(register uint64) {
	if register < registerCount {
		m.rules[register] = m.initial.rules[register]
	}
}

func (m *machine) unsignedOffset() int64 {
	return int64(m.cursor.ULEB()) * m.function.common.dataFactor
}

func (m *machine) signedOffset() int64 { return m.cursor.SLEB() * m.function.common.dataFactor }

// expression passes over an expression, and gives its distance from the row's origin.
func (m *machine) expression() int64 {
	distance := int64(m.cursor.At - m.function.program)
	m.cursor.Skip(m.cursor.ULEB())
	return distance
}

package cfi

// The operations that compilers and hand-written assembly use to describe a frame.
// None jumps, so an expression's length bounds its time.
const (
	exprDereference  = 0x06
	exprUint8        = 0x08 // then int8, and so on in pairs
	exprInt64        = 0x0f
	exprULEB         = 0x10
	exprSLEB         = 0x11
	exprDuplicate    = 0x12
	exprDrop         = 0x13
	exprAnd          = 0x1a
	exprMinus        = 0x1c
	exprTimes        = 0x1e
	exprOr           = 0x21
	exprPlus         = 0x22
	exprPlusConstant = 0x23
	exprShiftLeft    = 0x24
	exprShiftRight   = 0x25
	exprAtLeast      = 0x2a
	exprLiteral0     = 0x30
	exprRegister0    = 0x70

	maxExpression = 64
)

// operands is an expression's stack. It fails for good when it overflows or runs out.
type operands struct {
	values [8]uint64
	depth  int
	failed bool
}

func (o *operands) push(value uint64, known bool) {
	if o.failed = o.failed || !known || o.depth == len(o.values); !o.failed {
		o.values[o.depth] = value
		o.depth++
	}
}

func (o *operands) pop() uint64 {
	if o.failed = o.failed || o.depth == 0; o.failed {
		return 0
	}
	o.depth--
	return o.values[o.depth]
}

// evaluate runs the expression at an offset in the file, with cfa on its stack.
func (t *Table) evaluate(at uint64, registers *Registers, stack *Stack, cfa uint64) (uint64, bool) {
	c := t.cursor
	c.Reset(at, t.frames.End())
	length := c.ULEB()
	if length > maxExpression {
		return 0, false
	}
	var o operands
	o.push(cfa, true)
	for c.End = c.At + length; c.More() && !o.failed; {
		switch op := c.Byte(); {
		case op-exprLiteral0 < 32:
			o.push(uint64(op-exprLiteral0), true)
		case op-exprRegister0 < 32:
			value, known := registers.Get(int(op - exprRegister0))
			if !LinkRegister && op-exprRegister0 == RA { // which is also the program counter's number
				value, known = registers.PC, true
			}
			o.push(value+uint64(c.SLEB()), known)
		case op >= exprUint8 && op <= exprInt64 && op%2 == 0:
			o.push(c.Uint(1<<((op-exprUint8)/2)), true)
		case op >= exprUint8 && op <= exprInt64:
			o.push(uint64(c.Int(1<<((op-exprUint8)/2))), true)
		case op == exprULEB:
			o.push(c.ULEB(), true)
		case op == exprSLEB:
			o.push(uint64(c.SLEB()), true)
		case op == exprDereference:
			o.push(stack.Word(o.pop()))
		case op == exprPlusConstant:
			o.push(o.pop()+c.ULEB(), true)
		case op == exprDuplicate:
			top := o.pop()
			o.push(top, true)
			o.push(top, true)
		case op == exprDrop:
			o.pop()
		default:
			right := o.pop()
			o.push(combine(op, o.pop(), right))
		}
	}
	result := o.pop()
	return result, !o.failed && !c.Failed()
}

func combine(op byte, left, right uint64) (uint64, bool) {
	switch op {
	case exprAnd:
		return left & right, true
	case exprOr:
		return left | right, true
	case exprPlus:
		return left + right, true
	case exprMinus:
		return left - right, true
	case exprTimes:
		return left * right, true
	case exprShiftLeft:
		return left << right, true
	case exprShiftRight:
		return left >> right, true
	case exprAtLeast:
		if int64(left) >= int64(right) {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

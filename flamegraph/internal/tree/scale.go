package tree

import "math/bits"

// Scale multiplies a series of values by a fraction, and carries each remainder
// to the next value, so that rounding never changes the sum by a whole unit.
type Scale struct {
	numerator, denominator, remainder uint64
}

// NewScale returns a scale that turns values which sum to from into values which sum to to.
// Neither may be negative. If from is 0, so is every result.
func NewScale(to, from int64) *Scale {
	return &Scale{numerator: uint64(to), denominator: uint64(from)}
}

// Next scales a value. Neither it nor its result may be outside 0 to math.MaxInt64.
func (s *Scale) Next(value int64) int64 {
	if s.denominator == 0 {
		return 0
	}
	high, low := bits.Mul64(uint64(value), s.numerator)
	low, carry := bits.Add64(low, s.remainder, 0)
	quotient, remainder := bits.Div64(high+carry, low, s.denominator)
	s.remainder = remainder
	return int64(quotient)
}

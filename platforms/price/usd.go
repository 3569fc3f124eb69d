package price

import (
	"fmt"
	"math"
	"strconv"

	"github.com/sandprof/sandprof/internal/units"
)

// USD is an amount of money in billionths of a US dollar, so that parts add up exactly. In JSON it is dollars.
type USD int64

// Dollar is one dollar.
const Dollar USD = 1e9

// mostUSD, over four billion dollars, is where sums stop: a guest may claim anything.
const mostUSD USD = 1 << 62

// Dollars converts an amount. One that is negative or no number is 0.
func Dollars(amount float64) USD {
	if !(amount > 0) {
		return 0
	}
	return USD(math.Round(min(amount*float64(Dollar), float64(mostUSD))))
}

// Dollars converts u.
func (u USD) Dollars() float64 { return float64(u) / float64(Dollar) }

// Plus adds amounts that are not negative, and stops short of overflow.
func (u USD) Plus(other USD) USD { return u + min(other, mostUSD-u) }

// Times returns u multiplied by factor.
func (u USD) Times(factor float64) USD { return Dollars(u.Dollars() * factor) }

// Split divides u in proportion to weights, into parts that sum to it. All are 0 if no weight is above 0.
func (u USD) Split(weights []float64) []USD {
	parts := make([]USD, len(weights))
	var whole, sofar float64
	for _, weight := range weights {
		whole += max(weight, 0)
	}
	var given USD
	for i, weight := range weights {
		if weight > 0 {
			upTo := u
			if sofar += weight; sofar < whole {
				upTo = min(USD(math.Round(float64(u)*sofar/whole)), u)
			}
			parts[i], given = upTo-given, upTo
		}
	}
	return parts
}

// String writes u for people: cents from a dollar up, and three figures below that.
func (u USD) String() string { return units.Dollars(int64(u)) }

// MarshalJSON writes dollars, with every digit.
func (u USD) MarshalJSON() ([]byte, error) { return []byte(units.ExactDollars(int64(u))), nil }

// UnmarshalJSON reads dollars.
func (u *USD) UnmarshalJSON(text []byte) error {
	amount, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return fmt.Errorf("%.40q is not an amount of dollars", text)
	}
	*u = Dollars(amount)
	return nil
}

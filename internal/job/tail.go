package job

import (
	"math"
	"math/cmplx"
)

// population is what a node is filled from.
type population struct {
	kinds                    []kind
	sandboxes, mean, highest float64
}

// kind is so many sandboxes that each hold bytes, and come in groups of size.
type kind struct{ sandboxes, size, bytes float64 }

// population makes two kinds of a bin, which keep its mean and its variance. It counts each sandbox so many times.
func (c *crowd) population(times float64) (p population) {
	for _, b := range c.bins {
		mean := b.bytes / b.sandboxes
		k, spread := kind{b.sandboxes * times, b.size / b.sandboxes, mean}, math.Sqrt(max(b.squares/b.sandboxes-mean*mean, 0))
		if spread > mean/1000 {
			p.kinds = append(p.kinds, kind{k.sandboxes / 2, k.size, mean - spread}, kind{k.sandboxes / 2, k.size, mean + spread})
		} else {
			p.kinds, spread = append(p.kinds, k), 0
		}
		p.sandboxes, p.mean, p.highest = p.sandboxes+k.sandboxes, p.mean+k.sandboxes*mean, max(p.highest, mean+spread)
	}
	p.mean /= p.sandboxes
	return p
}

// exceeds is the chance that n sandboxes, drawn in whole groups, hold more than memory. Below negligible it is only an upper bound.
//
// Each group is taken with the chance n/sandboxes, and adds its difference from the mean. The sum is tilted until its mean is at the limit,
// which gives Chernoff's bound, and what that bound overstates is then integrated. A normal curve would miss a few rare, huge sandboxes.
func (p *population) exceeds(n, memory, negligible float64) float64 {
	room := memory*(1+1e-9) - n*p.mean
	switch {
	case room < 0:
		return 1
	case n >= p.sandboxes || n*p.highest <= memory:
		return 0 // a node that is larger than the job holds copies of it, in step
	}
	var variance, largest, most float64
	share := n / p.sandboxes
	for _, k := range p.kinds {
		groups, excess := k.drawn(n, p.mean)
		variance, largest, most = variance+groups*share*(1-share)*excess*excess, max(largest, excess), most+groups*max(excess, 0)
	}
	if most <= room {
		return 0
	}
	bound, low, high := 1.0, 0.0, math.Inf(1)
	tilt, terms := math.Log1p(room*largest/variance)/largest, make([]term, len(p.kinds))
	for range 40 {
		t := p.tilted(n, tilt, terms)
		chernoff := math.Exp(t.cumulant - tilt*room)
		if bound = min(bound, chernoff); bound < negligible {
			break
		}
		if deviation := math.Sqrt(t.variance); math.Abs(t.mean-room) < deviation/10 {
			return min(bound, chernoff*beyond(terms, t.mean-room, tilt, max(12*deviation, 9/tilt, 2*largest)))
		} else if t.mean < room {
			low = tilt
		} else {
			high = tilt
		}
		// Newton's step, unless it leaves the bracket.
		if tilt += min((room-t.mean)/t.variance, tilt); !(tilt > low && tilt < high) {
			tilt = min((low+high)/2, 2*max(low, 1/largest))
		}
	}
	return bound
}

// drawn cuts a group that is larger than the node.
func (k kind) drawn(n, mean float64) (groups, excess float64) {
	size := min(k.size, n)
	return k.sandboxes / size, size * (k.bytes - mean)
}

// moments has a sum's cumulant generating function, and its mean and variance under that tilt.
type moments struct{ cumulant, mean, variance float64 }

// term is so many groups, each of which adds jump with a chance of up to a half. The rest is for beyond.
type term struct {
	groups, chance, jump float64
	turn, phase          complex128
}

// tilted also sets terms to stand for the tilted sum.
func (p *population) tilted(n, tilt float64, terms []term) (m moments) {
	share := n / p.sandboxes
	for i, k := range p.kinds {
		groups, excess := k.drawn(n, p.mean)
		power := min(tilt*excess, 600)
		gain := share * math.Expm1(power)
		taken := min((share+gain)/(1+gain), 1)
		if terms[i] = (term{groups: groups, chance: taken, jump: excess}); taken > 0.5 {
			terms[i].chance, terms[i].jump = 1-taken, -excess // the same but for its mean
		}
		m.cumulant += groups * (math.Log1p(gain) + tilt*excess - power)
		m.mean, m.variance = m.mean+groups*taken*excess, m.variance+groups*taken*(1-taken)*excess*excess
	}
	return m
}

// beyond is the expectation of exp(-tilt·Z) over Z > 0, where Z is the terms' sum, moved to have a mean. It inverts Z's
// characteristic function by the trapezoid rule. What lies more than a period away folds back, which can only add.
func beyond(terms []term, mean, tilt, period float64) float64 {
	const points = 128
	step := 2 * math.Pi / period
	for i := range terms {
		t := &terms[i]
		t.turn, t.phase, mean = cmplx.Rect(1, step*t.jump), 1, mean-t.groups*t.chance*t.jump
	}
	sum := 0.5 / tilt
	for point := 1.0; point <= points; point++ {
		// The real part smooths Z by a 230th of the period, so that the integral can end.
		power := complex(-6*point*point/(points*points), point*step*mean)
		var decay float64
		for i := range terms {
			t := &terms[i]
			t.phase *= t.turn
			// This takes the logarithm of 1+z, by its series where that will do.
			z := complex(t.chance, 0) * (t.phase - 1)
			if decay -= t.groups * (1 - t.chance) * real(z); t.chance < 0.05 {
				z *= 1 - z*(0.5-z*(1.0/3))
			} else {
				z = cmplx.Log(1 + z)
			}
			power += complex(t.groups*real(z), t.groups*imag(z))
		}
		if decay > 12 {
			break
		}
		sum += real(cmplx.Exp(power) / complex(tilt, point*step))
	}
	return max(sum*step/math.Pi, 0)
}

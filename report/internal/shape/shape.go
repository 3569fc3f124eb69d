// Package shape tells a line that climbs from one that is flat, levels off or saws.
package shape

import (
	"math"
	"slices"
)

// Point is a level Y at a place X, which is a time or a count of calls.
type Point struct{ X, Y float64 }

// Curve has its points in the order of X. It runs straight between them.
type Curve []Point

// Then returns the curve with a further point, given from its last.
func (c Curve) Then(length, rise float64) Curve {
	last := c[len(c)-1]
	return append(c, Point{last.X + length, last.Y + rise})
}

// Length is the distance from the first point to the last.
func (c Curve) Length() float64 { return c[len(c)-1].X - c[0].X }

// at returns the level at a share of the length.
func (c Curve) at(share float64) float64 {
	x := c[0].X + share*c.Length()
	next := slices.IndexFunc(c, func(p Point) bool { return p.X > x })
	if next <= 0 {
		return c[len(c)-1].Y
	}
	a, b := c[next-1], c[next]
	return a.Y + (b.Y-a.Y)*(x-a.X)/(b.X-a.X)
}

func (c Curve) slope(from, to float64) float64 {
	return (c.at(to) - c.at(from)) / ((to - from) * c.Length())
}

// Sum adds curves at equal shares of their lengths, and is as long as all of them.
func Sum(curves []Curve) Curve {
	const points = 24
	sum := make(Curve, points+1)
	for _, c := range curves {
		for i := 1; i <= points; i++ {
			share := float64(i) / points
			sum[i].X, sum[i].Y = sum[i].X+share*c.Length(), sum[i].Y+c.at(share)
		}
	}
	return sum
}

// SteadyRise returns the slope after the first third, which may be a warm-up. The rise is
// steady if each third has its part in it, it goes on to the end, and it never falls far back.
func (c Curve) SteadyRise() (slope float64, steady bool) {
	if c.Length() <= 0 {
		return 0, false
	}
	const third = 1.0 / 3
	slope = c.slope(third, 1)
	var fall float64
	highest := math.Inf(-1)
	for _, p := range c {
		highest = max(highest, p.Y)
		fall = max(fall, highest-p.Y)
	}
	return slope, slope > 0 && fall <= slope*c.Length()/6 &&
		min(c.slope(third, 2*third), c.slope(2*third, 1)) >= slope/2 && min(c.slope(0, third), c.slope(5.0/6, 1)) >= slope/3
}

// FlatEnd returns the length at the end over which the curve stays within a share of its last level.
func (c Curve) FlatEnd(share float64) float64 {
	last, from := c[len(c)-1], len(c)-1
	for from > 0 && math.Abs(c[from-1].Y-last.Y) <= share*last.Y {
		from--
	}
	return last.X - c[from].X
}

// Step is a level that lasted for a length. A level of 0 is unknown.
type Step struct{ Length, Level float64 }

// Floors divides steps into equal stretches, and returns the lowest level in each
// that has one. The first stretch, in which everything starts from nothing, is left out.
func Floors(steps []Step, stretches int) (floors Curve) {
	var length float64
	for _, step := range steps {
		length += step.Length
	}
	if length <= 0 {
		return nil
	}
	lowest, width, x := make([]float64, stretches), length/float64(stretches), 0.0
	for _, step := range steps {
		for i := int(x / width); i < stretches && float64(i)*width < x+step.Length && step.Level > 0; i++ {
			if lowest[i] == 0 || step.Level < lowest[i] {
				lowest[i] = step.Level
			}
		}
		x += step.Length
	}
	for i, level := range lowest {
		if i > 0 && level > 0 {
			floors = append(floors, Point{float64(i) * width, level})
		}
	}
	return floors
}

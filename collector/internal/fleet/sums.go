package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
)

const (
	mostGroups, mostRanked, mostExamples = 8, 10, 3
	mostTiers, mostKeys, mostValues      = 16, 64, 50
	otherTier                            = "other"
)

// sums is an overview in the making. Every part of it is bounded, whatever sandboxes call themselves.
type sums struct {
	Overview
	lines    map[string]price.USD
	cards    map[string]*CardUse
	unpriced map[string]*Unpriced
	findings map[string]*kindSum
	tiers    map[string]*tierSum
	labels   map[string]*Label
	// open is the group at hand, and other has those that are not among the best.
	open, other *groupSum
	best        []*groupSum
}

type groupSum struct {
	Group
	points []point
}

type kindSum struct {
	sandboxes int
	examples  []example
}

type example struct {
	Finding
	of Totals
}

type tierSum struct {
	Tier
	overhead                            Overhead
	hostCPU, byteSeconds, memorySeconds float64
}

func newSums() *sums {
	return &sums{
		Overview: Overview{Dearest: []Sandbox{}, Wasteful: []Sandbox{}, Gaps: Gaps{Worst: []Gap{}}},
		lines:    map[string]price.USD{}, cards: map[string]*CardUse{}, unpriced: map[string]*Unpriced{},
		findings: map[string]*kindSum{}, tiers: map[string]*tierSum{}, labels: map[string]*Label{},
	}
}

func entry[V any](in map[string]*V, key string) *V {
	if in[key] == nil {
		in[key] = new(V)
	}
	return in[key]
}

// rank puts item into a list that is in order, and returns the one that then no longer fits.
func rank[T any](list *[]T, item T, most int, order func(a, b T) int) (out T, isOut bool) {
	at, _ := slices.BinarySearchFunc(*list, item, order)
	if *list = slices.Insert(*list, at, item); len(*list) > most {
		out, *list = (*list)[most], (*list)[:most]
		return out, true
	}
	return out, false
}

// byAmount puts the greater first, and an unknown one last.
func byAmount(a, b *price.USD) int {
	unknown := price.USD(-1)
	return cmp.Compare(*cmp.Or(b, &unknown), *cmp.Or(a, &unknown))
}

func dearer(a, b *Totals) int {
	return cmp.Or(byAmount(a.USD, b.USD), cmp.Compare(b.CPUSeconds, a.CPUSeconds))
}

func (t *Totals) add(other *Totals) {
	if other.USD != nil {
		var nothing price.USD
		t.USD, t.WastedUSD = new(other.USD.Plus(*cmp.Or(t.USD, &nothing))), new(other.WastedUSD.Plus(*cmp.Or(t.WastedUSD, &nothing)))
	}
	t.Sandboxes, t.WallSeconds, t.IdleSeconds = t.Sandboxes+other.Sandboxes, t.WallSeconds+other.WallSeconds, t.IdleSeconds+other.IdleSeconds
	t.CPUSeconds, t.MemoryGiBHours = t.CPUSeconds+other.CPUSeconds, t.MemoryGiBHours+other.MemoryGiBHours
}

func (s *sums) addPending(d *store.Digest) {
	if d.Behind {
		s.Pending.Figures++
	}
	if d.TooLarge {
		s.Pending.TooLarge++
	} else if d.Unsettled {
		s.Pending.Findings++
	}
}

func (s *sums) addUnpriced(id string, why error) {
	need := needOf(why)
	u := entry(s.unpriced, need)
	*u = Unpriced{need, u.Sandboxes + 1, cmp.Or(u.Example, id), cmp.Or(u.Reason, why.Error())}
}

func (s *sums) addBill(bill *price.Bill) {
	for _, line := range bill.Lines {
		s.lines[line.Name] = s.lines[line.Name].Plus(line.USD)
	}
	c := entry(s.cards, bill.Name)
	*c = CardUse{bill.Name, bill.Date, bill.SecondHand, c.Sandboxes + 1, c.USD.Plus(bill.Total)}
}

func (s *sums) addSandbox(one *Sandbox, d *store.Digest, used *figures) {
	s.Totals.add(&one.Totals)
	rank(&s.Dearest, *one, mostRanked, func(a, b Sandbox) int { return cmp.Or(dearer(&a.Totals, &b.Totals), cmp.Compare(a.ID, b.ID)) })
	rank(&s.Wasteful, *one, mostRanked, func(a, b Sandbox) int {
		return cmp.Or(byAmount(a.WastedUSD, b.WastedUSD), cmp.Compare(b.IdleSeconds, a.IdleSeconds), cmp.Compare(a.ID, b.ID))
	})
	for _, found := range d.Findings {
		kind := entry(s.findings, found.Kind)
		kind.sandboxes++
		rank(&kind.examples, example{Finding{d.ID, found.Tool, found.Summary}, one.Totals}, mostExamples, func(a, b example) int {
			return cmp.Or(dearer(&a.of, &b.of), cmp.Compare(a.Sandbox, b.Sandbox))
		})
	}
	s.addGap(d.ID, used)
	s.addTier(d.Tier, used)
	s.addLabels(d.Labels)
}

func (s *sums) addGap(id string, used *figures) {
	const mostMissing = 1 << 40
	gap := Gap{id, uint64(min(used.values[keyMissing]+0.5, mostMissing)), used.values[keyMissingSeconds]}
	if g := &s.Gaps; gap.Missing > 0 {
		g.Sandboxes, g.Missing, g.MissingSeconds = g.Sandboxes+1, g.Missing+gap.Missing, g.MissingSeconds+gap.MissingSeconds
		rank(&g.Worst, gap, mostRanked, func(a, b Gap) int {
			return cmp.Or(cmp.Compare(b.MissingSeconds, a.MissingSeconds), cmp.Compare(a.Sandbox, b.Sandbox))
		})
	}
}

func (s *sums) addTier(name string, used *figures) {
	if s.tiers[name] == nil && len(s.tiers) >= mostTiers {
		name = otherTier
	}
	t, v := entry(s.tiers, name), &used.values
	t.Name, t.Sandboxes = name, t.Sandboxes+1
	t.CPUSeconds += v[keyWorkloadCPU] + v[keyCheckpointCPU] + v[keyUnprofiledCPU]
	if t.AgentCPUSeconds += v[keyProfilerCPU]; v[keyOverheadCPU]+v[keyOverheadSeconds] > 0 {
		t.overhead.Sandboxes, t.overhead.CPUSeconds, t.hostCPU = t.overhead.Sandboxes+1, t.overhead.CPUSeconds+v[keyOverheadCPU], t.hostCPU+v[keyHostCPU]
		t.byteSeconds, t.memorySeconds = t.byteSeconds+v[keyOverheadByteSeconds], t.memorySeconds+v[keyOverheadSeconds]
	}
}

// addLabels keeps the keys that come first in order, so that those which it keeps were counted from the start.
func (s *sums) addLabels(labels map[string]string) {
	for key, value := range labels {
		l := entry(s.labels, key)
		l.Key, l.Sandboxes = key, l.Sandboxes+1
		if _, known := slices.BinarySearch(l.Values, value); !known {
			_, more := rank(&l.Values, value, mostValues, cmp.Compare)
			l.More = l.More || more
		}
	}
	if len(s.labels) > mostKeys {
		for _, key := range slices.Sorted(maps.Keys(s.labels))[mostKeys:] {
			delete(s.labels, key)
		}
	}
}

// groupNamed takes it that a group's sandboxes come in a row.
func (s *sums) groupNamed(name string, steps int) *groupSum {
	if s.open == nil || s.open.Name != name {
		s.closeGroup()
		s.open = &groupSum{Group{Name: name}, make([]point, steps)}
	}
	return s.open
}

func (s *sums) closeGroup() {
	if s.open == nil {
		return
	}
	out, isOut := rank(&s.best, s.open, mostGroups, func(a, b *groupSum) int { return cmp.Or(dearer(&a.Totals, &b.Totals), cmp.Compare(a.Name, b.Name)) })
	if isOut && s.other == nil {
		out.Name, out.Other, s.other = "", true, out
	} else if isOut {
		s.other.add(&out.Totals)
		for step, p := range out.points {
			s.other.points[step].add(p, 1)
		}
	}
}

// listed turns a map into a list that is never nil, in an order and then in that of the keys.
func listed[V, T any](from map[string]V, item func(key string, value V) T, order func(a, b T) int) []T {
	list := make([]T, 0, len(from))
	for _, key := range slices.Sorted(maps.Keys(from)) {
		list = append(list, item(key, from[key]))
	}
	slices.SortStableFunc(list, order)
	return list
}

func itself[T any](_ string, value *T) T { return *value }

func (s *sums) finish(a *axis) *Overview {
	o := &s.Overview
	if s.closeGroup(); s.other != nil {
		s.best = append(s.best, s.other)
	}
	o.Groups = make([]Group, len(s.best))
	for i, g := range s.best {
		g.Series = a.series(g.points, g.USD != nil)
		o.Groups[i] = g.Group
	}
	o.Lines = listed(s.lines, func(name string, amount price.USD) price.Line { return price.Line{Name: name, USD: amount} },
		func(a, b price.Line) int { return cmp.Compare(b.USD, a.USD) })
	o.Cards = listed(s.cards, itself, func(a, b CardUse) int { return cmp.Compare(b.USD, a.USD) })
	o.Unpriced = listed(s.unpriced, itself, func(a, b Unpriced) int { return b.Sandboxes - a.Sandboxes })
	o.Labels = listed(s.labels, itself, func(a, b Label) int { return b.Sandboxes - a.Sandboxes })
	o.Findings = listed(s.findings, findingKind, func(a, b FindingKind) int { return b.Sandboxes - a.Sandboxes })
	o.Tiers = listed(s.tiers, tierOf, func(a, b Tier) int { return b.Sandboxes - a.Sandboxes })
	return o
}

func findingKind(name string, sum *kindSum) FindingKind {
	kind := FindingKind{Kind: name, Sandboxes: sum.sandboxes}
	for _, e := range sum.examples {
		kind.Examples = append(kind.Examples, e.Finding)
	}
	return kind
}

func tierOf(_ string, t *tierSum) Tier {
	if t.overhead.Sandboxes > 0 {
		t.Overhead = &t.overhead
	}
	if t.hostCPU > 0 {
		t.overhead.CPUShare = t.overhead.CPUSeconds / t.hostCPU
	}
	if t.memorySeconds > 0 {
		t.overhead.MemoryBytes = t.byteSeconds / t.memorySeconds
	}
	return t.Tier
}

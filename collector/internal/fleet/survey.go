package fleet

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// Query asks for an overview.
type Query struct {
	store.Filter
	By    store.Grouping
	Terms price.Terms
}

// Survey prices one sandbox at a time, so its memory does not grow with the fleet.
func Survey(ctx context.Context, from store.Store, prices *Prices, query Query) (*Overview, error) {
	start, end, err := from.Extent(ctx, query.Filter)
	if err != nil {
		return nil, err
	}
	s := surveyor{Query: query, prices: prices, sums: newSums()}
	empty := start == 0 && end == 0
	if start = max(start, query.From); query.To != 0 {
		end = min(end, query.To)
	}
	s.axis = newAxis(start, end)
	if err := from.Survey(ctx, store.Survey{Filter: query.Filter, By: query.By, Step: s.axis.step}, s.visit); err != nil {
		return nil, err
	}
	o := s.finish(&s.axis)
	if !empty {
		o.From, o.To, o.StepSeconds, o.Steps = utc(s.axis.first), utc(s.axis.startOf(s.axis.steps)), s.axis.step.Seconds(), s.axis.steps
	}
	return o, nil
}

func utc(at window.Instant) time.Time { return at.Time().UTC() }

type surveyor struct {
	Query
	prices *Prices
	axis   axis
	*sums

	// These are of the sandbox at hand.
	used   figures
	sorted []store.Sum
	usage  price.Usage
	parts  []part
}

// part is a stretch, as far as it lies within the range.
type part struct {
	*store.Stretch
	from, to window.Instant
	share    float64
	point
}

func (s *surveyor) visit(d *store.Digest) {
	s.addPending(d)
	if s.clip(d); len(s.parts) == 0 {
		return
	}
	s.sorted = s.used.appendTo(s.sorted[:0])
	restore(&s.usage, s.sorted, d.MemoryBasis)
	one := Sandbox{ID: d.ID, Tier: d.Tier, Provider: d.Sandbox.Provider, Labels: d.Labels, Start: utc(d.Start), End: utc(d.End), Totals: Totals{
		Sandboxes: 1, WallSeconds: s.usage.Seconds, IdleSeconds: s.used.values[keyIdleSeconds],
		CPUSeconds: s.usage.CPU.Total(), MemoryGiBHours: s.usage.Memory.ByteSeconds / (3600 << 30),
	}}
	bill, err := s.prices.bill(s.Terms, &d.Summary, &s.usage)
	if err != nil {
		s.addUnpriced(d.ID, err)
	} else {
		one.Card, one.USD = bill.Name, new(bill.Total)
		one.WastedUSD = new(bill.Line(price.LineWaiting) + bill.Line(price.LineWarmPool) + bill.Line(price.LineHeadroom))
		s.addBill(&bill)
	}
	s.addSandbox(&one, d, &s.used)
	group := s.groupNamed(d.Group, s.axis.steps)
	group.add(&one.Totals)
	s.weigh(&bill, d.MemoryBasis)
	for _, p := range s.parts {
		s.axis.spread(group.points, p.point, p.from, p.to)
	}
}

// clip takes a stretch at an edge of the range in proportion. A range that covers a sandbox takes all of it.
func (s *surveyor) clip(d *store.Digest) {
	from, to := s.Range.From, s.Range.To
	if from <= d.Start {
		from = math.MinInt64
	}
	if to == 0 || to >= d.End {
		to = math.MaxInt64
	}
	s.used.reset()
	s.parts = s.parts[:0]
	for i := range d.Stretches {
		stretch := &d.Stretches[i]
		p := part{Stretch: stretch, from: max(stretch.Start, from), to: min(stretch.End, to), share: 1}
		if stretch.End > stretch.Start {
			p.share = float64(p.to-p.from) / float64(stretch.End-stretch.Start)
		}
		if p.share > 0 && p.from <= p.to {
			s.used.addSums(stretch.Sums, p.share)
			s.parts = append(s.parts, p)
		}
	}
}

// weigh divides a bill among the parts, by what each would cost alone.
func (s *surveyor) weigh(bill *price.Bill, memoryBasis string) {
	var alone float64
	for i := range s.parts {
		p := &s.parts[i]
		restore(&s.usage, p.Sums, memoryBasis)
		p.point = point{cpuSeconds: s.usage.CPU.Total() * p.share, byteSeconds: s.usage.Memory.ByteSeconds * p.share}
		if bill.Total > 0 && len(s.parts) > 1 {
			own, _ := bill.Bill(bill.Size, &s.usage) // a part that cannot be priced weighs nothing
			p.usd = own.Total.Dollars() * p.share
		}
		alone += p.usd
	}
	for i := range s.parts {
		share := 1 / float64(len(s.parts))
		if alone > 0 {
			share = s.parts[i].usd / alone
		}
		s.parts[i].usd = bill.Total.Dollars() * share
	}
}

// needOf names the setting that an error asks for first. One that asks for none may yield to another card.
func needOf(why error) string {
	var lack interface{ Setting() string }
	if errors.As(why, &lack) {
		return lack.Setting()
	}
	return "price"
}

package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// fact is one labelled figure under a graph's title.
type fact struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

func (p *Profile) title() string {
	if p.Base != nil && p.Base.name() != p.Source.name() {
		return p.Base.name() + " → " + p.Source.name()
	}
	return p.Source.name()
}

func (p *Profile) facts() []fact {
	total, samples := p.Measure.format(p.Source.Value), units.Count(p.Source.Samples)
	when := []fact{{"Span", units.Duration(p.Source.End.Sub(p.Source.Start))}, {"Time", p.Source.period()}}
	if p.Base != nil {
		total, samples = p.Measure.format(p.Base.Value)+" → "+total, units.Count(p.Base.Samples)+" → "+samples
		switch {
		case p.Normalized:
			total += " (base scaled to match)"
		case p.Base.Value > 0:
			total += fmt.Sprintf(" (%+.1f%%)", 100*float64(p.Source.Value-p.Base.Value)/float64(p.Base.Value))
		}
		when = []fact{{"Base", p.Base.period()}, {"Current", p.Source.period()}}
	}
	facts := []fact{{measures[p.Measure].total, total}}
	switch p.Measure {
	case CPU:
		facts = append(facts, fact{"Samples", samples})
	case Wall:
		facts = append(facts, p.parts("Running", "Waiting", p.under(window.FrameWaiting))...)
	case Cost:
		if runs := int64(len(p.Source.Sandboxes)); p.Base == nil && runs > 0 && p.Source.Value < runs*1e8 {
			facts = append(facts, fact{"Per 1,000 runs", units.Dollars(p.Source.Value * 1000 / runs)})
		}
		facts = append(facts, fact{"Card", visible(strings.Join(p.Source.Cards, "; "))})
	case Allocations:
		const label = "Allocated, by sampling"
		if sampled := p.under(FrameSampled); sampled.Width() > 0 && sampled.Width() == p.Root.Total.Width() {
			facts[0].Label = label
		} else if sampled.Width() > 0 {
			facts = p.parts(facts[0].Label, label, sampled)
		}
	}
	facts = append(facts, p.warnings()...)
	if p.Base != nil && !slices.Equal(p.Base.Filters, p.Source.Filters) {
		for _, filter := range p.Base.Filters {
			facts = append(facts, fact{"Base " + strings.ToLower(filter[0]), visible(filter[1])})
		}
	}
	for _, filter := range p.Source.Filters {
		facts = append(facts, fact{filter[0], visible(filter[1])})
	}
	return append(facts, when...)
}

// warnings are for the graphs that guests' CPU clocks weigh.
func (p *Profile) warnings() (facts []fact) {
	add := func(label string, s *Source) {
		if s != nil && s.Doubts.Warning() != "" && (p.Measure == CPU || p.Measure == Wall) {
			facts = append(facts, fact{label, s.Doubts.Warning()})
		}
	}
	add("Base warning", p.Base)
	add("Warning", &p.Source)
	return facts
}

// parts divides the total into a part and the rest.
func (p *Profile) parts(restLabel, label string, part tree.Weight) []fact {
	amount := func(base, current int64) string {
		if p.Base != nil {
			return p.Measure.format(base) + " → " + p.Measure.format(current)
		}
		return p.Measure.format(current)
	}
	total := p.Root.Total
	return []fact{{restLabel, amount(total.Base.Value-part.Base.Value, total.Value-part.Value)}, {label, amount(part.Base.Value, part.Value)}}
}

func (s *Source) name() string {
	const maxNamed = 3
	if len(s.Sandboxes) > maxNamed {
		return fmt.Sprintf("%d sandboxes", len(s.Sandboxes))
	}
	return visible(strings.Join(s.Sandboxes, ", "))
}

func (s *Source) period() string {
	start, end := s.Start.UTC(), s.End.UTC()
	endLayout := time.DateTime
	if start.Format(time.DateOnly) == end.Format(time.DateOnly) {
		endLayout = time.TimeOnly
	}
	return start.Format(time.DateTime) + " – " + end.Format(endLayout) + " UTC"
}

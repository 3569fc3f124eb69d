package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/units"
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
	if p.Measure == CPU {
		facts = append(facts, fact{"Samples", samples})
	}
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

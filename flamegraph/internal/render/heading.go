package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

// emptyAdvice stands in for a graph that has no frames.
const emptyAdvice = "No CPU was used in this time. Widen --from and --to, or see idle and unobserved time with sandprof report."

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
	if p.Base == nil {
		return []fact{
			{"CPU", p.Source.cpu()},
			{"Samples", units.Count(p.Source.Samples)},
			{"Span", units.Duration(p.Source.End.Sub(p.Source.Start))},
			{"Time", p.Source.period()},
		}
	}
	cpu := p.Base.cpu() + " → " + p.Source.cpu()
	switch {
	case p.Normalized:
		cpu += " (base scaled to match)"
	case p.Base.CPU > 0:
		cpu += fmt.Sprintf(" (%+.1f%%)", 100*float64(p.Source.CPU-p.Base.CPU)/float64(p.Base.CPU))
	}
	return []fact{
		{"CPU", cpu},
		{"Samples", units.Count(p.Base.Samples) + " → " + units.Count(p.Source.Samples)},
		{"Base", p.Base.period()},
		{"Current", p.Source.period()},
	}
}

func (s *Source) name() string {
	const maxNamed = 3
	if len(s.Sandboxes) > maxNamed {
		return fmt.Sprintf("%d sandboxes", len(s.Sandboxes))
	}
	return visible(strings.Join(s.Sandboxes, ", "))
}

func (s *Source) cpu() string { return units.Duration(time.Duration(s.CPU)) }

func (s *Source) period() string {
	start, end := s.Start.UTC(), s.End.UTC()
	endLayout := time.DateTime
	if start.Format(time.DateOnly) == end.Format(time.DateOnly) {
		endLayout = time.TimeOnly
	}
	return start.Format(time.DateTime) + " – " + end.Format(endLayout) + " UTC"
}

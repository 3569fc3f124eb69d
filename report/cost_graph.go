package report

import (
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// Pricer returns what flamegraph.Selection needs to draw a graph of cost. For one sandbox's
// streams it gives the lines of the bill in billionths of a dollar, and says on what card.
func Pricer(terms price.Terms) func([]*window.Stream) (lines map[string]int64, card string, err error) {
	return func(streams []*window.Stream) (map[string]int64, string, error) {
		m := Meter(streams, 0)
		bill, err := terms.Bill(m.Provider, m.Size, &m.Usage)
		if err != nil {
			return nil, "", err
		}
		lines := map[string]int64{}
		for _, line := range bill.Lines {
			lines[line.Name] = int64(line.USD)
		}
		return lines, bill.Title(), nil
	}
}

package fleet

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"hash/crc32"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
)

// Prices are a collector's own settings.
type Prices struct{ price.Defaults }

// NewPrices marks the size as the collector's, so that a bill says where it came from.
func NewPrices(own []*price.Card, size price.Size) *Prices {
	for _, from := range []*string{&size.VCPUsFrom, &size.MemoryFrom, &size.DiskFrom} {
		if *from != "" {
			*from = "the collector's default"
		}
	}
	return &Prices{price.Defaults{Own: own, Size: size}}
}

func (p *Prices) bill(asked price.Terms, s *store.Summary, usage *price.Usage) (price.Bill, error) {
	asked.Defaults = p.Defaults
	return asked.Bill(s.Provider, s.Size, usage)
}

// checksum changes with any setting or rate, those that come with a new release included.
func (p *Prices) checksum() string {
	sum := crc32.NewIEEE()
	fmt.Fprintln(sum, p.Size.VCPUs, p.Size.MemoryBytes, p.Size.DiskBytes, len(p.Own))
	for _, card := range p.Cards() {
		fmt.Fprintln(sum, card.Name, card.Checksum())
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// count returns what a sandbox's new stretches add to its bill. After a full pass that is what the sum so far falls short by, since a counter cannot fall.
func (k *Keeper) count(t *tally) (lines []price.Line, unpricedSeconds float64) {
	t.scratch.reset()
	for _, stretch := range t.Stretches {
		t.scratch.addSums(stretch.Sums, 1)
	}
	var usage price.Usage
	restore(&usage, t.scratch.appendTo(nil), t.Summary.MemoryBasis)
	bill, err := k.prices.bill(price.Terms{}, &t.Summary, &usage)
	if err != nil && !t.Whole {
		unpricedSeconds = usage.Seconds
	}
	lines, t.CountedOn = bill.Lines, cmp.Or(t.CountedOn, k.settings)
	// What was counted at other prices, or elsewhere, cannot be compared.
	repriced := t.Whole && (t.CountedOn != k.settings || t.Shared)
	if repriced {
		clear(t.Counted)
		t.CountedOn = k.settings
	} else if t.Whole {
		lines = shortfall(&bill, t.Counted)
	}
	for _, line := range lines {
		t.Counted[line.Name] = t.Counted[line.Name].Plus(line.USD)
	}
	if repriced {
		return nil, 0
	}
	return lines, unpricedSeconds
}

func shortfall(bill *price.Bill, counted map[string]price.USD) (lines []price.Line) {
	short := bill.Total
	for _, amount := range counted {
		short -= min(amount, short)
	}
	weights := make([]float64, len(bill.Lines))
	for i, line := range bill.Lines {
		weights[i] = float64(line.USD - counted[line.Name])
	}
	for i, part := range short.Split(weights) {
		lines = append(lines, price.Line{Name: bill.Lines[i].Name, USD: part})
	}
	return lines
}

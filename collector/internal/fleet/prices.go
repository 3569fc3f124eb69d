package fleet

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
)

// Prices are a collector's own settings, for sandboxes that show no provider or size.
type Prices struct {
	// Own are its cards, of which the first is the default. One takes the place of a built-in card of its name.
	Own  []*price.Card
	Size price.Size
}

// NewPrices marks the size as the collector's, so that a bill says where it came from.
func NewPrices(own []*price.Card, size price.Size) *Prices {
	for _, from := range []*string{&size.VCPUsFrom, &size.MemoryFrom, &size.DiskFrom} {
		if *from != "" {
			*from = "the collector's default"
		}
	}
	return &Prices{own, size}
}

// Cards returns all that a request can name.
func (p *Prices) Cards() []*price.Card {
	cards := slices.Clone(p.Own)
	for _, card := range price.Builtins() {
		if named(p.Own, card.Name) == nil {
			cards = append(cards, card)
		}
	}
	return cards
}

func named(cards []*price.Card, name string) *price.Card {
	for _, card := range cards {
		if strings.EqualFold(card.Name, name) {
			return card
		}
	}
	return nil
}

// Card reads no file, so name may come from anyone.
func (p *Prices) Card(name string) (*price.Card, error) {
	cards := p.Cards()
	if card := named(cards, strings.TrimSpace(name)); card != nil {
		return card, nil
	}
	names := make([]string, len(cards))
	for i, card := range cards {
		names[i] = card.Name
	}
	return nil, fmt.Errorf("no price card is named %.64q; this collector has %s", name, strings.Join(names, ", "))
}

// Terms takes each term from the request, or else from the sandbox, or else from the collector.
func (p *Prices) Terms(asked price.Terms, provider string, detected price.Size) price.Terms {
	card := cmp.Or(asked.Card, named(p.Own, provider), named(price.Builtins(), provider))
	if card == nil && len(p.Own) > 0 {
		card = p.Own[0]
	}
	return price.Terms{Card: card, Size: asked.Size.Or(detected).Or(p.Size)}
}

func (p *Prices) bill(asked price.Terms, s *store.Summary, usage *price.Usage) (price.Bill, error) {
	return p.Terms(asked, s.Provider, s.Size).Bill(s.Provider, s.Size, usage)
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
	k.scratch.reset()
	for _, stretch := range t.Stretches {
		k.scratch.addSums(stretch.Sums, 1)
	}
	var usage price.Usage
	restore(&usage, k.scratch.appendTo(nil), t.Summary.MemoryBasis)
	bill, err := k.prices.bill(price.Terms{}, &t.Summary, &usage)
	if err != nil && !t.Whole {
		unpricedSeconds = usage.Seconds
	}
	lines, t.CountedOn = bill.Lines, cmp.Or(t.CountedOn, k.settings)
	// What was counted at other prices cannot be compared.
	repriced := t.Whole && t.CountedOn != k.settings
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

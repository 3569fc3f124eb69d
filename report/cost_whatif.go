package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandprof/sandprof/platforms/price"
)

// WhatIf prices a report's workload on every card.
type WhatIf struct {
	// Concurrency is how many such sandboxes exist at every moment of the month.
	Concurrency float64  `json:"concurrency"`
	Assumed     []string `json:"assumed"`
	// Size is that of a lone sandbox, and otherwise what was given for all.
	Size price.Size `json:"size,omitzero"`
	// Quotes has the cheapest first, and those that are unknown last.
	Quotes []Quote `json:"quotes"`
}

// Quote is what the workload would cost on one card.
type Quote struct {
	*price.Card
	// Total is for what was measured. Both amounts are nil if Unknown says why.
	Total   *price.USD `json:"total_usd,omitempty"`
	Month   *price.USD `json:"month_usd,omitempty"`
	Unknown string     `json:"unknown,omitempty"`
	// Assumed and LeftOut are what holds for this card only.
	Assumed []string `json:"assumed,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
}

// Project sets WhatIf, for every card that terms know of. It needs each sandbox's Metering.
func (r *Report) Project(terms price.Terms, concurrency float64) {
	var lifetime float64
	for i := range r.Sandboxes {
		if m := r.Sandboxes[i].Metering; m != nil {
			lifetime += m.Usage.Seconds + m.Usage.PausedSeconds
		}
	}
	if r.WhatIf = nil; lifetime == 0 {
		return
	}
	r.WhatIf = &WhatIf{Concurrency: concurrency, Assumed: []string{
		fmt.Sprintf("%g at a time for all of a month's %d hours, each starting as another ends", concurrency, price.HoursPerMonth),
		"the same size, speed and memory use on every provider",
		"list prices, without plans, credits or taxes, and without disk and egress where a card has no rate",
	}}
	if r.WhatIf.Size = terms.Size; len(r.Sandboxes) == 1 {
		r.WhatIf.Size = r.Sandboxes[0].sizeOn(terms)
	}
	for _, card := range terms.Cards() {
		q := r.quote(card, terms)
		if q.Total != nil {
			q.Month = new(q.Total.Times(concurrency * price.HoursPerMonth * 3600 / lifetime))
		}
		r.WhatIf.Quotes = append(r.WhatIf.Quotes, q)
	}
	slices.SortStableFunc(r.WhatIf.Quotes, func(a, b Quote) int {
		if a.Total == nil || b.Total == nil {
			return cmp.Compare(min(len(a.Unknown), 1), min(len(b.Unknown), 1))
		}
		return cmp.Or(cmp.Compare(*a.Total, *b.Total), cmp.Compare(a.Name, b.Name))
	})
}

// sizeOn falls back on the size at which a collector has priced the sandbox.
func (s *Sandbox) sizeOn(terms price.Terms) price.Size {
	given := terms.Size
	if s.Cost != nil {
		given = given.Or(s.Cost.Size)
	}
	return given.Or(s.Metering.Size).Or(terms.Defaults.Size)
}

func (r *Report) quote(card *price.Card, terms price.Terms) Quote {
	q := Quote{Card: card, Total: new(price.USD)}
	var standby float64
	for i := range r.Sandboxes {
		s := &r.Sandboxes[i]
		if s.Metering == nil {
			continue
		}
		bill, err := card.Bill(s.sizeOn(terms), &s.Metering.Usage)
		if err != nil {
			return Quote{Card: card, Unknown: err.Error()}
		}
		*q.Total, standby = q.Total.Plus(bill.Total), standby+bill.StandbySeconds
		for _, item := range bill.LeftOut {
			if !slices.Contains(q.LeftOut, item) && len(q.LeftOut) < maxNamed {
				q.LeftOut = append(q.LeftOut, item)
			}
		}
	}
	if standby > 0 {
		q.Assumed = []string{"on standby for " + seconds(standby) + " of its idle time"}
	}
	return q
}

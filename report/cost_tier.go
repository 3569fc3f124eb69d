package report

import (
	"fmt"
	"slices"

	"github.com/sandprof/sandprof/platforms/price"
)

// Tier is a smaller memory size that holds what some runs needed.
type Tier struct {
	Bytes int64 `json:"bytes"`
	Needs Needs `json:"needs"`
	// Margin is how far Bytes lies above the highest peak, as a share of that.
	Margin float64 `json:"margin"`
	// OOMRisk is the most that the share of runs which need more can be, given the mean and the spread of these. It is nil for few runs.
	OOMRisk *float64 `json:"oom_risk,omitempty"`
}

const (
	leastMargin = 0.1
	// fewestForRisk is the runs from which their spread says anything.
	fewestForRisk = 3
	// smallestTier starts the doubling sizes that stand in for those of a card which lists none.
	smallestTier = 256 * mebibyte
)

// tierAdvice is for sandboxes with the same card and memory size.
func tierAdvice(sandboxes []*Sandbox) []Advice {
	var needs Needs
	for _, s := range sandboxes {
		if needs = needs.with(s.Metering.Needs); s.OOMKillCount > 0 {
			return nil // what it needed is unknown
		}
	}
	if needs.Runs == 0 {
		return nil
	}
	card, now := sandboxes[0].Cost.Card, sandboxes[0].Cost.Size.MemoryBytes
	sizes := card.MemorySizes()
	for size := int64(smallestTier); len(card.MemorySizes()) == 0 && size < now && size > 0; size *= 2 {
		sizes = append(sizes, size)
	}
	at := slices.IndexFunc(sizes, func(size int64) bool { return float64(size) >= float64(needs.HighestBytes)*(1+leastMargin) })
	if at < 0 || sizes[at] >= now {
		return nil
	}
	tier := &Tier{Bytes: sizes[at], Needs: needs, Margin: float64(sizes[at])/float64(needs.HighestBytes) - 1}
	var saves price.USD
	for _, s := range sandboxes {
		smaller := s.Cost.Size
		smaller.MemoryBytes = tier.Bytes
		if bill, err := card.Bill(smaller, &s.Metering.Usage); err == nil {
			saves = saves.Plus(max(s.Cost.Total-bill.Total, 0))
		}
	}
	risk := "too few to tell the OOM risk"
	if needs.Runs >= fewestForRisk {
		// Cantelli's inequality, which holds for any distribution.
		n, room := float64(needs.Runs), float64(tier.Bytes)-needs.MeanBytes
		variance := needs.DeviationBytes * needs.DeviationBytes * n / (n - 1)
		tier.OOMRisk = new(variance / (variance + room*room))
		risk = "whose spread puts the OOM risk at " + share(max(*tier.OOMRisk, 0.001), 1) + " at most"
	}
	summary := fmt.Sprintf("use %s of memory, not %s", size(tier.Bytes), size(now))
	return []Advice{{
		Kind: AdviceMemoryTier, Saves: saves, Summary: summary, Tier: tier,
		Message: fmt.Sprintf("%s: that is %s above the peak of %s in %s, %s.", capital(summary), share(tier.Margin, 1), size(needs.HighestBytes), count(needs.Runs, "run"), risk),
	}}
}

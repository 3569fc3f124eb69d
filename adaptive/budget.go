// Package adaptive decides when to sample and when to flush. It reads no clock:
// every time is an argument, counted from the start of the run.
package adaptive

import "time"

// Budget is an allowance of CPU time that refills at a steady share of a core.
// Over any stretch, those who ask it first spend at most that share plus one
// reserve, and whatever their last purchase overdrew.
type Budget struct {
	share            float64
	reserve, balance time.Duration
	updated          time.Duration
}

// NewBudget returns a full budget.
func NewBudget(share float64, reserve time.Duration) Budget {
	return Budget{share: share, reserve: reserve, balance: reserve}
}

// Spend records a cost, which may overdraw the budget.
func (b *Budget) Spend(now, cost time.Duration) {
	b.balance, b.updated = b.Balance(now)-cost, now
}

// Balance is what is left at now.
func (b *Budget) Balance(now time.Duration) time.Duration {
	return min(b.reserve, b.balance+scale(now-b.updated, b.share))
}

// timeToEarn is how long the budget takes to refill by amount.
func (b *Budget) timeToEarn(amount time.Duration) time.Duration { return scale(amount, 1/b.share) }

// SolventAt is when the budget is no longer overdrawn.
func (b *Budget) SolventAt(now time.Duration) time.Duration {
	return now + b.timeToEarn(max(-b.Balance(now), 0))
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

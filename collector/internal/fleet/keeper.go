package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

const (
	// Full passes get so much of the time: those of sandboxes that have ended or are out of order, and the others.
	urgentShare, routineShare = 0.04, 0.015
	// mostSaved is how much of its share either may have saved up.
	mostSaved = 500 * time.Millisecond
	// Between two full passes a sandbox waits so many times as long as the first took.
	urgentRest, routineRest = 20, 500
	leastRoutineRest        = 3 * time.Second
	// passedAtOnce bounds the stretches that wait to be saved.
	passedAtOnce = 4096
)

// Keeper keeps digests up to date. It adds each window soon after its arrival, and now and then makes a full pass over a sandbox that has changed.
type Keeper struct {
	digests store.Digests
	prices  *Prices
	spent   Spent
	now     func() time.Time
	// settings is the checksum of prices.
	settings string

	urgent, routine allowance
	scratch         figures
	version         atomic.Int64
}

// Spent is told once of each part of a bill at the collector's own prices, and of the seconds that have none.
type Spent func(sandbox *window.Sandbox, lines []price.Line, unpricedSeconds float64)

// NewKeeper paces itself by now.
func NewKeeper(digests store.Digests, prices *Prices, spent Spent, now func() time.Time) *Keeper {
	k := &Keeper{
		digests: digests, prices: prices, spent: spent, now: now, settings: prices.checksum(),
		urgent: allowance{share: urgentShare}, routine: allowance{share: routineShare},
	}
	k.version.Store(now().UnixMicro())
	return k
}

// Hurry gives the passes so many times their share. It must come before the first Round.
func (k *Keeper) Hurry(times float64) {
	k.urgent.share, k.routine.share = times*urgentShare, times*routineShare
}

// Version rises whenever a digest changes, and is not the same after a restart.
func (k *Keeper) Version() int64 { return k.version.Load() }

// Round does some work, and returns how long to rest before the next. Calls must not overlap.
func (k *Keeper) Round(ctx context.Context) (rest time.Duration, err error) {
	began := k.now()
	more, err := k.followFresh(ctx)
	if rest = time.Second; more && err == nil {
		rest = k.now().Sub(began) / 2
	}
	return rest, errors.Join(err, k.settleSome(ctx, true, k.now(), &k.urgent), k.settleSome(ctx, false, k.now(), &k.routine))
}

// Settle makes some of the full passes that are left, due or not, and at no pace.
func (k *Keeper) Settle(ctx context.Context) error {
	never := k.now().AddDate(1, 0, 0)
	return errors.Join(k.settleSome(ctx, true, never, &allowance{left: mostSaved}), k.settleSome(ctx, false, never, &allowance{left: mostSaved}))
}

// allowance is time that is earned at a share of that which passes.
type allowance struct {
	share float64
	left  time.Duration
	at    time.Time
}

func (a *allowance) has(now time.Time) bool {
	a.left, a.at = min(a.left+time.Duration(a.share*float64(max(now.Sub(a.at), 0))), mostSaved), now
	return a.left > 0
}

// batch is work that is done, with what the metrics are to be told once it is saved.
type batch struct {
	work []store.Work
	tell []func()
}

func (k *Keeper) open(work *store.Work, scratch *figures) *tally {
	t := &tally{Work: work, scratch: scratch}
	_ = json.Unmarshal(work.Summary.Carry, &t.carry) // a new sandbox has none
	if t.Tips == nil {
		t.Tips = map[string]uint64{}
	}
	if t.Counted == nil {
		t.Counted = map[string]price.USD{}
	}
	return t
}

func (k *Keeper) close(t *tally, into *batch) {
	sandbox := t.Sandbox
	lines, unpriced := k.count(t)
	t.Summary.Carry, _ = json.Marshal(&t.carry) // it has only numbers and text
	t.Windows = nil
	into.work, into.tell = append(into.work, *t.Work), append(into.tell, func() { k.spent(&sandbox, lines, unpriced) })
}

func (k *Keeper) save(ctx context.Context, done *batch) error {
	if len(done.work) == 0 {
		return nil
	} else if err := k.digests.Save(ctx, done.work); err != nil {
		return err
	}
	k.version.Add(1)
	for _, tell := range done.tell {
		tell()
	}
	return nil
}

func (k *Keeper) followFresh(ctx context.Context) (more bool, err error) {
	work, more, err := k.digests.Fresh(ctx)
	if err != nil {
		return false, err
	}
	var done batch
	for i := range work {
		t := k.open(&work[i], &k.scratch)
		for _, stored := range t.Windows {
			// A report counts one that is damaged.
			if w, damaged := window.DecodeHead(stored.Record); damaged == nil {
				w.Arrival = stored.Arrival
				k.follow(t, w)
			}
		}
		k.close(t, &done)
	}
	return more, k.save(ctx, &done)
}

// Follower returns a store.Follow, whose calls must not overlap each other.
func (k *Keeper) Follower() store.Follow {
	scratch := new(figures)
	return func(work *store.Work, w *window.Window) func() {
		var done batch
		t := k.open(work, scratch)
		k.follow(t, w)
		k.close(t, &done)
		return done.tell[0]
	}
}

func (k *Keeper) follow(t *tally, w *window.Window) {
	if t.Earliest == 0 {
		t.Earliest, t.Due = k.now().UnixNano(), k.now().Add(leastRoutineRest)
	}
	if window.Place([]*window.Window{w}); t.follow(w) {
		t.Urgent, t.Due = true, time.Unix(0, t.Earliest)
	}
}

func (k *Keeper) settleSome(ctx context.Context, urgent bool, due time.Time, budget *allowance) error {
	began := k.now()
	if !budget.has(began) {
		return nil
	}
	var done batch
	stretches := 0
	err := k.digests.Unsettled(ctx, urgent, due, func(work *store.Work) bool {
		t := k.open(work, &k.scratch)
		streams, _, tooMuch := window.Gather(work.Windows, nil)
		if work.TooLarge || tooMuch != nil {
			t.Summary.TooLarge = true
		} else {
			t.settle(streams)
		}
		now := k.now()
		took := max(now.Sub(began), 0)
		t.Urgent, t.Due, t.Earliest = false, now.Add(max(routineRest*took, leastRoutineRest)), now.Add(urgentRest*took).UnixNano()
		k.close(t, &done)
		began, budget.left, stretches = now, budget.left-took, stretches+len(t.Stretches)
		return budget.left > 0 && stretches < passedAtOnce
	})
	err = errors.Join(err, k.save(ctx, &done))
	budget.left -= max(k.now().Sub(began), 0)
	return err
}

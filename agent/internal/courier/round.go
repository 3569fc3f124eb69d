package courier

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

// errYield ends a pass over older streams, because this agent's own windows go first.
var errYield = errors.New("newer windows wait")

// round sends all that waits, until a temporary failure, which it returns.
func (c *Courier) round() error {
	c.books.tidy()
	for {
		tell, dropped := c.takeWatchers(), error(nil)
		err := c.sendOwn(&dropped)
		tell(cmp.Or(err, dropped))
		// Others' windows are not spent on a server that refuses this agent's.
		if err != nil || dropped != nil || !c.sender.Reached() {
			return err
		}
		if err = c.sendStored(c.books.adopt(c.Lives), true, &dropped); !errors.Is(err, errYield) {
			return err
		}
	}
}

// sendOwn starts with the window that failed last, so that an outage costs no reading of the ring.
func (c *Courier) sendOwn(dropped *error) error {
	if c.held != nil {
		if err := c.send(*c.held, dropped); err != nil {
			return err
		}
	}
	for {
		next, stored := c.books.next()
		var err error
		switch {
		case stored != nil:
			err = c.sendStored(stored, false, dropped)
		case next != nil:
			err = c.send(*next, dropped)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (c *Courier) send(p parcel, dropped *error) error {
	err := c.sender.Send(c.ctx, p.record, c.refused)
	if err != nil {
		c.warn(c.Name, err)
	}
	if isTemporary(err) {
		c.held = &p
		return err
	}
	c.held, *dropped = nil, cmp.Or(*dropped, err)
	c.books.settle(p.backlog, p.seq, err == nil)
	return nil
}

func isTemporary(err error) bool {
	failure, ok := errors.AsType[*transport.Error](err)
	return ok && failure.Temporary
}

// settleHeld follows the last round. A window that has arrived in part must not be sent again by a later agent.
func (c *Courier) settleHeld() {
	if c.cancel(); c.held != nil && c.sender.Send(c.ctx, c.held.record, c.refused) == nil {
		c.books.settle(c.held.backlog, c.held.seq, true)
	}
}

// sendStored sends stretches of backlogs from the ring. What is no longer there as an original is counted as dropped.
func (c *Courier) sendStored(stretches map[string]stretch, yields bool, dropped *error) error {
	const mostPasses = 100
	err := ring.ErrChanged
	for pass := 0; len(stretches) > 0 && errors.Is(err, ring.ErrChanged) && pass < mostPasses; pass++ {
		from := map[string]uint64{}
		for stream, s := range stretches {
			from[stream] = c.books.nextOf(s.backlog)
		}
		err = ring.Originals(c.Folder, from, func(link window.Link, record []byte) error {
			waiting, _ := c.books.waiting()
			if urgent, _ := c.state(); yields && (waiting > 0 || urgent) {
				return errYield
			}
			if s := stretches[link.Stream]; link.Seq < s.end {
				return c.send(parcel{s.backlog, link.Seq, record}, dropped)
			}
			return nil
		})
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); len(stretches) > 0 && err != nil && !unreadable && !errors.Is(err, ring.ErrChanged) {
		return err
	}
	for _, s := range stretches {
		c.books.skip(s.backlog, s.end)
	}
	return nil
}

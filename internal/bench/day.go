package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/load"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

const day = 24 * time.Hour

func dayRows() []row {
	t := &trial{name: "a day", run: new(fleetsDay).measure}
	return []row{
		{name: "fleet-page-first", what: "the fleet page, 2,400 sandboxes and a day: first after a start", unit: " ms", limit: 500, ours: figure{trial: t}},
		{name: "fleet-page", what: "the same while they send", unit: " ms", limit: 500, ours: figure{trial: t, index: 1}},
	}
}

// veteran is a sandbox that has run for a day, by repeating a real window and a block of such.
type veteran struct {
	window.Sandbox
	one, block *window.Window
	link       window.Link
	end        window.Instant
}

// blockOf merges windows as a store does. It has no stacks, which the fleet page never reads and which would take long to send.
func blockOf(from []*window.Window, count int) (*window.Window, error) {
	v, records := veteran{link: window.Link{Stream: "block"}}, make([][]byte, count)
	for i := range records {
		var err error
		if records[i], err = v.next(withoutStacks(from[i%len(from)])); err != nil {
			return nil, err
		}
	}
	blocks, err := window.RollUp(records)
	if len(blocks) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("the windows gave %d blocks", len(blocks)))
	}
	return window.DecodeHead(blocks[0].Record)
}

func withoutStacks(w *window.Window) *window.Window {
	bare := *w
	bare.Stacks = nil
	return &bare
}

func (v *veteran) next(like *window.Window) ([]byte, error) {
	w, t := *like, &v.link.Totals
	t.Wall, t.CPU, t.AgentCPU = t.Wall+w.Wall, t.CPU+w.CPU(), t.AgentCPU+w.Agent.CPU
	w.Sandbox, w.Link, w.Start, w.Memory.Limit = v.Sandbox, v.link, v.end, 2<<30
	if w.Merged > 0 {
		_, _ = rand.Read(w.Tip[:]) // it never fails
	}
	record, err := window.Encode(&w)
	v.link.Seq, v.link.Parent, v.end = w.NextSeq(), w.LastID(), w.End()
	return record, err
}

// request returns one with the next windows.
func (v *veteran) request(like ...*window.Window) (request, error) {
	records := make([][]byte, len(like))
	for i, w := range like {
		var err error
		if records[i], err = v.next(w); err != nil {
			return request{}, err
		}
	}
	return request{token: collector.SandboxToken(fleetToken, v.ID), body: load.Request(records...)}, nil
}

// fleetsDay is a store that is filled once, and served afresh in each round.
type fleetsDay struct{ veterans []*veteran }

func (d *fleetsDay) measure(b *bench) ([]float64, error) {
	flags := []string{"--data", filepath.Join(b.bin, "day")}
	if d.veterans == nil {
		if _, err := b.withCollector(flags, func(c collecting) ([]float64, error) { return nil, d.fill(b, c) }); err != nil {
			return nil, err
		}
	}
	var steady []request
	for i, v := range d.veterans {
		if at := v.one.Wall * time.Duration(i) / time.Duration(len(d.veterans)); at < oneWindow {
			r, err := v.request(v.one)
			if r.at = at; err != nil {
				return nil, err
			}
			steady = append(steady, r)
		}
	}
	slices.SortFunc(steady, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	return b.withCollector(flags, func(c collecting) ([]float64, error) {
		sent := make(chan error)
		go func() { sent <- c.send(b, steady, senders, true) }()
		var times []float64
		var err error
		for i := 0; i < 10 && err == nil; i++ {
			start := time.Now()
			err = d.page(c, []string{"label:task", "label:team", "tier"}[i%3])
			times = append(times, time.Since(start).Seconds()*1000)
			err = errors.Join(err, b.sleep(time.Second-time.Since(start)))
		}
		if err = errors.Join(err, <-sent); err != nil {
			return nil, err
		}
		return []float64{times[0], median(times[1:])}, nil
	})
}

// page makes the requests of the fleet page, and checks that all the fleet's day is in the answer.
func (d *fleetsDay) page(c collecting, by string) error {
	_, err := c.do(http.MethodGet, "/api/v1/cards", fleetToken, nil)
	got, fleetErr := c.overview("from=-24h&by=" + by)
	if days := got.Totals.WallSeconds / day.Seconds(); fleetErr == nil && (got.Totals.Sandboxes != len(d.veterans) || days < 0.95*float64(len(d.veterans)) || len(got.Unpriced) > 0) {
		fleetErr = fmt.Errorf("the page shows %+v", got)
	}
	return errors.Join(err, fleetErr)
}

type overview struct {
	Totals struct {
		Sandboxes   int
		WallSeconds float64 `json:"wall_seconds"`
		CPUSeconds  float64 `json:"cpu_seconds"`
	}
	Unpriced []struct{ Reason string }
	Pending  struct{ Figures int }
}

func (c collecting) overview(query string) (got overview, err error) {
	answer, err := c.do(http.MethodGet, "/api/v1/fleet?"+query, fleetToken, nil)
	if err == nil {
		err = json.Unmarshal(answer, &got)
	}
	return got, err
}

func (d *fleetsDay) enlist(b *bench) error {
	s, err := b.record()
	if err != nil {
		return err
	}
	const idleLength = 55 * time.Second
	idle := *s.idle
	idle.Timeline, idle.Wall, idle.Idle = nil, idleLength, idleLength
	// A store's blocks have 32 windows. A day's page reads sums by the hour, which come out as many from any blocks that are shorter than that.
	busyBlock, busyErr := blockOf(s.busy, 256)
	idleBlock, idleErr := blockOf([]*window.Window{&idle}, 64)
	count, cards := fleetSize, price.Builtins()
	if b.quick {
		count /= 10
	}
	for i := range count {
		id := fmt.Sprint("veteran", i)
		v := &veteran{one: &idle, block: idleBlock, link: window.Link{Stream: id}, Sandbox: window.Sandbox{
			ID: id, Tier: []string{"container", "gvisor", "microvm"}[i%3], Provider: cards[i%len(cards)].Name, CPULimit: 1000, CPUs: 2,
			Labels: map[string]string{"team": fmt.Sprint("team", i%12), "task": id, "image": fmt.Sprint("image", i%7)},
		}}
		if i%busyShare == 0 {
			v.one, v.block = s.busy[i%len(s.busy)], busyBlock
		}
		d.veterans = append(d.veterans, v)
	}
	return errors.Join(busyErr, idleErr)
}

// fill sends each sandbox's day as blocks. Its latest windows follow once those are summed, since the store keeps the latest apart for a while.
func (d *fleetsDay) fill(b *bench, c collecting) error {
	if err := d.enlist(b); err != nil {
		return err
	}
	start := time.Now()
	latest := func(i int) int { return i / busyShare % 24 }
	err := d.sendEach(b, c, func(i int, v *veteran) []*window.Window {
		blocks := int(day/v.block.Wall) + 1
		v.end = window.InstantOf(start.Add(-time.Duration(blocks)*v.block.Wall - time.Duration(latest(i))*v.one.Wall))
		return slices.Repeat([]*window.Window{v.block}, blocks)
	})
	if err == nil {
		err = d.sendEach(b, c, func(i int, v *veteran) []*window.Window {
			return slices.Repeat([]*window.Window{withoutStacks(v.one)}, latest(i))
		})
	}
	fmt.Fprintf(os.Stderr, "the fleet's day took %.0f s to fill\n", time.Since(start).Seconds())
	return err
}

// sendEach sends a request for each sandbox, and returns once all of it is in the fleet's figures.
func (d *fleetsDay) sendEach(b *bench, c collecting, windows func(i int, v *veteran) []*window.Window) error {
	var all sync.WaitGroup
	var failures [4]error
	for sender := range failures {
		all.Go(func() {
			for i := sender; i < len(d.veterans) && failures[sender] == nil; i += len(failures) {
				r, err := d.veterans[i].request(windows(i, d.veterans[i])...)
				failures[sender] = cmp.Or(err, c.send(b, []request{r}, 1, false), b.interrupted.Err())
			}
		})
	}
	all.Wait()
	for err := cmp.Or(failures[:]...); ; err = b.sleep(2 * time.Second) {
		got, askErr := c.overview("")
		if err = cmp.Or(err, askErr); err != nil || got.Pending.Figures == 0 {
			return err
		}
	}
}

package jvm

import (
	"time"

	"github.com/sandprof/sandprof/internal/jfr"
)

const (
	// A recording runs out after its lease, in case the agent is killed. It is replaced when three quarters are over.
	samplingLease, restingLease = 2 * time.Minute, 20 * time.Minute
	// unflushedLife is how long a recording lasts that can be read only when it has ended.
	unflushedLife = 2 * time.Second
	// These keep a recording from being replaced at every look, which would also split the user's own into small chunks.
	shortestLife, shortestFullLife = time.Second, 10 * time.Second
	// leavingTime bounds the wait for a JVM that lives on to stop its recording.
	leavingTime = 2 * time.Second
)

// recording keeps one recording running in a JVM, and replaces it as needed. It never waits for the JVM, except to leave.
type recording struct {
	listener   *listener
	engine     engine
	repository repository
	// stopping and starting are calls that have not been answered.
	stopping, starting *call
	// running means that a recording needs a stop, and dismissed that the user or the JVM's exit has ended it.
	running, dismissed bool
	period, since      time.Duration
	// askedAt is when the latest was asked for, by the wall clock, which is the one that leases go by.
	askedAt time.Time
}

func leaseFor(period time.Duration) time.Duration {
	if period == 0 {
		return restingLease
	}
	return samplingLease
}

// read visits the samples that have been written, and takes the answer to a start.
func (r *recording) read(now time.Duration, visit func(*jfr.Event)) error {
	answered := r.starting != nil && r.starting.done()
	ended, err := r.repository.poll(visit)
	if answered {
		return r.begin(now)
	}
	if ended && err == nil && r.running && r.starting == nil && !r.repository.openNext() {
		// Only one that ran out, as over a pause, is replaced. A JVM that is exiting has taken its recorder apart.
		r.running, r.dismissed = false, time.Since(r.askedAt) < leaseFor(r.period)
	}
	return err
}

func (r *recording) begin(now time.Duration) error {
	reply := string(r.starting.reply)
	r.hangUp()
	folder, err := r.engine.started(reply)
	r.running, r.since = err == nil, now
	if err != nil || folder == "" {
		return err
	}
	return r.repository.openNewest(folder)
}

// keep has the JVM sample at a period, or rest at 0. Its files will be under folder.
func (r *recording) keep(now, period time.Duration, folder string) error {
	if r.dismissed || r.starting != nil || r.running && !r.stale(now, period) {
		return nil
	}
	if err := r.repository.target.checkRoom(folder); err != nil {
		return err
	}
	if err := r.stop(); err != nil {
		return err
	}
	start, err := r.engine.start(period, leaseFor(period))
	if err == nil {
		r.starting, err = r.listener.send(start...)
		r.period, r.askedAt = period, time.Now().Round(0)
	}
	return err
}

func (r *recording) stale(now, period time.Duration) bool {
	age := now - r.since
	if period != r.period && r.period == 0 {
		return true
	}
	unflushed := r.period > 0 && isUnflushed(r.repository.name)
	return age >= leaseFor(r.period)*3/4 ||
		age >= shortestLife && period != r.period ||
		age >= shortestFullLife && r.repository.full() ||
		age >= unflushedLife && unflushed
}

// stop asks for the end of the recording that is running.
func (r *recording) stop() (err error) {
	if r.running {
		r.stopping, err = r.listener.send(r.engine.stop())
		r.running = false
	}
	return err
}

func (r *recording) hangUp() {
	for _, c := range []*call{r.stopping, r.starting} {
		if c != nil {
			c.close()
		}
	}
	r.stopping, r.starting = nil, nil
}

// leave undoes what was done to a JVM that lives on. If that is too slow to answer, the lease does it.
func (r *recording) leave() {
	deadline := time.Now().Add(leavingTime)
	await := func(done func() bool) bool {
		for !done() {
			if time.Now().After(deadline) {
				return false
			}
			time.Sleep(5 * time.Millisecond)
		}
		return true
	}
	await(r.listener.answered)
	if r.starting != nil && await(r.starting.done) {
		_ = r.begin(0) // A recording that failed needs no stop.
	}
	if err := r.stop(); err == nil && r.stopping != nil {
		await(r.stopping.done)
	}
}

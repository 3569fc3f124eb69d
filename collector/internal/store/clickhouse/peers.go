package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// Each collector tells every shard how it fares. From that the others know whether an answer is whole, and whose work to take over.

// The states of a collector. They are stored.
const (
	sending uint8 = iota
	// behind means that windows have waited in its buffer for longer than usual.
	behind
	stopped
	// replaced means that another has taken over its passes and roll-ups.
	replaced
)

// A collector is given up after orphanAfter of silence, but only once the servers have answered for inTouchFor: the silence may have been theirs.
const orphanAfter, inTouchFor = time.Hour, time.Minute

type peer struct {
	name, host string
	version    uint64
	state      uint8
	// Its next word is overdue at silentAt. No sandbox that was last heard of before owes awaits anything of it.
	at, silentAt, owes window.Instant
}

func (p *peer) append(rows *wire.Rows) {
	rows.Text(p.name)
	rows.Uint(p.version)
	rows.Text(p.host)
	rows.Byte(p.state)
	for _, at := range []window.Instant{p.at, p.silentAt, p.owes} {
		rows.Int(int64(at))
	}
}

func (p *peer) runs(now window.Instant) bool { return p.state <= behind && now < p.silentAt }

// peers is what this collector has last read and told.
type peers struct {
	mu  sync.Mutex
	all []peer
	// inherited is the owes of its last run, until it has taken that work up. It tells nothing before it has read that.
	read            bool
	owes, inherited window.Instant
	told            peer
	toldAt          time.Time
	// inTouchSince is the first reading after the last that failed, or 0.
	inTouchSince window.Instant
}

// pace is the time between two batches. It grows with the fleet, so that a table gets at most ten inserts a second.
func (p *peers) pace() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := 0
	for _, other := range p.all {
		count += int(bit(other.runs(p.told.at)))
	}
	return max(time.Second, time.Duration(count)*time.Second/10)
}

func (p *peers) owe(since window.Instant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owes = since
}

// leads is true of the first by name of those that run.
func (p *peers) leads(name string, now window.Instant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.read && !slices.ContainsFunc(p.all, func(other peer) bool { return other.name < name && other.runs(now) })
}

// readPeers takes each one's latest word from the shards that answer.
func (s *Store) readPeers(ctx context.Context, c *cluster) ([]peer, error) {
	latest := map[string]peer{}
	err := c.queryAll(ctx, "SELECT "+peersTable.columns+" FROM collectors FINAL", func(a *wire.Answer) error {
		p := peer{name: a.Text(), version: a.Uint(), host: a.Text(), state: a.Byte(), at: window.Instant(a.Int()), silentAt: window.Instant(a.Int()), owes: window.Instant(a.Int())}
		if p.version > latest[p.name].version {
			latest[p.name] = p
		}
		return nil
	})
	var all []peer
	for _, p := range latest {
		if p.state != replaced {
			all = append(all, p)
		}
	}
	s.peers.mu.Lock()
	defer s.peers.mu.Unlock()
	if own := latest[s.name]; !s.peers.read && err == nil {
		s.peers.read, s.peers.told.version, s.peers.owes = true, own.version, window.InstantOf(s.Now())
		if own.state != replaced {
			s.peers.inherited = own.owes
		}
	}
	if err == nil {
		s.peers.all, s.peers.inTouchSince = all, earlier(s.peers.inTouchSince, window.InstantOf(s.Now()))
	} else if !errors.Is(err, context.Canceled) {
		s.peers.inTouchSince = 0
	}
	return all, err
}

func (s *Store) beatEvery() time.Duration { return max(10*time.Second, 3*s.peers.pace()) }

// beat tells the others now and then, and at once when it falls behind or catches up.
func (s *Store) beat(ctx context.Context, failure error) {
	const patience = 5 * time.Second
	state, every, waiting := sending, s.beatEvery(), s.buffer.State()
	if waiting.First <= waiting.Last && (failure != nil || window.InstantOf(s.Now()).Sub(waiting.Since) > every) {
		state = behind
	}
	s.peers.mu.Lock()
	due := state != s.peers.told.state || time.Since(s.peers.toldAt) >= every
	s.peers.mu.Unlock()
	if c := s.cluster.Load(); due && c != nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_, _ = s.readPeers(ctx, c) // sending reports what is wrong
		s.tellPeers(ctx, state)
	}
}

func (s *Store) tellPeers(ctx context.Context, state uint8) {
	host, _ := os.Hostname() // it only helps a reader
	now, every := window.InstantOf(s.Now()), s.beatEvery()
	p := &s.peers
	p.mu.Lock()
	// The version leaves room for another's word that this one is replaced.
	word := peer{s.name, host, max(p.told.version+2, uint64(now)), state, now, now.Add(3 * every), earlier(earlier(p.owes, p.inherited), s.buffer.State().Since)}
	read := p.read
	if read {
		p.told, p.toldAt = word, time.Now()
	}
	p.mu.Unlock()
	if read {
		_ = s.cluster.Load().tell(ctx, &word) // those that are up have it
	}
}

func (c *cluster) tell(ctx context.Context, word *peer) error {
	all := c.into(peersTable)
	for i := range all.rows {
		word.append(&all.rows[i])
	}
	return c.send(ctx, all)
}

// CatchUp implements store.Store.
func (s *Store) CatchUp(ctx context.Context) (partial string, err error) {
	const patience = 10 * time.Second
	sent, _ := s.Flush(ctx, patience) // what follows fails for the same cause, if it matters
	c, err := s.connect(ctx)
	if err != nil {
		return "", err
	}
	all, err := s.readPeers(ctx, c)
	if err != nil {
		return "", err
	} else if !sent {
		return "This collector has windows that are not in ClickHouse yet.", nil
	}
	now := window.InstantOf(s.Now())
	late := slices.DeleteFunc(slices.Clone(all), func(p peer) bool {
		return p.name == s.name || p.state == stopped || p.state == sending && p.runs(now)
	})
	switch len(late) {
	case 0:
		return "", nil
	case 1:
		return fmt.Sprintf("The collector on %+.64q is behind or silent, so its latest windows may be lacking.", late[0].host), nil
	}
	return fmt.Sprintf("%d collectors are behind or silent, such as the one on %+.64q, so their latest windows may be lacking.", len(late), late[0].host), nil
}

// adoptOrphans takes up the passes and roll-ups that this collector left at its last stop, and the leader those of collectors that are gone.
func (s *Store) adoptOrphans(ctx context.Context, c *cluster, now time.Time) error {
	p := &s.peers
	p.mu.Lock()
	inherited, all, inTouch := p.inherited, p.all, p.inTouchSince != 0 && window.InstantOf(now).Sub(p.inTouchSince) >= inTouchFor
	p.mu.Unlock()
	if inherited != 0 {
		if err := s.adopt(ctx, c, s.name, inherited); err != nil {
			return err
		}
		p.mu.Lock()
		p.owes, p.inherited = earlier(p.owes, inherited), 0
		p.mu.Unlock()
	}
	at := slices.IndexFunc(all, func(other peer) bool {
		return other.name != s.name && window.InstantOf(now).Sub(other.at) > orphanAfter
	})
	if at < 0 || !inTouch || !p.leads(s.name, window.InstantOf(now)) {
		return nil
	}
	orphan := all[at]
	if err := s.adopt(ctx, c, orphan.name, orphan.owes); err != nil {
		return err
	}
	orphan.state, orphan.version = replaced, orphan.version+1
	if err := c.tell(ctx, &orphan); err != nil {
		return err
	}
	_, err := s.readPeers(ctx, c)
	return err
}

func (s *Store) adopt(ctx context.Context, c *cluster, collector string, since window.Instant) error {
	var ids []string
	err := c.queryAll(ctx, wire.Format("SELECT DISTINCT sandbox FROM sandboxes WHERE day >= ? AND collector = ? AND last_received >= ? LIMIT ?",
		dayOf(since).sql(), collector, int64(since), mostTracked/len(c.shards)), func(a *wire.Answer) error {
		ids = append(ids, a.Text())
		return nil
	})
	s.turn.Lock()
	defer s.turn.Unlock()
	for _, id := range ids {
		t := s.track(id)
		t.changed, t.rolls = earlier(t.changed, since), earlier(t.rolls, since)
	}
	return err
}

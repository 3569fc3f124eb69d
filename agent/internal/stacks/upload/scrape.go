package upload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/profiles"
)

const (
	// A process is busy if it uses busyCPU in a second, which is well above what a profile costs it.
	busyCPU = 30 * time.Millisecond
	// After a failure the next try waits, twice as long each time.
	firstRetry, lastRetry = 5 * time.Second, time.Minute
	answerPatience        = 10 * time.Second
)

var (
	errProfiling = errors.New("another CPU profile of it was running, and Go allows only one")
	errElsewhere = errors.New("it no longer listens there")
)

// scraped reads one process. While that is busy a goroutine fetches its profiles.
type scraped struct {
	weighed
	procRoot string
	target   Target
	ended    context.Context
	end      func()

	// The process had used usedThen at since.
	since, usedThen time.Duration
	notBefore       time.Duration

	// unsettled means that a round has been started whose end Collect has yet to see.
	unsettled bool

	// The rest is the goroutine's while it is fetching.
	fetching atomic.Bool
	retry    time.Duration
	heap     heapScraper
}

func newScraped(from Scraper, pid int, target Target) *scraped {
	s := &scraped{weighed: weighed{pid: pid, source: "Go, from net/http/pprof", tray: &tray{}}, procRoot: from.ProcRoot, target: target}
	s.heap.fromStart = from.FromStart
	s.ended, s.end = context.WithCancel(context.Background())
	return s
}

// Close hangs up, which ends the profile that is running.
func (s *scraped) Close() { s.end() }

func (s *scraped) Collect(moment stacks.Moment, sink stacks.Sink) error {
	switch {
	case s.fetching.Load():
	case s.unsettled:
		s.unsettled, s.notBefore, s.since, s.usedThen = false, moment.Now+s.retry, moment.Now, moment.Used
	case moment.Used-s.usedThen >= busyCPU && moment.Now >= s.notBefore && !moment.Last:
		s.unsettled = true
		s.fetching.Store(true)
		go s.round()
	case moment.Now-s.since >= time.Second:
		s.since, s.usedThen = moment.Now, moment.Used
	}
	return s.weighed.Collect(moment, sink)
}

func (s *scraped) round() {
	defer s.fetching.Store(false)
	err := s.fetchWhileBusy()
	if err == nil {
		s.retry = 0
		return
	}
	s.retry = min(max(2*s.retry, firstRetry), lastRetry)
	// A program that exits cuts its last profile short, which is no news.
	if _, lost := errors.AsType[*net.OpError](err); !lost && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, errElsewhere) {
		s.tray.put(&report{pid: s.pid, trouble: fmt.Sprintf("--go-pprof gave no stacks for a time: %.200s", err)})
	}
}

// fetchWhileBusy keeps a request waiting behind the one that is being served, so that
// the next profile starts at once however late the agent is.
func (s *scraped) fetchWhileBusy() error {
	const cpuPath = "/profile?seconds=1"
	links, _ := socketsOf(s.procRoot, s.pid)
	address, ok := s.target.servedBy(s.procRoot, links)
	if !ok {
		return errElsewhere
	}
	c, err := s.dial(address)
	if err != nil {
		return err
	}
	defer c.close()
	for asked, busy := 0, true; (busy || asked > 0) && !c.closing; asked-- {
		for ; busy && asked < 2; asked++ {
			c.ask(cpuPath)
		}
		profile, err := c.profile()
		if err != nil {
			return err
		}
		s.tray.put(&report{pid: s.pid, profile: profile})
		if busy = profile.Total.CPU >= busyCPU; busy {
			s.fetchHeap(address)
		}
	}
	return nil
}

// client is a connection to net/http/pprof.
type client struct {
	conn    net.Conn
	in      *bufio.Reader
	limit   *io.LimitedReader
	path    string
	close   func()
	closing bool
}

func (s *scraped) dial(address netip.AddrPort) (*client, error) {
	conn, err := (&net.Dialer{Timeout: answerPatience, KeepAlive: -1}).DialTCP(s.ended, "tcp", netip.AddrPort{}, address)
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn, limit: &io.LimitedReader{R: conn}, path: s.target.path}
	forget := context.AfterFunc(s.ended, func() { _ = conn.Close() })
	c.in, c.close = bufio.NewReader(c.limit), func() { _, _ = forget(), conn.Close() }
	return c, nil
}

// ask leaves a failure to be found by the read that follows.
func (c *client) ask(path string) {
	_ = c.conn.SetDeadline(time.Now().Add(answerPatience))
	fmt.Fprintf(c.conn, "GET %s%s HTTP/1.1\r\nHost: %s\r\nUser-Agent: sandprof-agent\r\n\r\n", c.path, path, c.conn.RemoteAddr())
}

func (c *client) answer(read func(io.Reader) error) error {
	c.limit.N = maxHeader
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.limit.N, c.closing = 4*maxBody, response.Close
	switch {
	case response.StatusCode == http.StatusInternalServerError && response.Header.Get("X-Go-Pprof") != "":
		return errProfiling
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s answers with status %d; the program must import net/http/pprof and serve it there", c.path, response.StatusCode)
	}
	return read(response.Body)
}

func (c *client) profile() (profile *profiles.Profile, err error) {
	err = c.answer(func(body io.Reader) error {
		data, err := readUnzipped(body, maxBody)
		if err == nil {
			profile, err = profiles.Pprof(data, profiles.Options{Memory: maxMemory})
		}
		return err
	})
	return profile, err
}

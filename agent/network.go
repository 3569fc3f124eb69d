package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/command"
	"github.com/sandprof/sandprof/agent/internal/courier"
	"github.com/sandprof/sandprof/agent/internal/outbox"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/pull"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/window"
)

const (
	// sendingWait leaves time for the summary, which says what was sent.
	sendingWait = deliveryWait - 500*time.Millisecond
	// exportServe is the name of --serve among the exports.
	exportServe = "serve"
)

// network is the part of an output that speaks to servers and clients.
type network struct {
	couriers []*courier.Courier
	pull     *pull.Server
}

// busy reports whether an exchange is under way, which a nap would hold up.
func (n *network) busy() bool {
	return n.pull != nil && n.pull.Busy() || slices.ContainsFunc(n.couriers, (*courier.Courier).Busy)
}

func (o *output) connect(all servers, p *place) {
	if all.switchedOff {
		go warn(o.stderr, "nothing is sent over OTLP: %v", otlp.ErrDisabled)
	}
	var deadlines []time.Time
	for _, end := range p.ends {
		deadlines = append(deadlines, time.Now().Add(end))
	}
	for _, s := range all.each {
		here := fmt.Sprintf("%08x-", crc32.ChecksumIEEE([]byte(platforms.SandboxID(os.DirFS("/")))))
		c := courier.New(courier.Config{
			Name: s.name, Folder: o.folder, Owner: here + strconv.Itoa(os.Getpid()),
			Lives: func(owner string) bool {
				pid, isHere := strings.CutPrefix(owner, here)
				return isHere && isAgent(pid)
			},
			Spread: adaptive.SendDelay(p.idleWindow) * 9 / 10, ExitWait: sendingWait, Deadlines: deadlines, Random: randomShare,
			// Not in the courier's own time: stderr may be a pipe that nobody reads.
			Failed: func(name string, err error) { o.warnSoon(name, fate(err)) },
			Rested: debug.FreeOSMemory,
		}, s.sender)
		o.couriers = append(o.couriers, c)
		o.box.Add(s.name, func() (outbox.Exporter, error) { return c, nil })
	}
}

// fate adds to an error what becomes of the data.
func fate(err error) error {
	if failure, ok := errors.AsType[*transport.Error](err); ok && failure.Temporary {
		return fmt.Errorf("%w (windows wait, and are tried again)", err)
	}
	return fmt.Errorf("%w (what it refuses is counted as dropped)", err)
}

func (o *output) warnSoon(name string, err error) {
	said := make(chan struct{})
	go func() {
		o.exportFailed(name, err)
		close(said)
	}()
	select {
	case <-said:
	case <-time.After(100 * time.Millisecond):
	}
}

func isAgent(pid string) bool {
	text, _ := os.ReadFile("/proc/" + pid + "/stat")
	stat, err := proc.ParseStat(text)
	return err == nil && stat.State != 'Z' && slices.Contains([]string{supervise.SamplerName, command.Agent}, string(stat.Name))
}

// awaitCouriers returns what they had to leave.
func (o *output) awaitCouriers() (left []window.Backlog) {
	ctx, cancel := context.WithTimeout(context.Background(), (sendingWait+deliveryWait)/2)
	defer cancel()
	for _, c := range o.couriers {
		select {
		case <-c.Done():
			if count, noted := c.Waiting(); count > 0 && noted {
				left = append(left, window.Backlog{Export: c.Name, End: count})
			} else if count > 0 {
				left = append(left, window.Backlog{Export: c.Name, Dropped: count})
				o.warnSoon(c.Name, fmt.Errorf("%d of its windows are lost, since they cannot wait in %s", count, o.folder))
			}
		case <-ctx.Done():
		}
	}
	return left
}

// serve starts the endpoint that clients pull from, and returns what must end a nap.
func (s *session) serve(address *transport.Address, token string) (inputs []syscall.Conn) {
	listener, err := address.Listen()
	if err != nil {
		go s.output.exportFailed(exportServe, fmt.Errorf("%w; give --serve another address", err))
		return nil
	}
	server := &pull.Server{Token: token, Folder: s.output.folder, Flush: s.flushFor}
	s.output.pull = server
	s.output.box.Add(exportServe, func() (outbox.Exporter, error) { return server, nil })
	server.Serve(listener)
	if input, ok := listener.(syscall.Conn); ok {
		inputs = append(inputs, input)
	}
	return inputs
}

// flushFor flushes on behalf of another goroutine, which waits a moment at most.
func (s *session) flushFor(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	done := make(chan struct{})
	flush := func() {
		s.flush()
		tried := s.output.box.Barrier()
		go func() {
			_ = tried() // the client gets what there is
			close(done)
		}()
	}
	select {
	case s.tasks <- flush:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

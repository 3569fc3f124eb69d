package agent

import (
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/pyhook"
)

const (
	// Marks that nobody waits for get a look each, up to markBurst in a row and then
	// one every markGap. Faster ones are left in their sockets, and read in batches.
	markGap, gVisorMarkGap = 50 * time.Millisecond, 100 * time.Millisecond
	markBurst              = 16
	// A socket holds some 270 small writes, so batches come sooner if they are larger than batchLines.
	batchLines, shortestGap = 128, 2 * time.Millisecond
	// Reading a line costs about lineCost. A flood may use floodReserve, and then half of the CPU budget.
	lineCost, floodReserve = 2 * time.Microsecond, 250 * time.Millisecond
	// The looks that senders wait for may use answerReserve, and then half of the CPU budget.
	answerReserve = time.Second
	// lastRounds bounds the reading of what is still in the sockets at the end.
	lastRounds = 64

	never = time.Duration(math.MaxInt64)
)

// inbox holds what clients have sent, until the loop has dealt with it.
type inbox struct {
	server *control.Server
	rings  <-chan struct{}
	uid    int

	requests []request
	// waiting are the marks to be answered after the next look, and chatty the clients that sent others.
	waiting []waitingMark
	chatty  []*control.Client
	lines   int
	// streaming means that there has been a mark whose sender did not wait.
	streaming bool

	looks, reading, answering adaptive.Budget
	longestGap                time.Duration
	// The next batch is due a gap after the last.
	gap, due time.Duration
}

type waitingMark struct {
	client *control.Client
	line   *marks.Line
}

// newInbox listens at an address. After an error the inbox stays empty.
func newInbox(address string, budget float64, gVisor bool) (inbox, error) {
	in := inbox{uid: os.Geteuid(), longestGap: markGap, due: never, reading: adaptive.NewBudget(budget/2, floodReserve)}
	if gVisor {
		in.longestGap = gVisorMarkGap
	}
	in.looks, in.gap = adaptive.NewBudget(1, markBurst*in.longestGap), shortestGap
	in.answering = adaptive.NewBudget(budget/2, answerReserve)
	server, err := control.Listen(address)
	if err == nil {
		in.server, in.rings = server, server.C
	}
	return in, err
}

// unannounced reports whether lines may be waiting that will not ring.
func (in *inbox) unannounced() bool { return in.due != never }

// collect takes in what clients have sent, and reports whether there may be more.
func (s *session) collect() bool {
	if s.inbox.server == nil {
		return false
	}
	before := s.inbox.lines
	return s.inbox.server.Receive(s.take) || s.inbox.lines > before
}

func (s *session) take(client *control.Client, text []byte) {
	in := &s.inbox
	in.lines += 1 + len(text)/256
	line, waits := string(text), marks.WantsAnswer(text)
	if rest, fromHook := strings.CutPrefix(line, pyhook.Prefix); fromHook {
		s.tracer.Take(client, client.PID, rest)
		return
	}
	if waits {
		client.Owe()
	}
	if verb, argument, _ := strings.Cut(line, " "); waits && isRequest(verb) {
		in.requests = append(in.requests, request{client, verb, argument})
		return
	}
	mark, err := marks.Parse(line)
	if len(text) > control.LongestLine {
		err = fmt.Errorf("the line is longer than %d bytes", control.LongestLine)
	}
	if (!waits || err != nil) && (len(in.chatty) == 0 || in.chatty[len(in.chatty)-1] != client) {
		in.chatty, in.streaming = append(in.chatty, client), true
	}
	if err != nil {
		if s.monitor.Marks.Refuse(); waits {
			client.Answer(err)
		}
		return
	}
	if mark.Sender, mark.Trusted = client.PID, s.trusted(client); client.PID == 0 && s.gVisor {
		mark.Sender = mark.PID
	}
	if waits && s.answerAtOnce(client, mark) {
		return
	}
	if s.monitor.Marks.Post(mark); waits {
		in.waiting = append(in.waiting, waitingMark{client, mark})
	}
}

// answerAtOnce leaves a mark for the next batch, if the looks that senders wait for
// have spent their budget. A command would be gone by then, and a snapshot taken.
func (s *session) answerAtOnce(client *control.Client, mark *marks.Line) bool {
	in, now := &s.inbox, time.Since(s.started)
	if in.answering.Balance(now) > 0 || len(in.waiting) > 0 || mark.ForParent || mark.UntilExit || mark.PrecedesSnapshot() {
		return false
	}
	s.monitor.Marks.PostLate(mark, now)
	client.Answer(nil)
	if !in.unannounced() {
		in.due = now + in.longestGap
		s.timer.Set(s.next() - now)
	}
	return true
}

// receive deals with a ring.
func (s *session) receive() {
	in := &s.inbox
	for more, rounds := true, 0; more && len(in.waiting)+len(in.chatty)+len(in.requests) == 0 && rounds < lastRounds; rounds++ {
		more = s.collect()
	}
	now := time.Since(s.started)
	switch {
	case len(in.waiting) > 0:
		s.look(monitor.Marked)
		in.answering.Spend(now, min(time.Since(s.started)-now, in.longestGap))
	case s.tracer.WantsLook(now):
		s.look(monitor.Marked)
	case len(in.chatty) > 0 && in.looks.Balance(now) > 0:
		in.looks.Spend(now, in.longestGap)
		s.look(monitor.Marked)
	case len(in.chatty) > 0:
		in.mute(now)
		s.timer.Set(s.next() - now)
	}
	s.tracer.answer(now)
	// Input that was left unread does not ring again.
	in.server.RingIfReady()
}

// mute puts off the clients that have just sent marks until the next batch.
func (in *inbox) mute(now time.Duration) {
	for _, client := range in.chatty {
		client.Mute()
	}
	in.chatty = in.chatty[:0]
	in.due = min(in.due, now+in.gap)
}

// answerMarks follows each look.
func (s *session) answerMarks(now time.Duration) {
	in := &s.inbox
	for _, w := range in.waiting {
		if w.line.PrecedesSnapshot() && w.line.Refusal == nil {
			s.answerOnceExported(w.client, true)
		} else {
			w.client.Answer(w.line.Refusal)
		}
	}
	clear(in.waiting)
	in.waiting = in.waiting[:0]
	if in.lines == 0 && in.due == never {
		return
	}
	in.reading.Spend(now, time.Duration(in.lines)*lineCost)
	batching := in.server.Muted()
	if in.due = never; batching {
		in.gap = min(max(in.gap*batchLines/time.Duration(max(in.lines, batchLines/4)), shortestGap), in.longestGap)
	}
	if batching || in.reading.Balance(now) < 0 {
		in.mute(max(now, in.reading.SolventAt(now)))
	}
	in.chatty, in.lines = in.chatty[:0], 0
}

package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandprof/sandprof/internal/protofield"
	"github.com/sandprof/sandprof/internal/transport"
)

// Delivery says where windows go, and how.
type Delivery struct {
	To      transport.Endpoint
	CAFiles []string
	// Token is sent with batches. SandboxToken, if set, gives that of an agent.
	Token        string
	SandboxToken func(id string) string
	// Batch is the most windows in a request. With 1 they are sent as agents do, each over a new connection and with its sandbox's token.
	Batch int
	// Senders is the most requests that are under way at once.
	Senders int
	// Backfill puts the fleet in the past, so that it is sent as fast as it is taken.
	Backfill bool

	// wait is sleep unless a test sets it.
	wait func(context.Context, time.Duration) bool
}

const (
	// A batch is sent when it is this old or this large, even if it is not full.
	batchAge, batchBytes = 200 * time.Millisecond, 4 << 20
	// These are an agent's.
	firstRetry, longestRetry = time.Second, 40 * time.Second
)

// sender encodes and sends the windows of a share of the sandboxes.
type sender struct {
	*Generator
	Delivery
	client *transport.Client
	queue  chan step
	// reached is shared: it is set once the server has answered any sender.
	reached *atomic.Bool
	done    Result

	record []byte
	zipper zipper
}

func newSenders(g *Generator, how Delivery) ([]*sender, error) {
	if how.Batch < 1 || how.Senders < 1 {
		return nil, errors.New("a delivery needs a size of batch and a number of senders")
	}
	if how.wait == nil {
		how.wait = sleep
	}
	senders, reached := make([]*sender, how.Senders), new(atomic.Bool)
	for i := range senders {
		options := transport.Options{Headers: http.Header{}, CAFiles: how.CAFiles, Timeout: time.Minute}
		if how.Token != "" && transport.AddHeader(options.Headers, "Authorization=Bearer "+how.Token) != nil {
			return nil, errors.New("the token has a control character")
		}
		client, err := transport.NewClient(how.To, options)
		if err != nil {
			return nil, err
		}
		senders[i] = &sender{Generator: g, Delivery: how, client: client, queue: make(chan step, max(2*how.Batch, 64)), reached: reached}
	}
	return senders, nil
}

// batch is a request in the making.
type batch struct {
	body   []byte
	totals Totals
	first  step
}

// run begins no request once running has ended, and gives up one that is under way when requests has.
func (s *sender) run(running, requests context.Context) error {
	defer s.client.HangUp()
	size := 0
	for first := range s.queue {
		// A body is not used again, since net/http may still be reading one that was answered early.
		b := s.gather(first, size)
		if size = len(b.body); running.Err() != nil {
			return nil
		}
		if err := s.deliver(running, requests, &b); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) gather(first step, likelySize int) batch {
	b := batch{first: first}
	if s.Batch == 1 {
		s.add(&b, &first)
		return b
	}
	b.body = make([]byte, 0, likelySize+likelySize/4)
	s.add(&b, &first)
	for due := time.After(batchAge); b.totals.Windows < int64(s.Batch) && len(b.body) < batchBytes; {
		select {
		case next, open := <-s.queue:
			if !open {
				return b
			}
			s.add(&b, &next)
		case <-due:
			return b
		}
	}
	return b
}

func (s *sender) add(b *batch, next *step) {
	s.record = s.appendRecord(s.record[:0], next)
	b.body = appendLog(b.body, s.record)
	b.totals.add(next.totalsWith(len(s.record)))
}

// deliver returns an error only if the run must end.
func (s *sender) deliver(running, requests context.Context, b *batch) error {
	headers := http.Header{"Content-Type": {"application/x-protobuf"}}
	if s.Batch > 1 {
		// A collector takes any name that starts with its own for an agent's.
		headers.Set("User-Agent", "batches from sandprof load")
	} else {
		b.body, headers["Content-Encoding"] = s.zipper.zip(b.body), []string{"gzip"}
		if s.SandboxToken != nil {
			headers.Set("Authorization", "Bearer "+s.SandboxToken(s.fleet.SandboxID(b.first.sandbox.number)))
		}
	}
	s.done.Sent.add(b.totals)
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		failure := s.post(requests, headers, b.body)
		if failure == nil {
			break
		}
		// An address that has never answered is taken to be wrong.
		if !failure.Temporary || !s.reached.Load() && running.Err() == nil {
			return failure
		}
		if !s.wait(running, max(failure.RetryAfter, pause/2+rand.N(pause))) {
			return nil
		}
		s.done.Retries++
	}
	s.done.Acknowledged.add(b.totals)
	if !s.Backfill {
		s.done.Behind = max(s.done.Behind, time.Since(b.first.end().Time()))
	}
	return nil
}

func (s *sender) post(ctx context.Context, headers http.Header, body []byte) *transport.Error {
	s.done.Requests++
	answer, err := s.client.Post(ctx, s.To.Under("/v1/logs"), headers, body)
	if s.Batch == 1 || err != nil {
		s.client.HangUp()
	}
	if failure, failed := errors.AsType[*transport.Error](err); failed {
		// The client's advice is for agents.
		if strings.Contains(failure.Advice, "--export") {
			failure.Advice = "check that a collector listens there"
		}
		return failure
	}
	s.reached.Store(true)
	isProtobuf := strings.Contains(answer.Header.Get("Content-Type"), "protobuf")
	switch {
	case answer.Status/100 != 2 && isProtobuf:
		return s.client.Status(answer.Status, answer.Header, string(protofield.Get(answer.Body, statusMessage).Data))
	case answer.Status/100 != 2:
		return s.client.Status(answer.Status, answer.Header, string(answer.Body))
	case !isProtobuf && len(answer.Body) > 0:
		return s.client.Refused("its answer is not OTLP", "check the port and the path")
	}
	partial := protofield.Get(answer.Body, responsePartialSuccess).Data
	if rejected := protofield.Get(partial, partialRejected).Number; rejected > 0 {
		cause := protofield.Get(partial, partialMessage).Data
		return s.client.Refused(fmt.Sprintf("it rejected %d of a request's windows (%s)", rejected, cause), "")
	}
	return nil
}

package ingest

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxBody bounds a request, before and after it is decompressed.
	MaxBody = 16 << 20
	// A body over smallBody needs one of a few turns, so that memory is bounded, and agents' ordinary windows never wait for a large one.
	smallBody, largeTurns = 128 << 10, 2
	turnWait              = 5 * time.Second
	// mostSmall bounds the requests under way, and mostOfOne those of one sender.
	mostSmall, mostOfOne = 512, 16
)

var (
	errTooLarge = &Error{Status: http.StatusRequestEntityTooLarge, Reason: "the body is over the limit of 16 MiB, counted after decompression"}
	errBusy     = &Error{http.StatusTooManyRequests, "too many requests are under way", time.Second}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// room bounds the bodies that are in memory.
type room struct {
	large chan struct{}

	mu       sync.Mutex
	all      int
	bySender map[string]*usage
}

type usage struct {
	requests int
	large    chan struct{}
}

// seat is one request's part of the room.
type seat struct {
	*room
	sender   string
	own      *usage
	hasLarge bool
}

func newRoom() *room {
	return &room{large: make(chan struct{}, largeTurns), bySender: map[string]*usage{}}
}

// enter takes an empty sender for one that cannot be told from others.
func (r *room) enter(sender string) (*seat, *Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if own := r.bySender[sender]; r.all >= mostSmall || sender != "" && own != nil && own.requests >= mostOfOne {
		return nil, errBusy
	} else if own == nil {
		turns := 1
		if sender == "" {
			turns = largeTurns
		}
		r.bySender[sender] = &usage{large: make(chan struct{}, turns)}
	}
	r.all++
	r.bySender[sender].requests++
	return &seat{room: r, sender: sender, own: r.bySender[sender]}, nil
}

func (s *seat) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasLarge {
		<-s.large
		<-s.own.large
	}
	s.all--
	if s.own.requests--; s.own.requests == 0 {
		delete(s.bySender, s.sender)
	}
}

// enlarge waits for a turn, of which a sender that is known has one at most.
func (s *seat) enlarge(ctx context.Context) *Error {
	if s.hasLarge {
		return nil
	}
	late := time.After(turnWait)
	take := func(turns chan struct{}) bool {
		select {
		case turns <- struct{}{}:
			return true
		case <-ctx.Done():
		case <-late:
		}
		return false
	}
	if !take(s.own.large) {
		return errBusy
	} else if s.hasLarge = take(s.large); !s.hasLarge {
		<-s.own.large
		return errBusy
	}
	return nil
}

// read undoes an encoding, and reads what comes of it.
func (s *seat) read(ctx context.Context, in io.Reader, encoding string) ([]byte, *Error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
	case "gzip":
		unzipped, _ := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(unzipped)
		if err := unzipped.Reset(in); err != nil {
			return nil, unreadable(err)
		}
		in = unzipped
	case "zstd":
		// Its window alone may take megabytes.
		if failure := s.enlarge(ctx); failure != nil {
			return nil, failure
		}
		unzipped, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(MaxBody))
		if err != nil {
			return nil, unreadable(err)
		}
		defer unzipped.Close()
		in = unzipped
	default:
		return nil, &Error{Status: http.StatusUnsupportedMediaType, Reason: "the encoding must be gzip, zstd or none"}
	}
	for body := make([]byte, 0, smallBody/8); ; {
		count, err := in.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+count]; {
		case len(body) > MaxBody:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, unreadable(err)
		case len(body) < cap(body):
			continue
		case len(body) >= smallBody:
			if failure := s.enlarge(ctx); failure != nil {
				return nil, failure
			}
		}
		size := 8 * len(body)
		if size >= MaxBody/2 {
			size = MaxBody + 1
		}
		body = append(make([]byte, 0, size), body...)
	}
}

func unreadable(err error) *Error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return errTooLarge
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return &Error{http.StatusServiceUnavailable, "the body took too long to arrive", time.Second}
	}
	return &Error{Status: http.StatusBadRequest, Reason: "the body cannot be read: " + err.Error()}
}

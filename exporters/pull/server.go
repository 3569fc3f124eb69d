// Package pull lets a profile be fetched from a guest that cannot send it: the
// agent's HTTP endpoint, and the client that reads from it.
package pull

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

const (
	// These bound what strangers can make the agent hold.
	mostConnections, mostHeaderBytes = 8, 8 << 10
	headerTime, stallTime            = 5 * time.Second, 30 * time.Second

	mostStacks, mostSeconds = 1024, 3600

	challenge = `Basic realm="sandprof"`
)

// Server serves one agent's windows to those who have its token.
type Server struct {
	Token, Folder string
	// Flush closes the open window, and returns once Export has had it and it is in Folder.
	Flush func(context.Context)

	http  http.Server
	conns atomic.Int32

	mu    sync.Mutex
	total *window.Window
	// taps are the sums of the requests that wait for some seconds.
	taps []**window.Window
}

// Serve returns at once, and serves until Close.
func (s *Server) Serve(listener net.Listener) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+routes.WindowsPath, s.serveWindows)
	mux.HandleFunc("GET "+routes.ProfilePath, s.serveProfile)
	s.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.allows(r) {
			w.Header().Set("WWW-Authenticate", challenge)
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
	s.http.ReadHeaderTimeout, s.http.ReadTimeout, s.http.MaxHeaderBytes = headerTime, headerTime, mostHeaderBytes
	s.http.ErrorLog = log.New(io.Discard, "", 0) // stderr is the workload's
	s.http.ConnState = func(_ net.Conn, state http.ConnState) {
		s.conns.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	// An open connection can keep a sandbox awake.
	s.http.SetKeepAlivesEnabled(false)
	go func() { _ = s.http.Serve(netutil.LimitListener(listener, mostConnections)) }()
}

// Busy reports whether a client is connected.
func (s *Server) Busy() bool { return s.conns.Load() > 0 }

// Close gives the requests under way a moment to end.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	return nil
}

// allows takes the token as a bearer's, as a password or a user, or in the query, since go tool pprof sets no headers.
func (s *Server) allows(r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	want := sha256.Sum256([]byte(s.Token))
	return slices.ContainsFunc([]string{bearer, password, user, r.URL.Query().Get("token")}, func(token string) bool {
		got := sha256.Sum256([]byte(token))
		return token != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
	})
}

// Export adds a window to the profiles that can be pulled.
func (s *Server) Export(_ *window.Window, record []byte) error {
	w, err := window.Decode(record)
	if err != nil {
		return err
	}
	if w.CPU() == 0 {
		w.Stacks = nil // waits are not served, and would cost an idle agent a pass over the stacks
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sum := range append(slices.Clip(s.taps), &s.total) {
		*sum = window.Fold(*sum, w, mostStacks)
	}
	return nil
}

func (s *Server) serveWindows(w http.ResponseWriter, r *http.Request) {
	s.Flush(r.Context())
	w.Header().Set("Content-Type", "application/x-tar")
	out := &patientWriter{ResponseWriter: w}
	if err := ring.Archive(s.Folder, out); err != nil && out.began {
		panic(http.ErrAbortHandler) // so that the client sees that it is cut short
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// patientWriter gives up on a client that has stopped reading.
type patientWriter struct {
	http.ResponseWriter
	began bool
}

func (w *patientWriter) Write(data []byte) (int, error) {
	w.began = true
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTime))
	return w.ResponseWriter.Write(data)
}

func (s *Server) serveProfile(w http.ResponseWriter, r *http.Request) {
	text := r.URL.Query().Get("seconds")
	seconds, err := strconv.Atoi(text)
	if text != "" && (err != nil || seconds < 1 || seconds > mostSeconds) {
		http.Error(w, "seconds must be a whole number from 1 to "+strconv.Itoa(mostSeconds), http.StatusBadRequest)
		return
	}
	s.Flush(r.Context())
	sum := &s.total
	if seconds > 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		sum = s.listen(r.Context(), time.Duration(seconds)*time.Second)
	}
	p := window.CPUProfile(nil)
	s.mu.Lock()
	if *sum != nil {
		p = window.CPUProfile((*sum).Stacks)
		p.TimeNanos, p.DurationNanos = int64((*sum).Start), int64((*sum).Wall)
	}
	s.mu.Unlock()
	window.MapUnnamed(p)
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = p.Write(&patientWriter{ResponseWriter: w}) // the client has gone
}

// listen sums the windows of the time to come.
func (s *Server) listen(ctx context.Context, length time.Duration) **window.Window {
	sum := new(*window.Window)
	s.mu.Lock()
	s.taps = append(s.taps, sum)
	s.mu.Unlock()
	s.conns.Add(-1) // the sampler need not hurry meanwhile
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	s.conns.Add(1)
	s.Flush(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taps = slices.DeleteFunc(s.taps, func(tap **window.Window) bool { return tap == sum })
	return sum
}

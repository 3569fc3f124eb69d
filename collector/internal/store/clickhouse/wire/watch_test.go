package wire

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func watched(t *testing.T, v vigil, serve http.HandlerFunc) *Server {
	fake := httptest.NewServer(serve)
	t.Cleanup(fake.Close)
	s := New(url.URL{Scheme: "http", Host: fake.Listener.Addr().String()}, "", nil)
	s.vigil = v
	return s
}

func TestAFrozenServerIsGivenUp(t *testing.T) {
	for _, begun := range []string{"", "half a row"} {
		s := watched(t, vigil{time.Millisecond, 20 * time.Millisecond}, func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.ReadAll(r.Body); begun != "" && r.Method == http.MethodPost {
				_, _ = io.WriteString(w, begun)
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
		})
		err := s.Query(t.Context(), "SELECT 1", func(a *Answer) error { a.Uint(); return nil })
		if failure, ok := errors.AsType[*Error](err); !ok || !failure.Unreachable || !strings.HasSuffix(err.Error(), "it has stopped answering") {
			t.Errorf("after %q the error is %v", begun, err)
		}
	}
}

func TestASlowStatementIsWaitedFor(t *testing.T) {
	pings := make(chan struct{})
	s := watched(t, vigil{time.Millisecond, time.Hour}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ping" {
			select {
			case pings <- struct{}{}:
			case <-r.Context().Done():
			}
			w.WriteHeader(http.StatusNotFound)
			return
		}
		for range 3 {
			<-pings
		}
	})
	if err := s.Exec(t.Context(), "SELECT 1"); err != nil {
		t.Error(err)
	}
}

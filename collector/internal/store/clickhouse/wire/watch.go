package wire

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// vigil tells a slow statement from a server that is frozen or cut off, which neither answers nor refuses.
type vigil struct {
	// While a request waits, the server is pinged after each pause, and must answer within patience.
	pause, patience time.Duration
}

var usualVigil = vigil{5 * time.Second, 15 * time.Second}

var errSilent = errors.New("it has stopped answering")

// watch returns when a request is over, or gives it up.
func (s *Server) watch(request context.Context, giveUp context.CancelCauseFunc) {
	for {
		select {
		case <-request.Done():
			return
		case <-time.After(s.vigil.pause):
		}
		if !s.answersPing(request) {
			giveUp(errSilent)
		}
	}
}

// answersPing takes any status, since a proxy may not pass that path on.
func (s *Server) answersPing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.vigil.patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.String()+"/ping", nil)
	if err != nil {
		return false
	}
	response, err := s.client.Do(request)
	if err == nil {
		_ = response.Body.Close() // only its arrival counts
	}
	return err == nil
}

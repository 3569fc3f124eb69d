package upload

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/profiles"
)

const (
	maxHeader = 64 << 10
	// A large body takes many turns of the agent's loop, which may nap between them.
	headerPatience, bodyPatience = 2 * time.Second, 10 * time.Second
	// A request and its bytes earn rest, so that a flood takes a small part of a core. Rest is taken in longer stretches.
	restPerRequest, restPerByte, shortestRest = 2 * time.Millisecond, 250 * time.Nanosecond, 200 * time.Millisecond
	// largeBody leaves enough garbage to be worth giving back at once.
	largeBody = 512 << 10
)

// Serve takes one request at a time, which bounds memory, until the listener is closed.
func (u *Receiver) Serve(listener net.Listener) {
	var rested time.Time
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // as for want of descriptors
			time.Sleep(time.Second)
			continue
		}
		size := u.answer(conn)
		if _ = conn.Close(); size >= largeBody {
			debug.FreeOSMemory()
		}
		if rested.Before(time.Now()) {
			rested = time.Now()
		}
		if rested = rested.Add(restPerRequest + time.Duration(size)*restPerByte); time.Until(rested) > shortestRest {
			time.Sleep(time.Until(rested))
		}
	}
}

// answer returns the bytes that it went through. No connection is kept, since one could spoil a checkpoint.
func (u *Receiver) answer(conn net.Conn) (size int) {
	_ = conn.SetDeadline(time.Now().Add(headerPatience))
	in := &io.LimitedReader{R: conn, N: maxHeader}
	request, err := http.ReadRequest(bufio.NewReader(in))
	if err != nil {
		return 0
	}
	_ = conn.SetDeadline(time.Now().Add(bodyPatience))
	in.N = 2 * maxBody
	upload, status, text := &upload{Request: request}, http.StatusOK, ""
	if request.Method != http.MethodPost || !upload.isPush() && !strings.HasSuffix(request.URL.Path, "/ingest") {
		status, text = http.StatusNotFound, "POST to /ingest or "+pushPath
	} else if err = u.take(conn, upload); errors.Is(err, profiles.ErrTooLarge) {
		status, text = http.StatusRequestEntityTooLarge, err.Error()
	} else if errors.Is(err, errNotCounted) || errors.Is(err, profiles.ErrOtherKind) {
		text = err.Error()
	} else if err != nil {
		status, text = http.StatusBadRequest, err.Error()
	}
	// Closing on unread input would reset the connection, and lose the answer.
	_, _ = io.Copy(io.Discard, request.Body)
	kind := "text/plain; charset=utf-8"
	if status == http.StatusOK && upload.isPush() {
		if kind, text = "application/proto", ""; upload.isJSON() {
			kind, text = "application/json", "{}"
		}
	}
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", status, http.StatusText(status), kind, len(text), text)
	return cmp.Or(upload.size, int(2*maxBody-in.N))
}

package goprofile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/grafana/pyroscope-go/upstream"
	"github.com/grafana/pyroscope-go/upstream/remote"
)

const uploadPatience = 10 * time.Second

// link uploads to the agent, in the background.
type link struct {
	address string
	remote  *remote.Remote
	gone    atomic.Bool
}

// findAgent returns nil if nothing listens.
func findAgent() *link {
	l := &link{address: cmp.Or(os.Getenv("SANDPROF_AGENT"), "@sandprof") + "/uploads"}
	if !strings.HasPrefix(l.address, "@") {
		return nil
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: l.address}); err != nil && !errors.Is(err, syscall.EAGAIN) {
		return nil
	}
	if l.remote, err = remote.NewRemote(remote.Config{Address: "http://sandprof", Threads: 1, Logger: silence{}, HTTPClient: l}); err != nil {
		return nil
	}
	l.remote.Start()
	return l
}

// send names the pid, since older gVisor does not tell the agent.
func (l *link) send(profile []byte, since time.Time, held, live uint64) {
	l.remote.Upload(&upstream.UploadJob{
		Name:      fmt.Sprintf("go{__pid__=%d,__heap_held__=%d,__heap_live__=%d}", os.Getpid(), held, live),
		StartTime: since, EndTime: time.Now(), SpyName: "goprofile", SampleRate: 100, Format: upstream.FormatPprof, Profile: profile,
	})
}

func (l *link) close() {
	l.remote.Flush()
	l.remote.Stop()
}

// Do implements remote.HTTPClient with a connection for each request. Only the answer's status is kept.
func (l *link) Do(request *http.Request) (*http.Response, error) {
	conn, err := net.Dial("unix", l.address)
	if err != nil {
		l.gone.Store(errors.Is(err, syscall.ECONNREFUSED))
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(uploadPatience))
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err == nil {
		response.Body = http.NoBody
	}
	return response, err
}

type silence struct{}

func (silence) Infof(string, ...any)  {}
func (silence) Debugf(string, ...any) {}
func (silence) Errorf(string, ...any) {}

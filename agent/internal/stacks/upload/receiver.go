package upload

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/unixsock"
	"github.com/sandprof/sandprof/internal/profiles"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// SocketSuffix turns the agent's address into the one that always takes uploads. Package goprofile knows it too.
const SocketSuffix = "/uploads"

const (
	maxCandidates = 256
	// A sender that is not attached within unclaimedLife has a better source, or uses next to no CPU.
	unclaimedLife = 30 * time.Second
)

var errNotCounted = errors.New("not counted")

// Receiver is the Runtime of processes that upload their profiles.
type Receiver struct {
	procRoot string
	tray     tray
	// reading lets one body be in memory, however many listeners there are.
	reading sync.Mutex

	mutex sync.Mutex
	// candidates are the latest processes that were offered, the newest last. Only they and those attached are searched for a sender.
	candidates []int
	attached   map[int]bool
	expiries   map[int]*time.Timer
}

// NewReceiver returns one that does nothing until Serve is called.
func NewReceiver(procRoot string) *Receiver {
	return &Receiver{procRoot: procRoot, attached: map[int]bool{}, expiries: map[int]*time.Timer{}}
}

// Attach takes a process once it has sent a profile of CPU. It makes no system call.
func (u *Receiver) Attach(pid int) (stacks.Reader, error) {
	source := u.tray.source(pid)
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.forget(pid); source == "" {
		if len(u.candidates) == maxCandidates {
			u.forget(u.candidates[0])
		}
		u.candidates = append(u.candidates, pid)
		return nil, stacks.ErrOtherRuntime
	}
	if expiry := u.expiries[pid]; expiry != nil {
		expiry.Stop()
		delete(u.expiries, pid)
	}
	u.attached[pid] = true
	return &sender{weighed{pid: pid, source: source, tray: &u.tray}, u}, nil
}

func (u *Receiver) forget(pid int) {
	u.candidates = slices.DeleteFunc(u.candidates, func(other int) bool { return other == pid })
}

type sender struct {
	weighed
	receiver *Receiver
}

func (s *sender) Close() {
	s.tray.take(s.pid)
	s.receiver.mutex.Lock()
	defer s.receiver.mutex.Unlock()
	delete(s.receiver.attached, s.pid)
}

// take puts a request's profiles in the tray.
func (u *Receiver) take(conn net.Conn, upload *upload) error {
	if strings.EqualFold(upload.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	pid := u.senderOf(conn, upload)
	if pid <= 0 {
		return fmt.Errorf("%w: the sender is not a process of the workload that lacks stacks", errNotCounted)
	}
	u.reading.Lock()
	defer u.reading.Unlock()
	reports, err := upload.reports()
	if err != nil && !errors.Is(err, profiles.ErrOtherKind) {
		reports = []*report{{trouble: fmt.Sprintf("an upload of its profile was refused: %.200s", err)}}
	}
	for _, r := range reports {
		r.pid = pid
		u.tray.put(r)
	}
	u.expireUnclaimed(pid)
	return err
}

func (u *Receiver) expireUnclaimed(pid int) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.attached[pid] || u.expiries[pid] != nil {
		return
	} else if len(u.expiries) >= maxCandidates {
		u.tray.take(pid)
		return
	}
	u.expiries[pid] = time.AfterFunc(unclaimedLife, func() {
		u.mutex.Lock()
		defer u.mutex.Unlock()
		if delete(u.expiries, pid); !u.attached[pid] {
			u.tray.take(pid)
		}
	})
}

// senderOf returns 0 if it is unknown. What a request says counts only where the kernel says nothing.
func (u *Receiver) senderOf(conn net.Conn, upload *upload) int {
	switch conn := conn.(type) {
	case *net.TCPConn:
		from, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
		to, _ := netip.ParseAddrPort(conn.LocalAddr().String())
		for s := range sockets(u.procRoot, from.Port()) {
			if s.local == from && s.remote == to {
				return u.owner(s.link)
			}
		}
	case *net.UnixConn:
		var peer unixsock.Peer
		raw, err := conn.SyscallConn()
		if err == nil {
			_ = raw.Control(func(fd uintptr) { peer, err = unixsock.PeerOf(rawsys.File(fd)) })
		}
		if err == nil && !peer.Told {
			return int(upload.label(pidLabel))
		}
		return peer.PID
	}
	return 0
}

func (u *Receiver) owner(link string) int {
	u.mutex.Lock()
	pids := slices.Clone(u.candidates)
	for pid := range u.attached {
		pids = append(pids, pid)
	}
	u.mutex.Unlock()
	for _, pid := range slices.Backward(pids) {
		links, err := socketsOf(u.procRoot, pid)
		if slices.Contains(links, link) {
			return pid
		} else if err != nil {
			u.mutex.Lock()
			u.forget(pid)
			u.mutex.Unlock()
		}
	}
	return 0
}

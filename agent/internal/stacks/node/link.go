package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"syscall"

	"github.com/sandprof/sandprof/internal/rawsys"
)

const (
	longestLine = 1 << 20
	// mostReads bounds the work of one look.
	mostReads = 64
)

// link is the connection from one process's hook.
type link struct {
	fd rawsys.File
	// pid is in the agent's namespace, and is the kernel's word if vouched. ownPID is as the process's /proc has it.
	pid, ownPID         int
	vouched, introduced bool
	unread              []byte
	// skipping means that the rest of an overlong line is still to come, and lost that there has been one.
	skipping, lost bool
}

// read reports whether there was anything to read. It closes a connection that has ended.
func (l *link) read(buffer []byte) bool {
	if l.fd == rawsys.NoFile {
		return false
	}
	n, err := l.fd.Read(buffer)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return false
	}
	if err != nil || n <= 0 {
		l.fd.Close()
		return false
	}
	l.unread = append(l.unread, buffer[:n]...)
	return true
}

// introduce reads the first line, which the hook writes in one piece.
func (l *link) introduce(buffer []byte) {
	const longestHello = 64
	if l.introduced || !l.read(buffer[:longestHello]) {
		return
	}
	var hello struct{ PID int }
	line, rest, _ := bytes.Cut(l.unread, []byte("\n"))
	_ = json.Unmarshal(line, &hello)
	l.introduced, l.unread, l.ownPID = true, rest, hello.PID
	if !l.vouched {
		l.pid = hello.PID
	}
}

// receive visits the whole lines that have come.
func (l *link) receive(buffer []byte, visit func([]byte)) {
	if l.introduce(buffer); !l.introduced {
		return
	}
	l.split(visit)
	for reads := 0; reads < mostReads && l.read(buffer); reads++ {
		l.split(visit)
	}
}

func (l *link) split(visit func([]byte)) {
	for {
		line, rest, whole := bytes.Cut(l.unread, []byte("\n"))
		if !whole {
			break
		}
		if !l.skipping {
			visit(line)
		}
		l.unread, l.skipping = rest, false
	}
	if len(l.unread) > longestLine {
		l.skipping, l.lost = true, true
	}
	if len(l.unread) == 0 || l.skipping {
		l.unread = nil
	}
}

package mark

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	backlogBytes = 1 << 20
	retryAfter   = time.Second
	flushAfter   = 20 * time.Millisecond

	drainPatience, checkpointPatience = 500 * time.Millisecond, 5 * time.Second
)

// link is this process's connection to the agent.
type link struct {
	sync.Mutex
	socket  *os.File
	retryAt time.Time
	// unsent waits for room in the socket, and retry for that.
	unsent  []byte
	retry   *time.Timer
	dropped int
}

var agent link

func connect() (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: cmp.Or(os.Getenv("SANDPROF_AGENT"), "@sandprof")}); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, backlogBytes)
	return os.NewFile(uintptr(fd), "sandprof"), nil
}

func (l *link) isUp() bool {
	l.Lock()
	defer l.Unlock()
	if l.socket == nil && time.Now().After(l.retryAt) {
		l.reconnect()
	}
	return l.socket != nil
}

func (l *link) reconnect() {
	if l.socket != nil {
		_ = l.socket.Close()
	}
	l.socket, _ = connect()
	l.retryAt = time.Now().Add(retryAfter)
}

// send reports whether the line was taken. An end has more room, since its call would stay open.
func (l *link) send(line string, isEnd bool) bool {
	l.Lock()
	defer l.Unlock()
	if len(l.unsent) >= 2*backlogBytes || len(l.unsent) >= backlogBytes && !isEnd {
		l.dropped++
		return false
	}
	l.unsent = appendReadings(fmt.Appendf(l.unsent, "%s\tdropped=%d", line, l.dropped))
	l.dropped = 0
	l.write()
	return true
}

func appendReadings(line []byte) []byte {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	var size, resident int64
	if statm, err := syscall.Open("/proc/self/statm", syscall.O_RDONLY|syscall.O_CLOEXEC, 0); err == nil {
		var text [128]byte
		n, _ := syscall.Read(statm, text[:])
		_ = syscall.Close(statm)
		if _, err := fmt.Sscan(string(text[:max(n, 0)]), &size, &resident); err == nil {
			line = fmt.Appendf(line, "\trss=%d\tpeak=%d", resident*int64(os.Getpagesize()), usage.Maxrss*1024)
		}
	}
	const monotonic = 1
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, monotonic, uintptr(unsafe.Pointer(&now)), 0)
	return fmt.Appendf(line, "\tpid=%d\tcpu=%d\tat=%d\n", os.Getpid(), usage.Utime.Nano()+usage.Stime.Nano(), now.Nano())
}

// write sends what fits, and arranges to send the rest.
func (l *link) write() {
	n, err := sendNow(l.socket, l.unsent)
	if err != nil && !errors.Is(err, syscall.EAGAIN) {
		l.reconnect()
		if n, err = sendNow(l.socket, l.unsent); err != nil {
			n = len(l.unsent)
		}
	}
	if l.unsent = l.unsent[n:]; len(l.unsent) > 0 && l.retry == nil {
		l.retry = time.AfterFunc(flushAfter, func() {
			l.Lock()
			defer l.Unlock()
			l.retry = nil
			l.write()
		})
	}
}

func sendNow(socket *os.File, data []byte) (n int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil || len(data) == 0 {
		return 0, err
	}
	failure := raw.Control(func(fd uintptr) { n, err = syscall.SendmsgN(int(fd), data, nil, nil, syscall.MSG_NOSIGNAL) })
	return n, cmp.Or(failure, err)
}

func (l *link) drain() {
	for deadline := time.Now().Add(drainPatience); ; time.Sleep(2 * time.Millisecond) {
		l.Lock()
		if len(l.unsent) > 0 {
			l.write()
		}
		done := len(l.unsent) == 0
		l.Unlock()
		if done || time.Now().After(deadline) {
			return
		}
	}
}

// ask sends a line on a connection of its own, and waits for the answer.
func (l *link) ask(line string) bool {
	l.drain()
	socket, err := connect()
	if err != nil {
		return false
	}
	defer socket.Close()
	if _, err := sendNow(socket, fmt.Appendf(nil, "%s\tpid=%d\n", line, os.Getpid())); err != nil {
		return false
	}
	_ = socket.SetReadDeadline(time.Now().Add(checkpointPatience))
	_, _ = socket.Read(make([]byte, 256))
	return true
}

package upload

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/stacks"
)

// Target is where a Go program is said to serve net/http/pprof.
type Target struct {
	// host is not valid if any will do.
	host netip.Addr
	port uint16
	path string
}

// ParseTarget reads PORT, :PORT or HOST:PORT, with or without http:// and a path. No name is looked up.
func ParseTarget(text string) (Target, error) {
	text = strings.TrimPrefix(strings.TrimSpace(text), "http://")
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	malformed := errors.New("it must look like localhost:6060, with localhost or an IP address of the sandbox, and plain HTTP")
	parsed, err := url.Parse("http://" + text)
	if err != nil || parsed.User != nil {
		return Target{}, malformed
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	host, _ := netip.ParseAddr(parsed.Hostname())
	if err != nil || port == 0 || !host.IsValid() && cmp.Or(parsed.Hostname(), "localhost") != "localhost" {
		return Target{}, malformed
	}
	if host.IsUnspecified() {
		host = netip.Addr{}
	}
	path := strings.TrimSuffix(strings.TrimSuffix(parsed.EscapedPath(), "/"), "/profile")
	return Target{host, uint16(port), cmp.Or(path, "/debug/pprof")}, nil
}

// servedBy returns where to reach the target, if a process listens there. That is always
// an address that the process has bound, so no request can go to anybody else.
func (t Target) servedBy(procRoot string, links []string) (_ netip.AddrPort, ok bool) {
	// Those of IPv4 come first. If another process has one, a listener at [::] is for IPv6 alone.
	othersHaveIPv4 := false
	for s := range sockets(procRoot, t.port) {
		switch host := s.local.Addr(); {
		case !s.listening || !slices.Contains(links, s.link):
			othersHaveIPv4 = othersHaveIPv4 || s.listening && host.Is4()
		case host.IsUnspecified() && host.Is6() && (t.host.Is6() || othersHaveIPv4):
			return netip.AddrPortFrom(netip.IPv6Loopback(), t.port), true
		case host.IsUnspecified():
			return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), t.port), true
		case host == t.host || !t.host.IsValid():
			return s.local, true
		}
	}
	return netip.AddrPort{}, false
}

// Scraper is the Runtime of processes that listen at one of its targets.
type Scraper struct {
	ProcRoot string
	Targets  []Target
	// FromStart means that no process is older than the run, so all that one has allocated is the run's.
	FromStart bool
}

// Attach implements stacks.Runtime.
func (s Scraper) Attach(pid int) (stacks.Reader, error) {
	links, _ := socketsOf(s.ProcRoot, pid)
	for _, target := range s.Targets {
		if len(links) == 0 {
			break
		} else if _, ok := target.servedBy(s.ProcRoot, links); ok {
			return newScraped(s, pid, target), nil
		}
	}
	return nil, stacks.ErrOtherRuntime
}

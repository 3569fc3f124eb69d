package outside

import (
	"strings"
	"sync"

	"github.com/sandprof/sandprof/platforms/host"
)

// Names finds a probed sandbox by the id that its agent gives itself. Its zero value knows none.
type Names struct {
	mu sync.Mutex
	// byHostname has the ids of those that live.
	byHostname map[string]map[string]bool
}

// Learn follows the sandboxes that come and go.
func (n *Names) Learn(readings []host.Reading) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byHostname == nil {
		n.byHostname = map[string]map[string]bool{}
	}
	for i := range readings {
		switch r := &readings[i]; {
		case r.Hostname == "":
		case r.Ended:
			if delete(n.byHostname[r.Hostname], r.Sandbox.ID); len(n.byHostname[r.Hostname]) == 0 {
				delete(n.byHostname, r.Hostname)
			}
		case n.byHostname[r.Hostname] == nil:
			n.byHostname[r.Hostname] = map[string]bool{r.Sandbox.ID: true}
		default:
			n.byHostname[r.Hostname][r.Sandbox.ID] = true
		}
	}
}

// Hostname returns the host name in an agent's default id.
func Hostname(claimed string) (name string, ok bool) {
	const digits = 8
	at := len(claimed) - digits - 1
	if at < 1 || claimed[at] != '-' || strings.Trim(claimed[at+1:], "0123456789abcdef") != "" {
		return "", false
	}
	return claimed[:at], true
}

// Find returns the one sandbox whose id starts with its host name, as Docker's do. Any other host name, such as
// "localhost", may be that of many sandboxes, here or on other machines.
func (n *Names) Find(hostname string) (id string, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ids := n.byHostname[hostname]; len(ids) == 1 {
		for id := range ids {
			return id, strings.HasPrefix(id, hostname)
		}
	}
	return "", false
}

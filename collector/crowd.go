package collector

import (
	"sync"
)

// A peer that can be told from others has at most mostOfOnePeer of the mostConnections.
const mostConnections, mostOfOnePeer = 4096, 64

// crowd counts the open connections.
type crowd struct {
	mu     sync.Mutex
	all    int
	byPeer map[string]int
}

func (c *crowd) admit(peer string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all >= mostConnections || peer != "" && c.byPeer[peer] >= mostOfOnePeer {
		return false
	}
	c.all++
	c.byPeer[peer]++
	return true
}

func (c *crowd) leave(peer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all--
	if c.byPeer[peer]--; c.byPeer[peer] == 0 {
		delete(c.byPeer, peer)
	}
}

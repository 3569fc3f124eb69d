//go:build !linux

package mark

// link is never up, since the agent runs on Linux alone.
type link struct{}

var agent link

func (link) isUp() bool             { return false }
func (link) send(string, bool) bool { return false }
func (link) ask(string) bool        { return false }
func (link) drain()                 {}

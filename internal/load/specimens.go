package load

import (
	"errors"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// mostSpecimens bounds the recorded windows of each kind that are replayed.
const mostSpecimens = 256

// specimen is a recorded window. Its record gives copies that can be changed.
type specimen struct {
	*window.Window
	record []byte
}

// chooseSpecimens prefers whole windows as an agent closed them, and else takes whatever has CPU.
func chooseSpecimens(recorded []*window.Window) (busy, idle []specimen, err error) {
	var whole, working, waiting []*window.Window
	for _, w := range recorded {
		switch {
		case w.Host != nil || w.Evicted != nil || w.Wall <= 0:
		case w.Idle >= w.Wall/10*9 && w.Merged == 0:
			waiting = append(waiting, w)
		case w.Wall-w.Idle >= busyLength/2 && w.Merged == 0 && w.CPU() > 0:
			whole = append(whole, w)
		case w.CPU() > 0:
			working = append(working, w)
		}
	}
	if len(whole) == 0 {
		whole = working
	}
	if len(whole) == 0 {
		return nil, nil, errors.New("the source has no busy window of a guest to replay")
	}
	if len(waiting) == 0 {
		waiting = []*window.Window{atRest(whole[0])}
	}
	if busy, err = specimensOf(whole); err == nil {
		idle, err = specimensOf(waiting)
	}
	return busy, idle, err
}

// atRest stands in for the idle window that a source lacks: it holds the same memory, and does nothing.
func atRest(w *window.Window) *window.Window {
	return &window.Window{Wall: w.Wall, Idle: w.Wall, Memory: w.Memory, Agent: window.Agent{CPU: time.Millisecond}}
}

// specimensOf stores and reads each window again, so that one from any source is within the format's bounds.
func specimensOf(windows []*window.Window) (all []specimen, err error) {
	for group := range slices.Chunk(windows, (len(windows)-1)/mostSpecimens+1) {
		var s specimen
		if s.record, err = window.Encode(new(*group[0])); err == nil {
			s.Window, err = window.Decode(s.record)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

package render

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/sandprof/sandprof/window"
)

// Folded writes one line for each stack: its frames, joined by semicolons, and its
// nanoseconds, bytes or dollars. A diff has the base's first, as flamegraph.pl expects.
func Folded(w io.Writer, p *Profile) error {
	out := bufio.NewWriter(w)
	labels := map[window.Frame]string{}
	var frames []string
	for stack, weight := range p.shown().Stacks() {
		frames = frames[:0]
		for _, frame := range stack {
			if _, ok := labels[frame]; !ok {
				labels[frame] = strings.ReplaceAll(visible(label(frame)), ";", `\x3b`)
			}
			frames = append(frames, labels[frame])
		}
		switch {
		case weight.Width() == 0:
		case p.Base != nil:
			fmt.Fprintln(out, strings.Join(frames, ";"), p.Measure.number(weight.Base.Value), p.Measure.number(weight.Value))
		default:
			fmt.Fprintln(out, strings.Join(frames, ";"), p.Measure.number(weight.Value))
		}
	}
	return out.Flush()
}

package memory

import (
	"testing"

	"github.com/sandprof/sandprof/agent/internal/heap"
)

func TestArenasThatGoDuringACensusAreNotTakenForLive(t *testing.T) {
	var c counted
	for _, step := range []struct{ pools, resident, live int64 }{{200, 210, 12}, {150, 210, 12}, {150, 160, 12}, {150, 190, 42}, {100, 190, 42}, {100, 190, 92}} {
		c.update(divide(heap.Share{}, heap.Census{Pymalloc: heap.Share{Held: step.pools, Live: 2}}, step.resident, step.resident))
		if live := step.resident - c.spare(); live != step.live {
			t.Errorf("%+v gives %d live", step, live)
		}
	}
}

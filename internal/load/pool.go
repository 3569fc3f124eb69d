package load

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"time"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// The lengths of an agent's windows, by default.
const busyLength, idleLength = 10 * time.Second, time.Minute

// mostVariants of each kind make it rare for two equal ones to lie within one block of a store, where they would compress to nothing.
const mostVariants, mostPoolBytes = 2048, 64 << 20

// variant is all of a window but its sandbox, its place in a stream, and its task's names.
type variant struct {
	// fields is a JSON object that is still open.
	fields, profile     record.Piece
	wall, cpu, agentCPU time.Duration
	// named means that the profile must follow a task's names.
	named bool
}

// pool is a ring of variants, along which CPU and memory rise and fall slowly. A sandbox starts anywhere, and takes one step a window.
type pool struct{ busy, idle []variant }

func newPool(busy, idle []specimen, fleet Fleet) (*pool, error) {
	const leastVariants = 8
	bytesOfPair := meanSize(busy) + meanSize(idle)
	busyWindows := float64(fleet.Sandboxes) * (1 + fleet.Busy*float64(fleet.Life/busyLength))
	count := max(int(min(mostVariants, mostPoolBytes/bytesOfPair, 2*busyWindows)), leastVariants)

	p, maker := &pool{}, &variantMaker{random: rand.New(rand.NewPCG(fleet.Seed, math.MaxUint64))}
	for i := range count {
		wave := func(turns float64) float64 { return math.Sin(2 * math.Pi * turns * float64(i) / float64(count)) }
		cpu, memory := 0.7+0.25*wave(3), math.Exp2(wave(1))
		working, err := maker.make(busy[i%len(busy)], busyLength, cpu, memory, fleet.OwnCode)
		if err != nil {
			return nil, err
		}
		waiting, err := maker.make(idle[i%len(idle)], idleLength, cpu, memory, 0)
		if err != nil {
			return nil, err
		}
		p.busy, p.idle = append(p.busy, working), append(p.idle, waiting)
	}
	return p, nil
}

func meanSize(specimens []specimen) (size float64) {
	for _, s := range specimens {
		size += float64(len(s.record)) / float64(len(specimens))
	}
	return size
}

type variantMaker struct {
	random *rand.Rand
	cutter record.Cutter
}

func (m *variantMaker) make(s specimen, length time.Duration, cpu, memory, ownCode float64) (variant, error) {
	w, err := window.DecodeHead(s.record)
	if err != nil {
		return variant{}, err
	}
	jitter := func(by float64) float64 { return 1 + by*(2*m.random.Float64()-1) }
	// A real timer is never on time to the nanosecond, and round numbers would compress too well.
	by := scaling{wall: length + time.Duration(m.random.Int64N(int64(time.Millisecond))), cpu: cpu * jitter(0.05), memory: memory * jitter(0.02), idle: length == idleLength}
	stacks := by.apply(w, s.Stacks)

	// What a window has of its own comes first in its JSON, up to its start.
	w.Sandbox, w.Link, w.Start = window.Sandbox{}, window.Link{}, 0
	var fields bytes.Buffer
	encoder := json.NewEncoder(&fields)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(w); err != nil {
		return variant{}, err
	}
	_, shared, _ := bytes.Cut(fields.Bytes(), []byte(`"start":0,`))
	open := append([]byte("{"), bytes.TrimSuffix(shared, []byte("}\n"))...)

	v := variant{fields: m.cutter.Opening(open), wall: w.Wall, cpu: w.CPU(), agentCPU: w.Agent.CPU}
	if len(stacks) > 0 {
		v.named = ownCode > 0
		v.profile = m.cutter.Profile(writeProfile(stacks, m.random.IntN(len(stacks)), ownCode))
	}
	return v, nil
}

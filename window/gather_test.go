package window_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func filed(sandbox string, all ...windowtest.Stored) (stored []window.Stored) {
	for _, s := range all {
		stored = append(stored, window.Stored{Record: s.Record, Arrival: window.Arrival{Sandbox: sandbox}})
	}
	return stored
}

func TestGatherSumsWhatDecodeWouldGive(t *testing.T) {
	agent, want := windowtest.NewAgent(t, 1), map[string]int64{}
	var all []windowtest.Stored
	for i := range 40 {
		all = append(all, agent.Busy(30, func(w *window.Window) {
			if i == 7 {
				w.Programs["liar"] = window.Program{CPU: time.Second}
			}
		}))
		decoded, _ := window.Decode(all[i].Record)
		for stack, cpu := range folded(decoded) {
			want[stack] += cpu
		}
	}
	stored := append(filed("box", append(all, all[3])...), window.Stored{Record: []byte("junk")})
	streams, corrupt, _ := window.Gather(stored, func(w *window.Window) bool { return w.Seq == 20 })
	got, holders := map[string]int64{}, []*window.Window{}
	for _, sum := range streams[0].Sums {
		holders = append(holders, &window.Window{Stacks: sum})
	}
	for _, w := range streams[0].Windows {
		if apart := w.Seq == 7 || w.Seq == 20; w.Summed == apart || apart == (w.Stacks == nil) {
			t.Errorf("window %d is summed: %v", w.Seq, w.Summed)
		} else if apart {
			holders = append(holders, w)
		}
	}
	for _, w := range holders {
		for stack, cpu := range folded(w) {
			got[stack] += cpu
		}
	}
	if !maps.Equal(got, want) || corrupt != 1 || streams[0].Sandbox.ID != "box" {
		t.Errorf("%d stacks differ from the %d wanted, with %d corrupt", len(got), len(want), corrupt)
	}
}

func TestGatherRefusesWhatWouldNotFit(t *testing.T) {
	bulky := windowtest.NewAgent(t, 1).Idle(time.Second, func(w *window.Window) {
		frame := window.Frame{Function: strings.Repeat("f", 1000), File: strings.Repeat("f", 1000)}
		w.OOMKills = slices.Repeat([]window.OOMKill{{Stack: slices.Repeat([]window.Frame{frame}, 128)}}, 8)
	})
	// Its checksum holds and its contents do not, which spares the test the decoding.
	bulky.Record = resealed(bulky.Record[:40])
	if _, _, err := window.Gather(filed("box", slices.Repeat([]windowtest.Stored{bulky}, 70)...), nil); !errors.Is(err, window.ErrTooMuch) {
		t.Errorf("140 MB of windows give %v", err)
	}
}

func resealed(start []byte) []byte {
	binary.LittleEndian.PutUint32(start[9:], uint32(len(start)-13))
	binary.LittleEndian.PutUint32(start[4:], crc32.ChecksumIEEE(start[8:]))
	return start
}

func TestRollUpConservesEverySumAndSupersedesItsParts(t *testing.T) {
	for seed := range uint64(8) {
		random, agent := rand.New(rand.NewPCG(seed, 9)), windowtest.NewAgent(t, seed)
		var originals, rolled []*window.Window
		var records [][]byte
		for range 32 {
			if random.IntN(10) == 0 && seed > 0 {
				agent.Pause(time.Minute)
			}
			stored := agent.Busy(1 + random.IntN(20))
			originals, records = append(originals, stored.Window), append(records, stored.Record)
		}
		blocks, err := window.RollUp(records)
		if err != nil || len(blocks) == 0 || seed == 0 && len(blocks) != 1 {
			t.Fatalf("seed %d: %d blocks, and %v", seed, len(blocks), err)
		}
		for _, b := range blocks {
			w, err := window.Decode(b.Record)
			if err != nil || windowtest.SumOf(w) != windowtest.SumOf(originals[b.First:b.End]...) {
				t.Fatalf("seed %d: the block from %d has other sums than its parts: %v", seed, b.First, err)
			}
			rolled = append(rolled, w)
		}
		stream := window.Resolve(append(rolled, originals...))[0]
		if windowtest.SumOf(stream.Windows...) != windowtest.SumOf(originals...) || stream.Missing != 0 || stream.Branches != 1 {
			t.Errorf("seed %d: blocks and originals together give %d missing and %d branches", seed, stream.Missing, stream.Branches)
		}
	}
}

func TestWhatWasLeftOutIsNotLost(t *testing.T) {
	agent := windowtest.NewAgent(t, 2)
	all := []windowtest.Stored{agent.Busy(9), agent.Busy(9), agent.Busy(9), agent.Busy(9)}
	for opens, missing := range map[bool]uint64{false: 3, true: 1} {
		stored := filed("box", all[1], all[3])
		stored[0].Opens, stored[0].Skew = opens, time.Hour
		if !opens {
			stored = stored[1:]
		}
		streams, _, _ := window.Gather(stored, func(*window.Window) bool { return false })
		if s := streams[0]; s.Missing != missing || opens && (s.Lost.CPU != all[2].CPU() || s.Windows[0].Start != all[1].Start.Add(time.Hour)) {
			t.Errorf("with Opens at %v, %d are missing and %v is lost", opens, s.Missing, s.Lost.CPU)
		}
	}
}

package window

import (
	"math/bits"

	"github.com/sandprof/sandprof/internal/record"
)

// Block is a record that stands for those from First up to End.
type Block struct {
	Record     []byte
	First, End int
}

// RollUp merges what it can of one stream's records, given in order, into blocks that are nested
// in or apart from any others. It reads each record once, which Merge in pairs would not.
func RollUp(records [][]byte) (blocks []Block, err error) {
	heads := make([]*Window, len(records))
	for i, stored := range records {
		if heads[i], err = DecodeHead(stored); err != nil {
			return nil, err
		}
	}
	type piece struct {
		*Window
		first, end int
	}
	var pieces []piece
	for i, w := range heads {
		later := piece{w, i, i + 1}
		beforeBreak := w.Last || i+1 < len(heads) && heads[i+1].AfterBreak && heads[i+1].Parent == w.LastID()
		for ; len(pieces) > 0; pieces = pieces[:len(pieces)-1] {
			earlier := pieces[len(pieces)-1]
			mask := uint64(1)<<bits.Len64(earlier.Seq^(later.NextSeq()-1)) - 1
			if later.NextSeq()&mask != 0 && !beforeBreak {
				break
			}
			merged, err := Merge(earlier.Window, later.Window)
			if err != nil {
				break
			}
			later = piece{merged, earlier.first, later.end}
		}
		pieces = append(pieces, later)
	}
	for _, p := range pieces {
		if p.end-p.first > 1 {
			stored, err := encodeWithStacks(p.Window, records[p.first:p.end])
			if err != nil {
				return nil, err
			}
			blocks = append(blocks, Block{stored, p.first, p.end})
		}
	}
	return blocks, nil
}

func encodeWithStacks(block *Window, records [][]byte) ([]byte, error) {
	sum := newStackSum()
	for _, stored := range records {
		_, stacks, err := record.Unpack(stored)
		if err == nil && len(stacks) > 0 {
			err = withTables(stacks, sum.add)
		}
		if err != nil {
			return nil, err
		}
	}
	stacks, renamed := sum.profile(), map[string]string{}
	if _, crowded := block.Programs[OtherPrograms]; crowded && stacks != nil {
		for _, function := range stacks.Function {
			if _, kept := block.Programs[function.Name]; !kept {
				renamed[function.Name] = OtherPrograms
			}
		}
	}
	block.Stacks = foldStacks(mergedStacks, renamed, stacks)
	return Encode(block)
}

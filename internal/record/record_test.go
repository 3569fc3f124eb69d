package record

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestTheDictionaryIsFrozen(t *testing.T) {
	if got := crc32.ChecksumIEEE([]byte(dictionary)); got != 0x698b0129 || Version != 1 {
		t.Errorf("version %d has a dictionary with checksum %#x; stored records need the old one", Version, got)
	}
}

func TestSectionsOfAnyContentComeBack(t *testing.T) {
	noise := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	tables := append(bytes.Repeat([]byte("\x12\x02ab"), 2000), bytes.Repeat([]byte("\x22\x01c"), 2000)...)
	for _, profile := range [][]byte{nil, noise[:10], noise[:ownCodesFrom-1], noise, tables, append(tables, "\x22\x7f"...)} {
		packed, err := Pack([]byte("{}"), profile)
		if err != nil {
			t.Fatal(err)
		}
		if json, got, err := Unpack(packed); err != nil || string(json) != "{}" || !bytes.Equal(got, profile) {
			t.Errorf("%d bytes came back as %d: %v", len(profile), len(got), err)
		}
	}
}

func TestFalseHeadersAreNotAllChecksummed(t *testing.T) {
	header := binary.LittleEndian.AppendUint32([]byte(magic+"crc!\x01"), 4<<20)
	const count = 500_000
	var scanner Scanner
	_, _ = scanner.Write(bytes.Repeat(header, count))
	if scanner.Finish(); scanner.Damaged != count || scanner.wasted > 1<<28 {
		t.Errorf("%d damaged, after %d bytes were checksummed", scanner.Damaged, scanner.wasted)
	}
}

package agent

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"
)

// randomBits differs between clones of a snapshot, whose own generators are copies of each other.
func randomBits() uint64 {
	var bits [8]byte
	_, _ = unix.Getrandom(bits[:], unix.GRND_NONBLOCK)
	return binary.NativeEndian.Uint64(bits[:]) ^ rand.Uint64() ^ uint64(time.Now().UnixNano()) //nolint:gosec // not a secret
}

func randomName() string {
	return hex.EncodeToString(binary.NativeEndian.AppendUint64(nil, randomBits()))
}

func randomShare() float64 { return float64(uint32(randomBits())) / (1 << 32) }

package profiles

import (
	"bytes"
	"errors"

	"github.com/sandprof/sandprof/internal/jfr"
)

// Recognize returns the decoder for the whole of a file that is not compressed, or nil if it is no profile.
func Recognize(data []byte) Decoder {
	const surveyed = 1 << 20
	start := data[:min(len(data), surveyed)]
	text := bytes.TrimSpace(start)
	switch {
	case jfr.Sniff(start):
		return JFR
	case isMemrayCapture(start):
		return refusal(memrayRaw)
	case isSnapshot(start):
		return snapshot
	case bytes.HasPrefix(start, []byte("PERFILE2")):
		return refusal("perf.data is not read; convert it with: perf script report stackcollapse")
	case isPprof(data):
		return Pprof
	case bytes.HasPrefix(text, []byte("{")) && jsonDecoder(data) != nil:
		return jsonDecoder(data)
	case bytes.HasPrefix(text, []byte("<")) && bytes.Contains(start, []byte("<title>memray")):
		return refusal("Memray's HTML is not read; give the output of: memray transform csv FILE")
	case isMemrayCSV(text):
		return memrayCSV
	case bytes.HasPrefix(text, []byte("heap profile: ")):
		return refusal("this is pprof's old text format; convert it with: go tool pprof -proto FILE")
	case bytes.ContainsRune(start, 0):
		return nil
	case isFolded(start) && hasBareReturn(text), isStatistics(start) && hasBareReturn(text):
		return refusal("its lines end in carriage returns alone; make them line feeds")
	case isFolded(start):
		return Folded
	case isStatistics(start):
		return statistics
	}
	return nil
}

func refusal(reason string) Decoder {
	return func([]byte, Options) (*Profile, error) { return nil, errors.New(reason) }
}

func hasBareReturn(text []byte) bool {
	return bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n')
}

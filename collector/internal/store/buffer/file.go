package buffer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

// A file is header, whose last byte is the format's version, and then entries. docs/formats.md has their layout.
const (
	header = "SPBUF\x01"
	// mark lets a reader find the next entry after damage.
	mark = "\xf5SPE"

	checksumAt, receivedAt, skewAt, opensAt, idSizeAt, recordSizeAt, idAt = 4, 8, 16, 24, 25, 29, 33
)

var order = binary.LittleEndian

func create(path string) (*os.File, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err = file.WriteString(header); err == nil {
		err = dir.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(path))
	}
	return file, nil
}

func appendEntry(data []byte, s *window.Stored) []byte {
	start := len(data)
	data = order.AppendUint64(order.AppendUint64(append(data, mark+"\x00\x00\x00\x00"...), uint64(s.Received)), uint64(s.Skew))
	if data = append(data, 0); s.Opens {
		data[start+opensAt] = 1
	}
	data = order.AppendUint32(order.AppendUint32(data, uint32(len(s.Sandbox))), uint32(len(s.Record)))
	data = append(append(data, s.Sandbox...), s.Record...)
	order.PutUint32(data[start+checksumAt:], crc32.ChecksumIEEE(data[start+receivedAt:]))
	return data
}

// readStart returns when a file's first entry was received, and the file's size.
func readStart(path string) (since window.Instant, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	var start [len(header) + skewAt]byte
	_, _ = io.ReadFull(file, start[:]) // a short one has no entries
	if version := len(header) - 1; string(start[:version]) == header[:version] && start[version] > header[version] {
		return 0, 0, fmt.Errorf("%s: a newer sandprof wrote it", path)
	}
	size, err = file.Seek(0, io.SeekEnd)
	return window.Instant(order.Uint64(start[len(header)+receivedAt:])), size, err
}

func readEntries(path string) (entries []store.Entry, damaged int, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, 1, nil
	}
	for data = bytes.TrimPrefix(data, []byte(header)); len(data) > 0; {
		stored, size := parseEntry(data)
		if size > 0 {
			entries = append(entries, store.Entry{Stored: stored})
		} else {
			skipped, _, _ := bytes.Cut(data[1:], []byte(mark))
			size = 1 + len(skipped)
			damaged += size
		}
		data = data[size:]
	}
	return entries, damaged, err
}

// parseEntry returns a size of 0 unless data begins with a whole one.
func parseEntry(data []byte) (s window.Stored, size int) {
	if len(data) < idAt || !bytes.HasPrefix(data, []byte(mark)) {
		return s, 0
	}
	recordAt := idAt + int(order.Uint32(data[idSizeAt:]))
	size = recordAt + int(order.Uint32(data[recordSizeAt:]))
	if size > len(data) || crc32.ChecksumIEEE(data[receivedAt:size]) != order.Uint32(data[checksumAt:]) {
		return s, 0
	}
	return window.Stored{Record: data[recordAt:size], Arrival: window.Arrival{
		Sandbox: string(data[idAt:recordAt]), Received: window.Instant(order.Uint64(data[receivedAt:])), Skew: time.Duration(order.Uint64(data[skewAt:])), Opens: data[opensAt] == 1,
	}}, size
}

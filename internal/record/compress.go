package record

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"weak"

	quick "github.com/klauspost/compress/flate"
)

// compressor holds about 1 MiB. It is reused through a burst of records, and
// the weak pointer lets the next collection take it.
var compressor struct {
	sync.Mutex
	writer weak.Pointer[flate.Writer]
}

// ownCodesFrom is the profile size from which it pays to give the JSON and each
// of the profile's tables a deflate block, and so Huffman codes, of its own.
const ownCodesFrom = 4 << 10

// Pack makes the record of two sections.
func Pack(json, profile []byte) ([]byte, error) { return pack(json, profile, deflate) }

// PackQuickly makes a larger one, whose bytes may differ in another release.
func PackQuickly(json, profile []byte) ([]byte, error) { return pack(json, profile, deflateQuickly) }

func pack(json, profile []byte, deflate func(out io.Writer, json, profile []byte) error) ([]byte, error) {
	if len(json) > MaxJSON || len(profile) > MaxProfile {
		return nil, fmt.Errorf("sections of %d and %d bytes are over the limits of %d and %d",
			len(json), len(profile), MaxJSON, MaxProfile)
	}
	head := make([]byte, headerSize, 512)
	head = binary.AppendUvarint(head, uint64(len(json)))
	head = binary.AppendUvarint(head, uint64(len(profile)))
	out := bytes.NewBuffer(head)
	if err := deflate(out, json, profile); err != nil {
		return nil, fmt.Errorf("compress: %w", err)
	}
	seal(out.Bytes())
	return out.Bytes(), nil
}

func deflate(out io.Writer, json, profile []byte) (err error) {
	compressor.Lock()
	defer compressor.Unlock()
	writer := compressor.writer.Value()
	if writer != nil {
		writer.Reset(out)
	} else {
		if writer, err = flate.NewWriterDict(out, flate.DefaultCompression, []byte(dictionary)); err != nil {
			return err
		}
		compressor.writer = weak.Make(writer)
	}
	_, err = writer.Write(json)
	for large := len(profile) >= ownCodesFrom; len(profile) > 0 && err == nil; {
		size := len(profile)
		if large {
			size, err = tableSize(profile), writer.Flush()
		}
		if err == nil {
			_, err = writer.Write(profile[:size])
		}
		profile = profile[size:]
	}
	return errors.Join(err, writer.Close())
}

var quickCompressors sync.Pool

func deflateQuickly(out io.Writer, json, profile []byte) error {
	writer, reused := quickCompressors.Get().(*quick.Writer)
	if !reused {
		writer, _ = quick.NewWriter(out, quick.BestSpeed) // the level is valid
	}
	defer quickCompressors.Put(writer)
	writer.Reset(out)
	_, jsonErr := writer.Write(json)
	_, profileErr := writer.Write(profile)
	return errors.Join(jsonErr, profileErr, writer.Close())
}

// tableSize returns the length of a profile's first table, that is of a run of
// fields with one tag, together with any shorter ones before it.
func tableSize(profile []byte) (size int) {
	const delimited, leastTable = 2, 256
	for tag := profile[0]; size < len(profile) && (profile[size] == tag || size < leastTable); {
		tag = profile[size]
		length, lengthSize := binary.Uvarint(profile[size+1:])
		if tag&7 != delimited || lengthSize <= 0 || length > uint64(len(profile)) {
			return len(profile)
		}
		size += 1 + lengthSize + int(length)
	}
	if len(profile)-size < leastTable {
		return len(profile)
	}
	return size
}

// Unpack returns a record's two sections.
func Unpack(record []byte) (json, profile []byte, err error) {
	s, err := locate(record)
	if err != nil {
		return nil, nil, err
	}
	both, err := s.inflate(s.jsonSize + s.profileSize)
	if err != nil {
		return nil, nil, err
	}
	return both[:s.jsonSize], both[s.jsonSize:], nil
}

// UnpackJSON returns the first section and only the size of the second, at a fraction of the cost.
func UnpackJSON(record []byte) (json []byte, profileSize int, err error) {
	s, err := locate(record)
	if err != nil {
		return nil, 0, err
	}
	json, err = s.inflate(s.jsonSize)
	return json, s.profileSize, err
}

// sections are a record's contents, still compressed.
type sections struct {
	compressed            *bytes.Reader
	jsonSize, profileSize int
}

func locate(record []byte) (sections, error) {
	body, err := payload(record)
	if err != nil {
		return sections{}, err
	}
	in := bytes.NewReader(body)
	jsonSize, jsonErr := binary.ReadUvarint(in)
	profileSize, profileErr := binary.ReadUvarint(in)
	if jsonErr != nil || profileErr != nil || jsonSize > MaxJSON || profileSize > MaxProfile {
		return sections{}, fmt.Errorf("record's sections are over the limits of %d and %d bytes", MaxJSON, MaxProfile)
	}
	return sections{in, int(jsonSize), int(profileSize)}, nil
}

// decompressor is klauspost's, which is quicker than the standard library's. The writer is not, since a window's id depends on its every bit.
type decompressor interface {
	io.Reader
	quick.Resetter
}

var decompressors sync.Pool

// inflate returns the first size bytes, and never decompresses much more.
func (s sections) inflate(size int) ([]byte, error) {
	reader, reused := decompressors.Get().(decompressor)
	if !reused {
		reader, _ = quick.NewReader(s.compressed).(decompressor) // as NewReader documents
	}
	defer decompressors.Put(reader)

	out := make([]byte, size)
	err := reader.Reset(s.compressed, []byte(dictionary))
	if err == nil {
		_, err = io.ReadFull(reader, out)
	}
	if err != nil {
		return nil, fmt.Errorf("decompress record: %w", err)
	}
	if size == s.jsonSize+s.profileSize {
		if n, err := reader.Read(make([]byte, 1)); n > 0 || !errors.Is(err, io.EOF) || s.compressed.Len() > 0 {
			return nil, errors.New("record holds more than its sections")
		}
	}
	return out, nil
}

// Inflated returns the sizes of a record's two sections.
func Inflated(record []byte) (json, profile int, err error) {
	s, err := locate(record)
	return s.jsonSize, s.profileSize, err
}

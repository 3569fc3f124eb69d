package decode

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"mime/multipart"
)

const (
	// maxProfile bounds a profile that is compressed or in a form. A Pyroscope server takes half as much.
	maxProfile = 8 << 20
	maxParts   = 8
	// maxPartHeader is far below what package multipart would buffer.
	maxPartHeader = 16 << 10
)

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

// readAll reads twice, first to measure, so that a bomb takes no memory and a profile no more than its size.
func (d *decoder) readAll(what string, open func() (io.Reader, error)) (data []byte) {
	reader, err := open()
	var size int64
	if err == nil {
		size, err = io.Copy(io.Discard, io.LimitReader(reader, maxProfile+1))
	}
	if size > maxProfile {
		d.tooMany("bytes in "+what, maxProfile)
	}
	if err == nil && d.spend(int(size), "profile") {
		if reader, err = open(); err == nil {
			data = make([]byte, size)
			_, err = io.ReadFull(reader, data)
		}
	}
	if err != nil {
		d.failf("reading %s: %w", what, err)
	}
	return data
}

// inflate undoes one gzip, if there is one.
func (d *decoder) inflate(data []byte) []byte {
	if !isGzip(data) {
		return data
	}
	inflated := d.readAll("the gzipped profile", func() (io.Reader, error) {
		source := bytes.NewReader(data)
		reader, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		// Each further member would cost time and memory, however empty.
		reader.Multistream(false)
		return io.MultiReader(reader, nothingLeft{source}), nil
	})
	if isGzip(inflated) {
		d.failf("the profile is gzipped more than once")
	}
	return inflated
}

type nothingLeft struct{ source *bytes.Reader }

func (n nothingLeft) Read([]byte) (int, error) {
	if n.source.Len() > 0 {
		return 0, errors.New("more data follows it")
	}
	return 0, io.EOF
}

// formProfile returns the part of a multipart body that is named profile, or else after the format, as Java's is.
func (d *decoder) formProfile(boundary, format string) []byte {
	return d.readAll("the form's profile", func() (io.Reader, error) {
		body := &io.LimitedReader{R: bytes.NewReader(d.Body)}
		form := multipart.NewReader(body, boundary)
		for range maxParts {
			body.N = maxPartHeader
			part, err := form.NextRawPart()
			switch {
			case body.N == 0 && err != nil:
				d.tooMany("bytes in a part's header", maxPartHeader)
				return nil, err
			case errors.Is(err, io.EOF):
				return nil, errors.New("no part is named profile")
			case err != nil:
				return nil, err
			}
			if body.N = int64(len(d.Body)); part.FormName() == "profile" || part.FormName() == format {
				return part, nil
			}
			if _, err := io.Copy(io.Discard, part); err != nil {
				return nil, err
			}
		}
		d.tooMany("parts in a form", maxParts)
		return nil, d.err
	})
}

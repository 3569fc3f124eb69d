package upload

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/profiles"
)

const (
	pushPath = "/push.v1.PusherService/Push"
	// Package goprofile adds these labels to its name.
	pidLabel, heldLabel, liveLabel = "__pid__", "__heap_held__", "__heap_live__"
	maxParts                       = 8
)

var errLargeBody = fmt.Errorf("%w: a body may have %d MiB at most, once it is unzipped", profiles.ErrTooLarge, maxBody>>20)

// upload is a request to either of Pyroscope's routes.
type upload struct {
	*http.Request
	// size counts the bytes that were read or unzipped.
	size int
}

func (u *upload) isPush() bool { return strings.HasSuffix(u.URL.Path, pushPath) }
func (u *upload) isJSON() bool { return strings.Contains(u.Header.Get("Content-Type"), "json") }

// label reads a number in application{key=value,...}.
func (u *upload) label(key string) int64 {
	_, labels, _ := strings.Cut(strings.TrimSuffix(u.URL.Query().Get("name"), "}"), "{")
	for pair := range strings.SplitSeq(labels, ",") {
		if text, found := strings.CutPrefix(pair, key+"="); found {
			number, _ := strconv.ParseInt(text, 10, 48)
			return number
		}
	}
	return 0
}

// read undoes gzip whether or not it is announced. All that a request has counts towards one limit.
func (u *upload) read(in io.Reader) ([]byte, error) {
	data, err := readUnzipped(in, maxBody-u.size)
	if u.size += len(data); errors.Is(err, errLargeBody) {
		u.size = maxBody
	}
	return data, err
}

func readUnzipped(in io.Reader, most int) ([]byte, error) {
	start := make([]byte, 2)
	n, _ := io.ReadFull(in, start)
	if in = io.MultiReader(bytes.NewReader(start[:n]), in); bytes.Equal(start, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		unzipped.Multistream(false)
		in = unzipped
	}
	data, err := io.ReadAll(io.LimitReader(in, int64(most)+1))
	if len(data) > most {
		return nil, errLargeBody
	}
	return data, err
}

func (u *upload) reports() ([]*report, error) {
	if u.isPush() {
		return u.pushed()
	}
	query := u.URL.Query()
	data, format, cumulative, err := u.profile(query.Get("format"))
	if err != nil {
		return nil, err
	}
	decode, err := profiles.PyroscopeDecoder(format, query)
	if err != nil {
		return nil, err
	}
	rate, _ := strconv.ParseUint(query.Get("sampleRate"), 10, 20)
	profile, err := decode(data, profiles.Options{Memory: maxMemory, Count: profiles.Value{Samples: 1, CPU: time.Second / time.Duration(cmp.Or(rate, 100))}})
	if err != nil {
		return nil, err
	}
	r := newReport(profile)
	if r.held, r.live = u.label(heldLabel), u.label(liveLabel); cumulative {
		r.allocated = nil
	}
	if query.Get("spyName") == "goprofile" && r.source != "" {
		r.source = "Go, uploaded by goprofile"
	}
	return []*report{r}, nil
}

func newReport(profile *profiles.Profile) *report {
	r := &report{profile: profile, allocated: func(stack profiles.Stack) int64 { return stack.Allocated }}
	if profile.Total.CPU > 0 {
		r.source = "uploaded by a Pyroscope SDK"
	}
	return r
}

// profile finds the profile in a body or a form. Older SDKs send allocations as running totals, beside the profile before.
func (u *upload) profile(named string) (data []byte, format string, cumulative bool, err error) {
	form, err := u.MultipartReader()
	if err != nil {
		data, err = u.read(u.Body)
		return data, named, false, err
	}
	for range maxParts {
		part, err := form.NextRawPart()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, "", false, err
		}
		switch part.FormName() {
		case "profile":
			format = cmp.Or(named, "pprof")
			data, err = u.read(part)
		case "jfr":
			format = "jfr"
			data, err = u.read(part)
		case "prev_profile":
			cumulative = true
		}
		if err != nil {
			return nil, "", false, err
		}
	}
	if format == "" {
		return nil, "", false, errors.New("no part of the form is named profile or jfr")
	}
	return data, format, cumulative, nil
}

func (u *upload) pushed() (reports []*report, err error) {
	body, err := u.read(u.Body)
	if err != nil {
		return nil, err
	}
	raws, err := profiles.Pushed(body, u.isJSON())
	left := maxMemory
	for _, raw := range raws {
		if bytes.HasPrefix(raw, []byte{0x1f, 0x8b}) {
			if raw, err = u.read(bytes.NewReader(raw)); err != nil {
				return nil, err
			}
		}
		profile, err := profiles.Pprof(raw, profiles.Options{Memory: left})
		if err == nil {
			reports, left = append(reports, newReport(profile)), left-profile.Size()
		} else if !errors.Is(err, profiles.ErrOtherKind) {
			return nil, err
		}
	}
	return reports, err
}

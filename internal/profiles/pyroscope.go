package profiles

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/url"
	"strings"
)

// PyroscopeDecoder returns the decoder for a format of Pyroscope's /ingest.
func PyroscopeDecoder(format string, query url.Values) (Decoder, error) {
	var decode Decoder
	switch format {
	case "pprof":
		return Pprof, nil
	case "jfr":
		return JFR, nil
	case "":
		decode = func(data []byte, options Options) (*Profile, error) {
			if isPprof(data) {
				return Pprof(data, options)
			} else if !CountsCPU(query) {
				return nil, ErrOtherKind
			}
			return Folded(data, options)
		}
		return decode, nil
	case "folded", "collapsed", "groups":
		decode = Folded
	case "lines":
		decode = lines
	case "trie":
		decode = trie
	default:
		return nil, fmt.Errorf("format %.32q is not read: send pprof, jfr, folded, lines or trie", format)
	}
	if !CountsCPU(query) {
		return nil, ErrOtherKind
	}
	return decode, nil
}

// CountsCPU reports whether the bare counts of an upload are of CPU. A client may end its name with the kind of profile.
func CountsCPU(query url.Values) bool {
	name, _, _ := strings.Cut(query.Get("name"), "{")
	name = strings.TrimSpace(name)
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		switch name[dot+1:] {
		case "wall", "alloc_objects", "alloc_space", "inuse_objects", "inuse_space", "goroutines",
			"mutex_count", "mutex_duration", "block_count", "block_duration", "lock_count", "lock_duration":
			return false
		}
	}
	return cmp.Or(query.Get("units"), "samples") == "samples"
}

// trie reads folded stacks that share their prefixes. A node is its text, its count and its number of children, which follow.
func trie(data []byte, options Options) (*Profile, error) {
	type level struct {
		length int
		left   uint64
	}
	p, unit := newProfile("trie", data, options), options.Count
	number := func() uint64 {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			p.failf(cutShort)
		}
		data = data[max(size, 0):]
		return n
	}
	var path, text []byte
	for open := []level{{0, 1}}; len(open) > 0 && p.spend(16); {
		top := &open[len(open)-1]
		if top.left == 0 {
			open = open[:len(open)-1]
			continue
		}
		size := number()
		if top.left--; size > uint64(len(data)) {
			p.failf(cutShort)
			break
		}
		path, data = append(path[:top.length], data[:size]...), data[size:]
		if count := number(); count > 0 && p.spend(2*len(path)) {
			text = fmt.Appendf(text, "%s %d\n", path, count)
		}
		open = append(open, level{len(path), number()})
	}
	p.steps += len(text)
	p.folded(text, unit, true, false)
	return p.finish()
}

// Pushed returns the pprof files in a request to Pyroscope's push.v1 service. They may be gzipped.
func Pushed(body []byte, isJSON bool) (raws [][]byte, err error) {
	const mostProfiles, series, samples, rawProfile = 64, 1, 2, 1
	p := newProfile("push request", body, Options{})
	keep := func(raw []byte) {
		if raws = append(raws, raw); len(raws) > mostProfiles {
			p.failf("%w: it has more than %d profiles", ErrTooLarge, mostProfiles)
		}
	}
	if isJSON {
		p.pushedJSON(body, keep)
	} else {
		p.visit(body, keep, series, samples, rawProfile)
	}
	if p.err != nil {
		return nil, p.err
	}
	return raws, nil
}

// visit follows a path of field ids.
func (p *Profile) visit(message []byte, keep func([]byte), path ...int) {
	if len(path) == 0 {
		keep(message)
		return
	}
	for f := range p.fields(message) {
		if int(f.ID) == path[0] {
			p.visit(f.Data, keep, path[1:]...)
		}
	}
}

// pushedJSON picks out the one key that matters, since a tree of all the rest could take far more memory than the body.
func (p *Profile) pushedJSON(body []byte, keep func([]byte)) {
	for _, key := range [...]string{`"rawProfile"`, `"raw_profile"`} {
		for _, rest, found := bytes.Cut(body, []byte(key)); found && p.err == nil; _, rest, found = bytes.Cut(rest, []byte(key)) {
			value, isKey := bytes.CutPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(":"))
			if !isKey {
				continue
			}
			value, _, _ = bytes.Cut(bytes.TrimLeft(value, " \t\r\n\""), []byte(`"`))
			raw, err := base64.StdEncoding.AppendDecode(nil, bytes.ReplaceAll(value, []byte(`\/`), []byte("/")))
			if keep(raw); err != nil {
				p.failf("a profile is not in base64")
			}
		}
	}
}

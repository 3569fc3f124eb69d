package stats

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strconv"
)

func (s *Source) kata(f *Figures, sockets bool) {
	if !sockets {
		return
	}
	var err error
	// The shim in Go keeps its socket in the first, and that in Rust in the second.
	for _, folder := range []string{"/run/vc/sbs", "/run/kata"} {
		socket := s.view.Host(path.Join(folder, s.name, "shim-monitor.sock"))
		if err = get(socket, "/metrics", func(body io.Reader) error { return readKata(body, f) }); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		f.fail("the metrics of Kata's shim", err)
	}
}

// readKata takes what the guest's agent says of memory from Prometheus text.
func readKata(text io.Reader, f *Figures) error {
	items := map[string]string{"mem_total": guestTotal, "mem_free": guestFree, "mem_available": guestUsable, "cached": guestCache}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		line, wanted := bytes.CutPrefix(lines.Bytes(), []byte("kata_guest_meminfo{"))
		if !wanted {
			continue
		}
		_, item, _ := bytes.Cut(line, []byte(`item="`))
		item, _, _ = bytes.Cut(item, []byte(`"`))
		name := items[string(item)]
		// A time may follow the value.
		if words := bytes.Fields(line[bytes.LastIndexByte(line, '}')+1:]); len(words) > 0 && name != "" {
			if value, err := strconv.ParseFloat(string(words[0]), 64); err == nil {
				add(f.Levels, name, value)
			}
		}
	}
	return lines.Err()
}

package stats

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestWhichMonitorIsUsed(t *testing.T) {
	for flags, want := range map[string]string{
		"-qmp unix:/a,server,nowait -qmp unix:/b,server=on,wait=off": "/b",
		"-qmp unix:path=/a,server=on,wait=off":                       "/a",
		"-qmp unix:/a,server=on":                                     "",
		"-qmp unix:/a":                                               "",
		"-qmp tcp:localhost:4444,server=on,wait=off":                 "",
		"-monitor unix:/a,server=on,wait=off":                        "",

		"-chardev socket,id=m,path=/a,server=on,wait=off -mon m,mode=control":      "/a",
		"-chardev socket,id=m,path=/a,server=on,wait=off -qmp chardev:m":           "/a",
		"-chardev socket,id=m,path=/a,server=on,wait=off -mon chardev=m":           "",
		"-chardev socket,id=m,fd=9,server=on,wait=off -mon chardev=m,mode=control": "",
	} {
		if got := qmpSocket(strings.Fields("qemu " + flags)); got != want {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func TestQEMURAM(t *testing.T) {
	for size, want := range map[string]float64{"": 128 << 20, "512": 512 << 20, "1.5g": 3 << 29, "4096k": 4 << 20} {
		if got := qemuRAM(size); got != want {
			t.Errorf("%q: got %v, want %v", size, got, want)
		}
	}
}

// speaker says its text whatever it is told.
func speaker(text string) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{strings.NewReader(text), io.Discard}
}

func FuzzAnswers(f *testing.F) {
	f.Add(`{"QMP":{}}{"return":{}}{"event":"STOP"}{"return":[{"stats":{"rd_bytes":1}}]}{"return":[]}{"return":{"actual":1}}{"return":{"base-memory":2}}{"error":{}}`)
	f.Add(`{"success":true,"result":{"snapshot":{"data":[{"metric":{"name":"unimplemented_syscalls"},"val":{"int":-1}}]}}}`)
	f.Add(`{"utc_timestamp_ms":1,"block":{"read_bytes":1e300}}` + "\n")
	f.Add(`kata_guest_meminfo{item="cached"} NaN`)
	f.Add("-qmp unix:a,server,nowait")
	f.Fuzz(func(t *testing.T, text string) {
		figures := &Figures{Counts: map[string]int64{}, Levels: map[string]int64{}}
		_ = askQEMU(speaker(text), figures)
		_ = exportMetrics(speaker(text), figures)
		_ = readKata(strings.NewReader(text), figures)
		qmpSocket(strings.Split("qemu "+text, " "))
		add(figures.Levels, RAM, qemuRAM(text))
		var file metricsFile
		if done := file.sum(strings.NewReader(text), time.UnixMilli(0)); done > int64(len(text)) {
			t.Errorf("%d bytes were read", done)
		}
		for _, values := range []map[string]int64{figures.Counts, figures.Levels, file.sums} {
			for name, value := range values {
				if value < 0 || value > 2*largestFigure {
					t.Errorf("%s is %d", name, value)
				}
			}
		}
	})
}

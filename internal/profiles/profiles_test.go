package profiles

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandprof/sandprof/window"
)

const testMemory = 8 << 20

func read(text string) (*Profile, error) {
	decode := Recognize([]byte(text))
	if decode == nil {
		return nil, errors.New("not recognised")
	}
	return decode([]byte(text), Options{Memory: testMemory})
}

func show(p *Profile) string {
	var out strings.Builder
	for s := range p.Stacks {
		fmt.Fprint(&out, "\n", s.Program)
		for _, f := range slices.Backward(s.Frames) {
			if fmt.Fprint(&out, ";", f.Function); f.File != "" {
				fmt.Fprintf(&out, "@%s:%d", f.File, f.Line)
			}
		}
		if s.CPU != 0 {
			fmt.Fprint(&out, " cpu=", s.CPU)
		}
		if s.Wait != 0 {
			fmt.Fprint(&out, " wait=", s.Wait)
		}
		if s.Allocated != 0 || s.Held != 0 {
			fmt.Fprintf(&out, " bytes=%d/%d", s.Held, s.Allocated)
		}
	}
	return strings.TrimPrefix(out.String(), "\n")
}

// pprofOf has one sample, whose leaf has no function. Types are kind/unit, and the first is also the period's.
func pprofOf(types string, values ...int64) string {
	mapping := &profile.Mapping{ID: 1, Start: 0x1000, Limit: 0x2000, Offset: 0x100, File: "/bin/app", BuildID: "ab"}
	outer, inlined := &profile.Function{ID: 1, Name: "main", Filename: "m.go"}, &profile.Function{ID: 2, SystemName: "inlined"}
	stack := []*profile.Location{{ID: 7, Mapping: mapping, Address: 0x1010}, {ID: 9, Line: []profile.Line{{Function: inlined}, {Function: outer, Line: 3}}}}
	p := &profile.Profile{
		Mapping: []*profile.Mapping{mapping}, Function: []*profile.Function{outer, inlined}, Location: stack,
		Sample: []*profile.Sample{{Location: stack, Value: values}}, Period: 5,
	}
	for name := range strings.FieldsSeq(types) {
		kind, unit, _ := strings.Cut(name, "/")
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: kind, Unit: unit})
	}
	p.PeriodType, p.SampleType = p.SampleType[0], p.SampleType[1:]
	var out bytes.Buffer
	_ = p.WriteUncompressed(&out)
	return out.String()
}

const (
	pprofStack = "app;main@m.go:3;inlined;app+0x110@/bin/app#ab@100:0 "
	sharedAB   = `{"shared":{"frames":[{"name":"a","file":"x.py","line":2},{"name":"b","col":null}]},"profiles":[`
	v8Nodes    = `{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"},"children":[2,3]},` +
		`{"id":2,"hitCount":3,"callFrame":{"url":"file:///a%20b.js","lineNumber":4},"children":[1]},{"id":3,"hitCount":1,"callFrame":{"functionName":"(idle)"}}],`
	csvHeader = "allocator,num_allocations,size,tid,thread_name,stack_trace\r\n"
	// Two traces of 2 GiB and 9 bytes, which share a traceback.
	smallSnapshot = "\x80\x05\x8c\x0btracemalloc\x8c\x08Snapshot\x93)\x81}(\x8c\x06traces\x8c\x01m\x8c\x01c\x93)\x81}\x8c\x07_traces](" +
		"(K\x00\x8a\x05\x00\x00\x00\x80\x00\x8c\x06d/a.pyK\x03\x86\x8c\x04b.pyM\x00\x01\x86\x86\x94K\x02tK\x00K\x09h\x00\x87esb\x8c\x0ftraceback_limitK\x02ub."
)

func goodFiles() []struct{ file, want, note string } {
	return []struct{ file, want, note string }{
		{pprofOf("cpu/ms samples/count cpu/nanoseconds", 2, 30), pprofStack + "cpu=30ns", "no function"},
		{pprofOf("cpu/ms samples/count", 2), pprofStack + "cpu=10ms", ""},
		{pprofOf("x/y samples/count", 2), pprofStack + "cpu=20ms", "100 Hz"},
		{pprofOf("wall/ms sample/count wall/ms cpu/ms", 2, 30, 10), pprofStack + "cpu=10ms wait=20ms", ""},
		{pprofOf("wallclock/ms samples/count", 2), pprofStack + "wait=10ms", "--type wall"},
		{pprofOf("space/bytes alloc_objects/count alloc_space/bytes inuse_space/bytes", 1, 90, -8), pprofStack + "bytes=-8/90", ""},

		{"# remark\r\n\r\na (x.py:2);b_[j] 2\r\na (x.py:2);b_[i]\t0.5", ";a@x.py:2;b cpu=25ms", "100 Hz"},
		{`process 7:"sh -c a;b";process 8:"/bin/python3 --key=secret";f (<string>:1) 1`, "python3;f@<string>:1 cpu=10ms", ""},
		{"cc1;a\\x3bb (x.c) 2000000\n[lost] 3000000\n", "cc1;a;b@x.c:0 cpu=2ms\n[lost] cpu=3ms", "nanoseconds"},
		{strings.Repeat("a;", 2000) + " 1", strings.Repeat(";a", maxDepth-1) + ";[truncated] cpu=10ms", ""},

		{sharedAB + `{"type":"sampled","unit":"seconds","samples":[[0,1],[0,1],[]],"weights":[0.01,0.02,1]}]}`, ";a@x.py:2;b cpu=30ms\n cpu=1s", "taken for CPU"},
		{sharedAB + `{"type":"sampled","unit":"bytes","samples":[[1]],"weights":[7]}]}`, ";b bytes=7/0", ""},
		{sharedAB + `{"type":"evented","unit":"none","events":[{"type":"O","frame":0,"at":1},{"type":"O","frame":1,"at":2},` +
			`{"type":"C","frame":1,"at":5},{"type":"C","frame":0,"at":6}]}]}`, ";a@x.py:2 cpu=20ms\n;a@x.py:2;b cpu=30ms", "100 Hz"},

		{v8Nodes + `"startTime":100,"endTime":200,"samples":[2,3,2,2],"timeDeltas":[10,20,30,-5]}`, ";(anonymous)@/a b.js:5 cpu=60µs\n;(idle) wait=30µs", "wall clock"},
		{v8Nodes + `"startTime":100,"endTime":200}`, ";(anonymous)@/a b.js:5 cpu=75µs\n;(idle) wait=25µs", ""},
		{`{"head":{"callFrame":{"functionName":"(root)"},"children":[{"callFrame":{"functionName":"f"},"selfSize":64}]}}`, ";f bytes=64/0", ""},

		{csvHeader + "MALLOC,1,768,1,0x1,\"operator|<a, b>;x.cc;3|main;w.py;7\"\r\nMMAP,1,5,1,0x1,\r\n", "python;main@w.py:7;operator|<a, b>@x.cc:3 bytes=768/0\npython bytes=5/0", "peak"},
		{"\nStack_Trace; Size ;Num_Allocations;Allocator\n\"main;w.py;7\";768;1;MALLOC\n;;;\n \n", "python;main@w.py:7 bytes=768/0", "peak"},
		{strings.ReplaceAll(csvHeader+"MMAP,1,5,1,,\n", ",", "\t"), "python bytes=5/0", "peak"},
		{`{"costs":[{"unit":"bytes"}],"events":[{"callchain":[0,1],"cost":[9]}],"functions":[{"name":"f"},{"name":"g"}]}`, "python;g;f bytes=9/0", "peak"},
		{`{"total_bytes_allocated":10,"top_allocations_by_size":[{"location":"f:C:\\w.py:3","size":7}]}`, "python;f@C:\\w.py:3 bytes=0/7\npython;[truncated] bytes=0/3", "callers"},
		{smallSnapshot, "python;b.py:256@b.py:256;a.py:3@d/a.py:3 bytes=2147483657/0", ""},
		{"[ Top 10 ]\nd/a.py:3: size=1.5 KiB (+2 B), count=8 (+1), average=2 B\n", "python;a.py:3@d/a.py:3 bytes=1536/0", "rounded"},
	}
}

func TestEachFormat(t *testing.T) {
	for _, c := range goodFiles() {
		p, err := read(c.file)
		if err != nil {
			t.Errorf("%.60q: %v", c.file, err)
		} else if show(p) != c.want || !strings.Contains(fmt.Sprint(p.Notes), c.note) {
			t.Errorf("%.60q gives\n%s\nwith %v, want\n%s", c.file, show(p), p.Notes, c.want)
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	cpu := pprofOf("cpu/ms cpu/ms", 1)
	for file, cause := range map[string]string{
		"import time\nprint(1)\n":             "not recognised",
		"step 1\nstep 2\n":                    "not recognised",
		`{"log":"nodes","x":{"profiles":[]}}`: "not recognised",
		cpu[:len(cpu)/2]:                      "cut short",
		pprofOf("cpu/ms cpu/ms", -1):          "--diff",
		pprofOf("cpu/ms cpu/s", 1<<60):        "too great",
		pprofOf("a/b goroutine/count", 1):     `counts "goroutine"`,
		pprofOf("cpu/ms cpu/ms", 1, 2):        "2 values",
		"a;b 1\na;c 1,200\n":                  `line 2 does not end with a count`,
		"a;b 1 2\na;c 3 4\n":                  "--diff",
		sharedAB:                              "cut short",
		sharedAB + `{"type":"sampled","unit":"s","samples":[[2]],"weights":[1]}]}`: "frame 2 is not",
		sharedAB + `{"type":"sampled","unit":"s","samples":[[1]]}]}`:               "0 weights",
		sharedAB + `{"type":"evented","unit":"s","events":[{"type":"C"}]}]}`:       "event 0",
		v8Nodes + `"samples":[9],"timeDeltas":[1]}`:                                "node 9",
		csvHeader + "MALLOC,1,1 kB,1,0x1,\n":                                       "line 2",
		csvHeader + "MALLOC,1\n":                                                   "line 2 has 2 fields",
		csvHeader + "Total,,9,,,\n":                                                "row of totals",
		"a;b 1\ra;c 2\r":                                                           "carriage returns",
		"memray\x00\x0c":                                                           "memray transform csv",
		smallSnapshot[:100]:                                                        "cut short",
		"\x80\x05\x8c\x0btracemalloc\x8c\x06system\x93)R.":                         "opcode 0x52",
		"FLR\x00\x00\x02\x00\x01":                                                  "JFR: ",
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.60q gives %v, want %q", file, err, cause)
		}
	}
}

func TestHostileFilesStayWithinTheirMemory(t *testing.T) {
	const size = 2 << 20
	many := func(part string) string { return strings.Repeat(part, size/len(part)) }
	cpu := pprofOf("cpu/ms cpu/ms", 1)
	var distinct strings.Builder
	for i := 0; distinct.Len() < size; i++ {
		fmt.Fprintf(&distinct, "%d;a;a;a;a;a;a;a;a 1\n", i)
	}
	for _, file := range []string{
		cpu + many("\x32\x00"), cpu + many("\x22\x00"), distinct.String(), smallSnapshot[:15] + many("N"), smallSnapshot[:15] + many("("),
		`{"nodes":[` + many("{},") + "{}]}", `{"nodes":[` + many("0,") + "0]}", `{"head":{"children":[` + many("0,") + "0]}}",
		sharedAB + many("null,") + "null]}", csvHeader + many(","),
	} {
		var before, after runtime.MemStats
		data := []byte(file)
		runtime.ReadMemStats(&before)
		_, err := Recognize(data)(data, Options{Memory: testMemory})
		// Growing a list leaves garbage.
		if runtime.ReadMemStats(&after); !errors.Is(err, ErrTooLarge) || after.TotalAlloc-before.TotalAlloc > 3*testMemory {
			t.Errorf("%.40q took %d KiB, and gave %v", file, (after.TotalAlloc-before.TotalAlloc)>>10, err)
		}
	}
}

func TestALargeProfileLosesNoStack(t *testing.T) {
	const stacks, sites = 17_000, 300
	p := newProfile("test", make([]byte, stacks), Options{Memory: 64 << 20})
	for i := range stacks {
		at := p.under(p.program(""), []*window.Frame{p.frame(window.Frame{Function: fmt.Sprint("f", i)}), p.frame(window.Frame{Function: fmt.Sprint("g", i%100)})})
		if p.add(at, Value{CPU: time.Millisecond}); i < sites {
			p.add(at, Value{Held: 1, Allocated: 2})
		}
	}
	var windows []*window.Window
	// A repeat has another time, and still counts once.
	for _, saved := range []time.Time{time.Unix(18e8, 0), time.Unix(19e8, 0)} {
		for _, w := range p.Windows(Origin{Sandbox: window.Sandbox{ID: "box"}, Program: "app", Saved: saved}) {
			windows = append(windows, stored(t, w))
		}
	}
	var gotStacks, gotSites int
	var cpu time.Duration
	for _, w := range window.Resolve(windows)[0].Windows {
		gotStacks, gotSites, cpu = gotStacks+len(w.Stacks.Sample), gotSites+len(w.Allocations), cpu+w.CPU()
	}
	if gotStacks != stacks || gotSites != sites || cpu != stacks*time.Millisecond {
		t.Errorf("got %d stacks, %d sites and %v", gotStacks, gotSites, cpu)
	}
}

func stored(t *testing.T, w *window.Window) *window.Window {
	record, err := window.Encode(w)
	if err == nil {
		w, err = window.Decode(record)
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]Value{
		"50": {Samples: 1, CPU: 2e7}, "1 kHz": {Samples: 1, CPU: 1e6}, "us": {CPU: 1e3}, "Bytes": {Held: 1}, "wall:50ms": {Wait: 5e7}, "0": {}, "apples": {},
	} {
		if got, err := ParseUnit(text); got != want || (err != nil) != (want == Value{}) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func nested(data []byte, ids ...protowire.Number) []byte {
	for _, id := range slices.Backward(ids) {
		data = protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), data)
	}
	return data
}

func TestPushRequests(t *testing.T) {
	for isJSON, body := range map[bool][]byte{
		false: append(nested([]byte("label"), 1, 1, 1), nested([]byte("raw"), 1, 2, 1)...),
		true:  fmt.Appendf(nil, `{"series":[{"labels":[{"name":"rawProfile"}],"samples":[{"rawProfile": %q}]}]}`, base64.StdEncoding.EncodeToString([]byte("raw"))),
	} {
		if raws, err := Pushed(body, isJSON); err != nil || len(raws) != 1 || string(raws[0]) != "raw" {
			t.Errorf("%q gives %q, %v", body, raws, err)
		}
	}
}

func FuzzFiles(f *testing.F) {
	for _, c := range goodFiles() {
		f.Add([]byte(c.file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := read(string(data)); err == nil {
			var cpu time.Duration
			for _, w := range p.Windows(Origin{Program: "app", Saved: time.Unix(18e8, 0)}) {
				cpu += stored(t, w).CPU()
			}
			if cpu != p.Total.CPU {
				t.Errorf("windows have %v of %v", cpu, p.Total.CPU)
			}
		}
	})
}

func FuzzUploads(f *testing.F) {
	f.Add([]byte("\x00\x00\x01\x02a;\x00\x02\x01b\x01\x00\x01c\x02\x00"))
	f.Add([]byte(pprofOf("cpu/ms cpu/ms", 1)))
	f.Add(nested([]byte(`"rawProfile":"YQ=="`), 1, 2, 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Pushed(data, false)
		_, _ = Pushed(data, true)
		for _, format := range []string{"", "pprof", "jfr", "lines", "trie"} {
			decode, _ := PyroscopeDecoder(format, url.Values{})
			if p, err := decode(data, Options{Memory: testMemory, Count: Value{CPU: 1}}); err == nil && p.Size() > testMemory {
				t.Errorf("%s took %d bytes", format, p.Size())
			}
		}
	})
}

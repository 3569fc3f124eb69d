package decode

import (
	"bytes"
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	pproflib "github.com/google/pprof/profile"
	client "github.com/grafana/pyroscope-go"

	"github.com/sandprof/sandprof/exporters/pyroscope"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

//go:noinline
func burn() {
	var sum [32]byte
	for range 200_000 {
		sum = sha256.Sum256(sum[:])
	}
}

func TestTheRealClientsCPUBecomesStacksAndItsOtherProfilesAreRejected(t *testing.T) {
	address, uploads := capture(t)
	profiler := must(client.Start(client.Config{ApplicationName: "worker", ServerAddress: address, Tags: map[string]string{"sandbox_id": "box", "team": "x"}}))
	defer func() { must(0, profiler.Stop()) }()
	// Samples come by chance, so this works until one has.
	for range 100 {
		burn()
		profiler.Flush(true)
		var results []Result
		var rejected int64
		for _, u := range uploads() {
			result := must(Pyroscope(Request{Body: u.body, Now: time.Now()}, u.query, u.contentType))
			results, rejected = append(results, result), rejected+result.Rejected
		}
		windows := windowsOf(results...)
		if stacks := stacksOf(windows); strings.Contains(stacks, "decode.burn@") && rejected > 0 {
			if w := windows[0]; !strings.HasPrefix(stacks, "box: worker;") || w.Foreign != "pyroscope" || w.Sandbox.Labels["team"] != "x" {
				t.Errorf("got %+v with\n%s", w, stacks)
			}
			return
		}
	}
	t.Errorf("%d uploads gave no stack or no rejection", len(uploads()))
}

func TestAnAgentsExportGivesStacksAloneAndNothingBesideItsWindows(t *testing.T) {
	address, uploads := capture(t)
	exporter := must(pyroscope.New(pyroscope.Config{URL: address}))
	defer exporter.HangUp()
	stored := windowtest.NewAgent(t, 1).Busy(200)
	must(0, exporter.Send(t.Context(), stored.Record, nil))
	u := uploads()[0]
	windows, own := windowsOf(must(Pyroscope(raw(u.body), u.query, u.contentType))), []*window.Window{stored.Window}
	if stacksOf(windows) != stacksOf(own) || windows[0].Sandbox.Tier != "container" {
		t.Errorf("alone, in %+v:\n%s", windows[0].Sandbox, stacksOf(windows))
	}
	if stacksOf(append(windows, own...)) != stacksOf(own) {
		t.Error("it changed the agent's own window")
	}
}

func TestPprofInEveryWrapping(t *testing.T) {
	data := plain(smallPprof())
	want := must(ingest("format=pprof")(raw(data)))
	if got := stacksOf(windowsOf(want)); got != "box: app;main@m.go:3;work 30ms\nother: app;idle 10ms" {
		t.Fatal(got)
	}
	for query, body := range map[string][]byte{
		"format=pprof": zipped(data), "": zipped(data), "from=1800000020&until=1800000030": inForm(data, "profile"),
		"name=app.cpu{ sandbox_id = box }": inForm(zipped(data), "sample_type_config", "profile"),
	} {
		if got, err := ingest(query)(raw(body)); err != nil || !bytes.Equal(got.Items[0].Record, want.Items[0].Record) {
			t.Errorf("%q gives another record, or %v", query, err)
		}
	}

	counts := smallPprof()
	counts.SampleType[1], counts.TimeNanos, counts.Period = &pproflib.ValueType{Type: "wall", Unit: "nanoseconds"}, 0, 1e6
	if w := windowsOf(must(ingest("format=pprof&from=1800000020&until=1800000030")(raw(plain(counts)))))[0]; w.CPU() != 3*time.Millisecond || w.Start != epoch+20e9 {
		t.Errorf("a profile of counts gives %+v", w)
	}
}

func TestFoldedAndLines(t *testing.T) {
	for _, c := range []struct{ query, body, want string }{
		{"", "a;b c 2\r\n\na;b c\t1\nd (x/y.py:12);e (z.py);f (int) 1", "box: app;a;b c 30ms\nbox: app;d@x/y.py:12;e@z.py:0;f (int) 10ms"},
		{"format=lines&sampleRate=10", "a;b\na;b\n", "box: app;a;b 200ms"},
		{"format=folded", string(zipped([]byte("a\xff 1"))), "box: app;a? 10ms"},
		{"", strings.Repeat("é", 600) + " 1", "box: app;" + strings.Repeat("é", 510) + "… 10ms"},
		{"", strings.Repeat("a;", 2000) + " 1", "box: app;" + strings.Repeat("a;", maxDepth) + "[truncated] 10ms"},
		{"name=app.alloc_space{sandbox_id=box}", "a 1", notCPU},
		{"format=trie&sampleRate=50", "\x00\x00\x01\x02a;\x00\x02\x01b\x01\x00\x01c\x02\x00", "box: app;a;b 20ms\nbox: app;a;c 40ms"},
		{"format=speedscope", `{"shared":{"frames":[{"name":"a"}]},"profiles":[{"type":"sampled","unit":"seconds","samples":[[0]],"weights":[2]}]}`, "box: app;a 2s"},
		{"units=bytes", "a 1", notCPU},
		{"name=app", "a 1", noSandbox},
	} {
		if got := must(ingest(c.query)(raw(c.body))); stacksOf(windowsOf(got))+got.Reason != c.want {
			t.Errorf("%q, %.40q gives %q, %q", c.query, c.body, stacksOf(windowsOf(got)), got.Reason)
		}
	}
}

func TestTimesOfAnUpload(t *testing.T) {
	for _, query := range []string{
		"from=1800000050&until=1800000060", "from=1800000050000&until=1800000060000000", "from=1800000050000000000", "until=1800000060", "until=now",
	} {
		if w := windowsOf(must(ingest(query)(raw("a 1"))))[0]; w.Start != epoch+50e9 || w.Wall != 10*time.Second {
			t.Errorf("%s gives %d and %v", query, w.Start, w.Wall)
		}
	}
	retry := raw("a 1")
	retry.Now = now.Add(time.Minute)
	if got := stacksOf(windowsOf(must(ingest("")(raw("a 1"))), must(ingest("")(retry)), must(ingest("")(raw("a 2"))))); got != "box: app;a 30ms" {
		t.Errorf("an upload without a time, its retry and another give %s", got)
	}
}

func TestBadUploadsAreRefused(t *testing.T) {
	edited := func(edit func(*pproflib.Profile)) string {
		p := smallPprof()
		edit(p)
		return string(plain(p))
	}
	good := plain(smallPprof())
	for _, c := range []struct{ query, body, cause string }{
		{"name=", "a 1", "not application{"},
		{"name=a{b=c", "a 1", "not application{"},
		{"name=a{b}", "a 1", "not key=value"},
		{"from=yesterday", "a 1", "not a Unix time"},
		{"from=5", "a 1", "days from now"},
		{"from=1800000050&until=1800000040", "a 1", "lasts -"},
		{"sampleRate=0", "a 1", "sampleRate"},
		{"format=tree", "", `format "tree"`},
		{"format=jfr", string(inForm(good, "jfr")), "JFR: "},
		{"", "a 1\nb -1", "line 2"},
		{"", "a 999999999999999999", "4096 cores"},
		{"", string(inForm(good, "other")), "no part is named profile"},
		{"", string(inForm(good, "profile")[:150]), "unexpected EOF"},
		{"", string(zipped(zipped(good))), "more than once"},
		{"", string(zipped(good)) + string(zipped(nil)), "more data follows"},
		{"", string(zipped(good)[:30]), "unexpected EOF"},
		{"format=pprof", "", "not pprof"},
		{"format=pprof", edited(func(p *pproflib.Profile) { p.Location = nil }), "location 2 is not in"},
		{"format=pprof", edited(func(p *pproflib.Profile) { p.Function = nil }), "function 2 is not in"},
		{"format=pprof", edited(func(p *pproflib.Profile) { p.Sample[0].Value = []int64{1} }), "has 1 values"},
		{"format=pprof", edited(func(p *pproflib.Profile) { p.Sample[0].Value[1] = -1 }), "negative"},
	} {
		_, err := ingest(c.query)(raw(c.body))
		wantInvalid(t, err, c.cause)
	}
}

package upload

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/pprof/profile"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

// transcript is a Sink that writes down what it is told.
type transcript struct{ strings.Builder }

func (*transcript) Seen(int, time.Duration, []*window.Frame) {}
func (s *transcript) Used(frames []*window.Frame, _ int, cpu time.Duration) {
	fmt.Fprintf(s, "%s used %v;", frames[0].Function, cpu)
}
func (s *transcript) Allocated(frames []*window.Frame, size int64) {
	fmt.Fprintf(s, "%s allocated %d;", frames[0].Function, size)
}
func (s *transcript) Heap(_ string, held, live int64)    { fmt.Fprintf(s, "heap %d of %d;", live, held) }
func (s *transcript) Note(_ window.Topic, reason string) { fmt.Fprintf(s, "note: %s;", reason) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pprofOf is gzipped, and has one stack.
func pprofOf(kind string, value int64) []byte {
	function := &profile.Function{ID: 1, Name: "f"}
	stack := []*profile.Location{{ID: 1, Line: []profile.Line{{Function: function}}}}
	var out bytes.Buffer
	must(0, (&profile.Profile{
		SampleType: []*profile.ValueType{{Type: kind, Unit: "ms"}}, Function: []*profile.Function{function},
		Location: stack, Sample: []*profile.Sample{{Location: stack, Value: []int64{value}}},
	}).Write(&out))
	return out.Bytes()
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

func inForm(data []byte, names ...string) []byte {
	var out bytes.Buffer
	form := multipart.NewWriter(&out)
	must(0, form.SetBoundary("b"))
	for _, name := range names {
		must(must(form.CreateFormFile(name, name)).Write(data))
	}
	must(0, form.Close())
	return out.Bytes()
}

func pushOf(data []byte) []byte {
	for _, id := range []protowire.Number{1, 2, 1} {
		data = protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), data)
	}
	return data
}

func serve(t *testing.T, network, address string) (*Receiver, func(path string, body []byte) (int, string)) {
	u, listener := NewReceiver("/proc"), must(net.Listen(network, address))
	t.Cleanup(func() { must(0, listener.Close()) })
	go u.Serve(listener)
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial(network, listener.Addr().String())
	}}}
	return u, func(path string, body []byte) (int, string) {
		kind := "application/proto"
		if bytes.HasPrefix(body, []byte("--b")) {
			kind = "multipart/form-data; boundary=b"
		}
		response, err := client.Post("http://agent"+path, kind, bytes.NewReader(body))
		must(0, err)
		defer response.Body.Close()
		return response.StatusCode, string(must(io.ReadAll(response.Body)))
	}
}

func TestUploadsOverTCPAreTracedToTheirSender(t *testing.T) {
	u, post := serve(t, "tcp", "127.0.0.1:0")
	cpu, self := pprofOf("cpu", 20), os.Getpid()
	if status, text := post("/ingest?name=a{__pid__=1}", cpu); status != http.StatusOK || !strings.Contains(text, "not counted") {
		t.Errorf("a process that was never offered gets %d, %q", status, text)
	}
	if _, err := u.Attach(self); !errors.Is(err, stacks.ErrOtherRuntime) {
		t.Fatalf("before any upload: %v", err)
	}
	post("/ingest?name=a", cpu)
	reader := must(u.Attach(self))
	defer reader.Close()
	must(0, reader.Collect(stacks.Moment{}, &transcript{}))

	for _, c := range []struct {
		path   string
		body   []byte
		status int
		want   string
	}{
		{"/ingest?name=a", inForm(cpu, "profile", "sample_type_config"), 200, "f used 20ms;"},
		{"/pyroscope/ingest?name=a&format=pprof", cpu, 200, "f used 20ms;"},
		{"/ingest?name=a.cpu{}&format=folded&sampleRate=50", zipped([]byte("g;f 2\n")), 200, "f used 40ms;"},
		{pushPath, zipped(pushOf(cpu)), 200, "f used 20ms;"},
		{"/ingest?name=a{__heap_held__=9,__heap_live__=4}", inForm(pprofOf("alloc_space", 7), "profile"), 200, "heap 4 of 9;f allocated 7;"},
		{"/ingest?name=a", inForm(pprofOf("alloc_space", 7), "profile", "prev_profile"), 200, ""},
		{"/ingest?name=a", inForm(pprofOf("goroutine", 7), "profile"), 200, ""},
		{"/ingest?name=a.wall", []byte("f 1"), 200, ""},
		{"/other", cpu, 404, ""},
		{"/ingest?name=a", cpu[:30], 400, "note: an upload of its profile was refused: unexpected EOF;"},
		{"/ingest?name=a&format=jfr", inForm(cpu, "jfr"), 400, "note: an upload of its profile was refused: JFR: it is not a finished recording;"},
		{"/ingest?name=a", zipped(make([]byte, maxBody+1)), 413, "note: an upload of its profile was refused: " + errLargeBody.Error() + ";"},
	} {
		var got transcript
		status, text := post(c.path, c.body)
		if must(0, reader.Collect(stacks.Moment{}, &got)); status != c.status || got.String() != c.want {
			t.Errorf("%s gives %d %q, and %q", c.path, status, text, &got)
		}
	}
}

// A peer in the agent's own process is what older gVisor reports of every one.
func TestASenderMayNameItselfWhereTheKernelDoesNot(t *testing.T) {
	u, post := serve(t, "unix", filepath.Join(t.TempDir(), "s"))
	post("/ingest?name=a{__pid__=7}", pprofOf("alloc_space", 5))
	if _, err := u.Attach(7); err == nil {
		t.Error("a process that sends no CPU was taken from other sources")
	}
	post("/ingest?name=a{__pid__=7}", pprofOf("cpu", 20))
	var got transcript
	if must(0, must(u.Attach(7)).Collect(stacks.Moment{}, &got)); got.String() != "f allocated 5;f used 20ms;" {
		t.Errorf("got %q", &got)
	}
}

func TestAFullTrayDropsItsOldest(t *testing.T) {
	var reports tray
	for pid := range maxMemory {
		if reports.put(&report{pid: pid}); pid > 0 && reports.reports[0].pid > 0 {
			break
		}
	}
	if reports.size > maxMemory || len(reports.take(0)) > 0 || len(reports.take(1)) != 1 {
		t.Errorf("it holds %d bytes from pid %d on", reports.size, reports.reports[0].pid)
	}
}

func TestTargets(t *testing.T) {
	for text, want := range map[string]string{
		"6060": "{invalid IP 6060 /debug/pprof}", "http://localhost:80/x/pprof/": "{invalid IP 80 /x/pprof}", "[::1]:1/debug/pprof/profile?seconds=5": "{::1 1 /debug/pprof}",
		"example.com:80": "", "https://localhost:1": "", "localhost": "", ":0": "",
	} {
		target, err := ParseTarget(text)
		if got := fmt.Sprintf("{%v %v %v}", target.host, target.port, target.path); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}

func TestScrapingFollowsTheProcess(t *testing.T) {
	var busyProfiles, requests, allocated atomic.Int64
	var refusing atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); {
		case refusing.Load():
			w.Header().Set("X-Go-Pprof", "1")
			w.WriteHeader(http.StatusInternalServerError)
		case r.URL.Path == "/debug/pprof/heap":
			fmt.Fprint(w, "# Sys = 11\n# HeapAlloc = 3\n# HeapSys = 9\n# HeapReleased = 1\n")
		case r.URL.Path == "/debug/pprof/allocs":
			_, _ = w.Write(pprofOf("alloc_space", allocated.Add(100)))
		case busyProfiles.Add(-1) >= 0:
			_, _ = w.Write(pprofOf("cpu", 500))
		default:
			_, _ = w.Write(pprofOf("cpu", 0))
		}
	}))
	defer server.Close()
	scraper := Scraper{"/proc", []Target{must(ParseTarget(server.URL))}, true}
	if _, err := scraper.Attach(os.Getppid()); !errors.Is(err, stacks.ErrOtherRuntime) {
		t.Fatalf("a process that does not listen: %v", err)
	}
	reader := must(scraper.Attach(os.Getpid())).(*scraped)
	defer reader.Close()
	var moment stacks.Moment
	// look lets a second pass, and waits for whatever that starts.
	look := func(cpu time.Duration) string {
		var got transcript
		moment.Now, moment.Used, reader.heap.next = moment.Now+time.Second, moment.Used+cpu, time.Time{}
		for must(0, reader.Collect(moment, &got)); reader.fetching.Load(); {
			time.Sleep(time.Millisecond)
		}
		must(0, reader.Collect(moment, &got))
		return got.String()
	}

	for range 2 {
		busyProfiles.Store(1)
		if got := look(time.Second / 2); got != "f used 500ms;heap 5 of 10;f allocated 100;" {
			t.Errorf("a busy second gives %q", got)
		}
	}
	before := requests.Load()
	for range 10 {
		look(busyCPU / 2)
	}
	if requests.Load() != before {
		t.Error("an idle process was scraped")
	}
	refusing.Store(true)
	if got := look(time.Second); !strings.Contains(got, errProfiling.Error()) {
		t.Errorf("beside the program's own profile: %q", got)
	}
	if got := look(time.Second); got != "" {
		t.Errorf("it did not back off: %q", got)
	}
}

func TestAnotherProcessAtThePortIsNeverAsked(t *testing.T) {
	const ours, theirs = "0: 00000000000000000000000000000000:17AC 0:0 0A 0 0 0 0 0 7\n", "0: 00000000:17AC 0:0 0A 0 0 0 0 0 8\n"
	for ipv4, want := range map[string]string{"": "127.0.0.1:6060", theirs: "[::1]:6060"} {
		root := t.TempDir()
		if err := os.CopyFS(root, fstest.MapFS{"net/tcp": {Data: []byte(ipv4)}, "net/tcp6": {Data: []byte(ours)}}); err != nil {
			t.Fatal(err)
		}
		if got, ok := (Target{port: 6060}).servedBy(root, []string{"socket:[7]"}); !ok || got.String() != want {
			t.Errorf("beside %q it is reached at %v, want %s", ipv4, got, want)
		}
	}
}

package pyroscope

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	reference "github.com/grafana/pyroscope-go"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// upload is a request as a server sees it.
type upload struct {
	method, path, authorization, tenant, file string
	query                                     url.Values
	profile                                   *profile.Profile
}

func serve(t *testing.T, status func(count int) int) (string, <-chan upload) {
	uploads, count := make(chan upload, 99), 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file, header, err := r.FormFile("profile")
		if err != nil {
			t.Error(err)
			return
		}
		data, _ := io.ReadAll(file)
		p, err := profile.ParseData(data)
		if err != nil || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
			t.Errorf("it is not gzipped pprof: %v", err)
		}
		if count++; status(count) == http.StatusOK {
			uploads <- upload{r.Method, r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("X-Scope-OrgID"), header.Filename, r.URL.Query(), p}
		}
		w.WriteHeader(status(count))
	}))
	t.Cleanup(server.Close)
	return server.URL, uploads
}

func exporter(t *testing.T, config Config) *Exporter {
	e, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.HangUp)
	return e
}

func TestRequestsAgreeWithThoseOfPyroscopeGo(t *testing.T) {
	address, uploads := serve(t, func(int) int { return http.StatusOK })
	theirs, err := reference.Start(reference.Config{
		ApplicationName: "evals", ServerAddress: address + "/base", BasicAuthUser: "me", BasicAuthPassword: "p:w", TenantID: "team",
		Tags: map[string]string{"sandbox_id": "3f9c2a71b0de", "tier": "container"}, ProfileTypes: []reference.ProfileType{reference.ProfileCPU},
	})
	if err != nil {
		t.Fatal(err)
	}
	theirs.Flush(true)
	want := <-uploads
	_ = theirs.Stop()

	address, uploads = serve(t, func(int) int { return http.StatusOK })
	stored := windowtest.NewAgent(t, 1).Busy(100)
	e := exporter(t, Config{URL: address + "/base/", User: url.UserPassword("me", "p:w"), Tenant: "team", Service: "evals"})
	if err := e.Send(t.Context(), stored.Record, nil); err != nil {
		t.Fatal(err)
	}
	got := <-uploads
	describe := func(u upload) []any {
		p := u.profile
		return []any{
			u.method, u.path, u.authorization, u.tenant, u.file, slices.Sorted(maps.Keys(u.query)),
			u.query["sampleRate"], u.query["units"], u.query["aggregationType"], len(u.query.Get("from")), len(u.query.Get("until")),
			*p.SampleType[0], *p.SampleType[1], p.PeriodType.Type, p.PeriodType.Unit, p.Period, p.TimeNanos > 0,
		}
	}
	if !reflect.DeepEqual(describe(got), describe(want)) {
		t.Errorf("ours is\n%v, and theirs\n%v", describe(got), describe(want))
	}
	// Theirs has further labels, which name the library.
	for part := range strings.FieldsFuncSeq(got.query.Get("name"), func(r rune) bool { return strings.ContainsRune("{,}", r) }) {
		if !slices.ContainsFunc([]string{"{", ",", "}"}, func(end string) bool { return strings.Contains(want.query.Get("name"), part+end) }) {
			t.Errorf("our name is %s, and theirs %s", got.query.Get("name"), want.query.Get("name"))
		}
	}
}

func TestALargeWindowIsSentWholeAndOnceWithinTheLimits(t *testing.T) {
	stored := windowtest.NewAgent(t, 1).Idle(time.Minute, func(w *window.Window) {
		builder := window.NewStackBuilder()
		for i := range 16_200 {
			builder.Add([]window.Frame{{Function: "python3"}, {Function: fmt.Sprintf("%070d", i)}}, 1, 1000)
		}
		builder.Add(slices.Repeat([]window.Frame{{Function: "python3"}}, 1020), 1, 1000)
		w.Stacks, w.Programs = builder.Profile(), map[string]window.Program{"python3": {CPU: 16_201_000}}
		w.Sandbox.Labels = map[string]string{"__name__": "x", "9 k8s/app": "a=b,{c}"}
		for i := range 50 {
			w.Sandbox.Labels[fmt.Sprint("k", i)] = "v"
		}
	})
	address, uploads := serve(t, func(count int) int {
		return map[bool]int{true: http.StatusTooManyRequests, false: http.StatusOK}[count == 2]
	})
	e := exporter(t, Config{URL: address, Service: "my app"})
	if first, second := e.Send(t.Context(), stored.Record, nil), e.Send(t.Context(), stored.Record, nil); first == nil || second != nil {
		t.Fatalf("the tries give %v and %v", first, second)
	}
	var cpu int64
	for len(uploads) > 0 {
		u := <-uploads
		var plain bytes.Buffer
		_ = u.profile.WriteUncompressed(&plain)
		name := u.query.Get("name")
		if len(u.profile.Sample) > mostSamples || plain.Len() > mostBytes || strings.Count(name, "=") != 24 || !strings.HasPrefix(name, "my_app{_9_k8s_app=a_b__c_,k0=v") {
			t.Errorf("%s has %d samples in %d bytes", name, len(u.profile.Sample), plain.Len())
		}
		for _, sample := range u.profile.Sample {
			if cpu += sample.Value[1]; len(sample.Location) > mostDepth {
				t.Errorf("a stack is %d deep", len(sample.Location))
			}
		}
	}
	if time.Duration(cpu) != stored.CPU() {
		t.Errorf("%d ns arrived, of %v", cpu, stored.CPU())
	}
}

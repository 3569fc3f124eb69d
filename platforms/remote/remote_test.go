package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func eachProvider(t *testing.T, test func(*testing.T, *world)) {
	for name, open := range map[string]func(*testing.T) *world{
		"e2b": newE2B, "opensandbox": newOpenSandbox, "kubernetes": newKubernetes,
		"daytona":     func(t *testing.T) *world { return newDaytona(t, false) },
		"cubesandbox": func(t *testing.T) *world { return newCube(t, true, false) },
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t).start()) })
	}
}

func TestNewSaysWhatIsWrong(t *testing.T) {
	const nowhere = "http://127.0.0.1:1"
	for want, config := range map[string]Config{
		"one of e2b, daytona, cubesandbox, opensandbox, kubernetes": {Provider: "https://u:" + secret + "@127.0.0.1"},

		"E2B_API_KEY":                      {Provider: "e2b", URL: nowhere},
		"DAYTONA_API_KEY":                  {Provider: "daytona", URL: nowhere},
		"the address of a node":            {Provider: "cubesandbox"},
		"outside a pod":                    {Provider: "kubernetes"},
		"only namespace and labelSelector": {Provider: "kubernetes", URL: nowhere + "?token=" + secret},
		"must be a name":                   {Provider: "kubernetes", URL: nowhere + "?namespace=../nodes"},
		"address is malformed":             {Provider: "opensandbox", URL: "ftp://u:" + secret + "@127.0.0.1"},
		"line break":                       {Provider: "e2b", URL: nowhere, Key: secret + "\nx"},
		"reading a CA":                     {Provider: "cubesandbox", URL: nowhere, CAFiles: []string{t.TempDir()}},
		"requests a second":                {Provider: "cubesandbox", URL: nowhere, RequestsPerSecond: -1},
	} {
		config.Getenv = func(string) string { return "" }
		_, err := New(config)
		wantError(t, err, want)
	}
}

func TestEveryPageIsRead(t *testing.T) {
	eachProvider(t, func(t *testing.T, w *world) {
		equal(t, "requests of New", len(w.requested()), 0)
		const fleet = 401
		for i := range fleet {
			w.add(fmt.Sprint("s", i), 0, 1)
		}
		w.fail("/metrics?", status(http.StatusForbidden)) // which spares the test a request for each
		_ = w.try()
		ids := map[string]bool{}
		for _, r := range w.readings {
			ids[r.Sandbox.ID] = true
		}
		equal(t, "sandboxes", len(ids), fleet)
	})
}

func TestAWrongAnswerEndsNothing(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	eachProvider(t, func(t *testing.T, w *world) {
		g := w.add("s1", 0, 1)
		w.poll(1)
		for _, c := range []struct {
			want   string
			answer http.HandlerFunc
		}{
			{"is not that of", text("<html>\nSign in, please\n")},
			{"is not that of", text("{}")},
			{"check the credentials", status(http.StatusForbidden)},
			{"redirects", status(http.StatusTemporaryRedirect, "Location", elsewhere.URL)},
			{"broke off", status(http.StatusOK, "Content-Length", "9")},
			{"check the address, and that this machine may reach it", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		} {
			w.fail("", c.answer)
			w.pollFails(c.want)
			w.pass(longestBackoff)
		}
		w.mend()
		w.poll(1)
		equal(t, "ended by faults", w.last("s1").Ended, false)
		w.stop(g)
		w.poll(goneAfter + 1)
		equal(t, "ended", w.last("s1").Ended, true)
	})
}

func TestAnEchoedKeyIsHidden(t *testing.T) {
	for _, w := range []*world{newE2B(t), newDaytona(t, false), newOpenSandbox(t), newKubernetes(t)} {
		w.config.Key = "wrong-" + secret
		w.start().pollFails("401 Unauthorized (bad key ***); check the credentials")
		equal(t, "requests", len(w.requested()), 1)
	}
}

func TestAShortRetryAfterIsSatOut(t *testing.T) {
	w := newE2B(t).start()
	w.fail("", func(out http.ResponseWriter, r *http.Request) {
		w.fault = nil
		status(http.StatusTooManyRequests, "Retry-After", "7")(out, r)
	})
	w.poll(1)
	times := w.requested()
	equal(t, "the wait", times[1].Sub(times[0]), 7*time.Second)
}

func TestALongRetryAfterHoldsRoundsBack(t *testing.T) {
	for _, headers := range [][]string{
		{"Retry-After", "110"},
		{"Retry-After-Authenticated", "110"},
		{"Date", "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After", "Mon, 01 Jan 2001 00:01:50 GMT"},
	} {
		w := newDaytona(t, false).start()
		w.fail("", status(http.StatusTooManyRequests, headers...))
		w.pollFails("429 Too Many Requests, so no request is made for 1m50s")
		w.mend()
		for range 3 {
			w.pollFails("429")
		}
		equal(t, "requests", len(w.requested()), 1)
		w.poll(1)
	}
}

func TestBackoffGrowsToItsBound(t *testing.T) {
	w := newCube(t, true, false).start()
	w.fail("", status(http.StatusServiceUnavailable))
	for range 80 {
		w.pollFails("503")
	}
	times := w.requested()
	for i := 1; i < len(times); i++ {
		if gap := times[i].Sub(times[i-1]); gap < min(time.Second<<(i-1), longestBackoff) || gap > longestBackoff+30*time.Second {
			t.Errorf("try %d came after %v", i+1, gap)
		}
	}
}

func TestAnswersAreBounded(t *testing.T) {
	pages := 0
	for want, answer := range map[string]http.HandlerFunc{
		"over 16 MiB":         text(strings.Repeat(" ", mostAnswerBytes+1)),
		"more than 300000":    text("[" + strings.Repeat("{},", mostAnswerValues+1) + "{}]"),
		"without a proper id": text(`[{"sandboxID":"../x/connect"}]`),
		"does not lead to the": func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("X-Next-Token", "http://127.0.0.1:1/")
			fmt.Fprint(out, "[]")
		},
		"more than 200 pages": func(out http.ResponseWriter, _ *http.Request) {
			pages++
			out.Header().Set("X-Next-Token", fmt.Sprint(pages))
			fmt.Fprint(out, "[]")
		},
	} {
		w := newE2B(t).start()
		w.fail("/v2/sandboxes", answer)
		w.pollFails(want)
	}
}

func TestAFullLedgerMakesRoomAgain(t *testing.T) {
	l := newLedger("e2b", dawn)
	list := func(at time.Duration, keys ...string) *round {
		r := &round{now: dawn.Add(at)}
		for _, key := range keys {
			if err := l.see(r, entry{key: key}); err != nil {
				t.Fatal(err)
			}
		}
		l.complete(r)
		l.close(r)
		return r
	}
	var keys []string
	for i := range mostSandboxes + 1 {
		keys = append(keys, fmt.Sprint(i))
	}
	equal(t, "full", []bool{list(1, keys...).full, list(2, "new").full, list(3, "new").full, list(4, "new").full}, []bool{true, true, true, false})
	equal(t, "sandboxes", len(l.sandboxes), 1)
}

func TestLabelsAreBounded(t *testing.T) {
	labels := map[string]string{"a": strings.Repeat("x", 4096)}
	for i := range 100 {
		labels[fmt.Sprint("k", i)] = "v"
	}
	kept := fewLabels(labels)
	equal(t, "labels", []any{len(kept), kept["a"], kept["k0"]}, []any{32, "", "v"})
}

func TestACancelledRoundReturns(t *testing.T) {
	w := newE2B(t).start()
	ctx, cancel := context.WithCancel(t.Context())
	w.fail("", func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := w.poller.Poll(ctx); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

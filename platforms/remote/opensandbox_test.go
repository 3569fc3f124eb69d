package remote

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
)

func newOpenSandbox(t *testing.T) *world {
	w := newWorld(t, "opensandbox")
	w.config.URL = ""
	w.env["OPEN_SANDBOX_API_KEY"], w.env["OPEN_SANDBOX_DOMAIN"] = secret, strings.TrimPrefix(w.server.URL, "http://")
	w.serve("/v1/sandboxes", "OPEN-SANDBOX-API-KEY", secret, func(_ http.Header, r *http.Request) any {
		w.want(r, "state", "Running")
		number, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("pageSize"))
		page, next := w.page(strconv.Itoa(max(number-1, 0)*size), r.FormValue("pageSize"), 200)
		items := []object{}
		for _, g := range page {
			items = append(items, object{
				"id": g.id, "createdAt": g.started, "status": object{"state": "Running"}, "metadata": object{"team": "a"},
				"image": object{"uri": "python:3", "auth": object{"password": secret}},
			})
		}
		return object{"items": items, "pagination": object{"page": max(number, 1), "pageSize": size, "hasNextPage": next != ""}}
	})
	return w
}

func TestOpenSandboxIsOnlyListed(t *testing.T) {
	w := newOpenSandbox(t)
	w.config.URL = w.server.URL + "/v1/"
	w.start().pass(time.Second)
	g := w.add("o1", 0, 1)
	w.poll(2)
	w.stop(g)
	w.poll(2)
	r := w.last("o1")
	equal(t, "labels", r.Sandbox.Labels, object{"image": "python:3", "team": "a"})
	equal(t, "figures", []any{r.Guest, r.Notes, r.At.Sub(r.Started), r.Ended}, []any{host.Usage{}, []string{openSandboxNote}, 59 * time.Second, true})
	equal(t, "requests", len(w.requested()), 4)
}

package remote

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

func newKubernetes(t *testing.T) *world {
	w := newWorld(t, "kubernetes")
	w.env["KUBERNETES_TOKEN"], w.config.URL = secret, w.server.URL+"?namespace=jobs&labelSelector=app=box"
	list := func(path, kind string, item func(*guest) object) {
		w.serve(path, "Authorization", "Bearer "+secret, func(_ http.Header, r *http.Request) any {
			w.want(r, "labelSelector", "app=box")
			page, next := w.page(r.FormValue("continue"), r.FormValue("limit"), 500)
			var items []object
			for _, g := range page {
				record := item(g)
				record["metadata"] = object{"name": g.id, "namespace": "jobs", "uid": fmt.Sprint(g.started.Unix()), "labels": object{"app": "box"}}
				items = append(items, record)
			}
			return object{"kind": kind, "metadata": object{"continue": next}, "items": items}
		})
	}
	for _, pods := range []string{"/namespaces/jobs/pods", "/pods"} {
		list("/api/v1"+pods, "PodList", func(g *guest) object {
			container := object{"resources": object{"limits": object{"cpu": "1500m", "memory": "1Gi"}}}
			return object{"spec": object{"runtimeClassName": "gvisor", "containers": []object{container, container}}, "status": object{"startTime": g.started}}
		})
		list("/apis/metrics.k8s.io/v1beta1"+pods, "PodMetricsList", func(g *guest) object {
			container := object{"usage": object{"cpu": fmt.Sprintf("%.0fn", g.cores/2*1e9), "memory": "2048Ki"}}
			return object{"timestamp": w.now.Truncate(time.Minute), "window": "15s", "containers": []object{container, container}}
		})
	}
	return w
}

func TestKubernetesCountsEachSampleOnce(t *testing.T) {
	w := newKubernetes(t).start()
	g := w.add("p1", 0, 0.5)
	w.poll(5)
	r := w.last("p1")
	equal(t, "sandbox", r.Sandbox, window.Sandbox{
		ID: "p1", Tier: "gvisor", Runtime: "runsc", Provider: "kubernetes", CPUs: 3, Labels: map[string]string{"app": "box", "namespace": "jobs"},
	})
	equal(t, "use", r.Guest, host.Usage{CPU: time.Minute, Memory: 4 << 20, MemorySource: "working set of the containers"})
	equal(t, "limit and host name", []any{r.Levels, r.Hostname}, []any{object{"memory_limit_bytes": 2 << 30}, "p1"})

	// Another pod takes the name.
	w.stop(g)
	g = w.add("p1", 0, 1)
	w.poll(1)
	lives := w.lives("p1", 2)
	equal(t, "lives", []any{lives[0].Ended, lives[1].Guest.CPU}, []any{true, dawn.Add(3 * time.Minute).Sub(g.started)})

	w.fail("metrics.k8s.io", status(http.StatusNotFound))
	w.pollFails("install metrics-server")
}

func TestKubernetesFromInsideAPod(t *testing.T) {
	w := newKubernetes(t)
	server := httptest.NewTLSServer(w)
	defer server.Close()
	w.config.ServiceAccount, w.config.URL, w.env["KUBERNETES_TOKEN"] = t.TempDir(), "?labelSelector=app=box", ""
	w.env["KUBERNETES_SERVICE_HOST"], w.env["KUBERNETES_SERVICE_PORT"], _ = net.SplitHostPort(server.Listener.Addr().String())
	put := func(name, text string) {
		if err := os.WriteFile(filepath.Join(w.config.ServiceAccount, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := New(w.config)
	wantError(t, err, "the service account's token")

	put("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	put("namespace", "jobs")
	put("token", "expired-"+secret)
	w.start().add("p1", 0, 1)
	w.pollFails("401 Unauthorized (bad key Bearer ***)")
	put("token", secret+"\n")
	w.poll(1)
	w.last("p1")

	// The pod's token does not go to another server.
	w.config.URL = w.server.URL + "?namespace=*&labelSelector=app=box"
	w.start().pollFails("401 Unauthorized (bad key)")
	w.config.Key = secret
	w.start().poll(1)
}

func TestWhatAPodSays(t *testing.T) {
	const limited = `{"resources":{"limits":{"cpu":"1","memory":"1k"}}`
	for spec, want := range map[string]string{
		`"containers":[{}]`: " container NaN NaN p",
		`"containers":[` + limited + `},{}],"hostNetwork":true`:                                                          " container NaN NaN ",
		`"containers":[{}],"resources":{"limits":{"cpu":"2","memory":"1e3"}},"runtimeClassName":"kata-fc"`:               " microvm 2 1000 p",
		`"containers":[` + limited + `}],"initContainers":[{},` + limited + `,"restartPolicy":"Always"}]`:                " container 2 2000 p",
		`"containers":[{"env":[{"name":"SANDPROF_ID","value":"mine"}]}],"runtimeClassName":"other","hostname":"h"`:       "mine  NaN NaN h",
		`"containers":[{"env":[{"name":"SANDPROF_ID","value":"$(POD)"},{"name":"OPENSANDBOX_ID","value":"operators"}]}]`: "operators container NaN NaN p",
	} {
		var p pod
		if err := json.Unmarshal([]byte(`{"metadata":{"name":"p"},"spec":{`+spec+`}}`), &p); err != nil {
			t.Fatal(err)
		}
		e := p.entry()
		equal(t, spec, fmt.Sprintf("%s %s %v %v %s", e.ID, e.Tier, e.cpuLimit, e.memoryLimit, e.hostname), want)
	}
}

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/load"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/window"
)

const fleetToken = "the-benchmarks-own-token"

// specimens are real windows, which made-up sandboxes send again under their own names.
type specimens struct {
	busy []*window.Window
	idle *window.Window
}

var recorded struct {
	sync.Once
	specimens
	err error
}

// record profiles the test suite at the adaptive rate, and then a sleep.
func (b *bench) record() (*specimens, error) {
	recorded.Do(func() {
		_, recorded.err = b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
			script := `"$@" >/dev/null 2>&1; sleep 3; sandprof-agent flush; sleep 1; sandprof-agent flush`
			argv := slices.Concat([]string{"sandprof-agent", "run", "--out", "out", "--", "sh", "-c", script, "sh", b.python, "-m", "test"}, suiteModules)
			if _, err := whileRunning(s, argv, func(p *rig.Process) ([]float64, error) { return nil, p.UntilEnded() }); err != nil {
				return nil, err
			}
			contents, err := source.Reader{}.Read([]string{filepath.Join(s.Dir, "out")})
			if err != nil {
				return nil, err
			}
			for _, w := range contents.Windows {
				if w.Wall-w.Idle > 8*time.Second {
					recorded.busy = append(recorded.busy, w)
				} else if !w.Last {
					recorded.idle = w
				}
			}
			if len(recorded.busy) == 0 || recorded.idle == nil {
				return nil, errors.New("the test suite gave no whole window")
			}
			return nil, nil
		})
	})
	return &recorded.specimens, recorded.err
}

// generator makes up a fleet from the specimens.
func (b *bench) generator(fleet load.Fleet) (*load.Generator, error) {
	s, err := b.record()
	if err != nil {
		return nil, err
	}
	return load.New(append(slices.Clone(s.busy), s.idle), fleet)
}

// request is one window on its way, at a time from the start.
type request struct {
	at    time.Duration
	token string
	body  []byte
}

// stream returns the requests of a sandbox in the middle of its life, which a generator does not make: its windows are numbered from first, and none is the last.
func (s *specimens) stream(id string, busy bool, first, count int) (all []request, err error) {
	link, length := window.Link{Stream: id, Seq: uint64(first)}, time.Minute
	if busy {
		length = oneWindow
	}
	start := window.InstantOf(time.Now().Add(-time.Duration(count+1) * length))
	for i := range count {
		w := *s.idle
		if w.Timeline, w.Wall, w.Idle = nil, length, length; busy {
			w = *s.busy[(first+i)%len(s.busy)]
		}
		link.Totals.Wall, link.Totals.CPU, link.Totals.AgentCPU = link.Totals.Wall+w.Wall, link.Totals.CPU+w.CPU(), link.Totals.AgentCPU+w.Agent.CPU
		w.Sandbox.ID, w.Sandbox.Labels, w.Link, w.Start = id, map[string]string{"job": "bench", "task": id}, link, start
		record, err := window.Encode(&w)
		if err != nil {
			return nil, err
		}
		all = append(all, request{time.Duration(i) * length, collector.SandboxToken(fleetToken, id), load.Request(record)})
		link.Seq, link.Parent, start = link.Seq+1, w.ID, w.End()
	}
	return all, nil
}

// collecting is a collector that runs.
type collecting struct {
	*rig.Process
	sandbox *rig.Sandbox
	url     string
}

func (b *bench) withCollector(flags []string, use func(collecting) ([]float64, error)) ([]float64, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	if err := listener.Close(); err != nil {
		return nil, err
	}
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		argv := append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh", "sandprof", "collect", "--data", "data", "--probe", "none", "--token", fleetToken, "--listen", address}, flags...)
		return whileRunning(s, argv, func(p *rig.Process) ([]float64, error) {
			if err := p.UntilPrinted("listening at"); err != nil {
				return nil, err
			}
			return use(collecting{p, s, "http://" + address})
		})
	})
}

// agentsClient makes a connection for each request, as agents do.
var agentsClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (c collecting) do(method, path, token string, body []byte) ([]byte, error) {
	answer, _, err := c.exchange(method, path, token, body)
	return answer, err
}

func (c collecting) exchange(method, path, token string, body []byte) ([]byte, http.Header, error) {
	r, err := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"gzip"}, "User-Agent": {"sandprof"}}
	response, err := agentsClient.Do(r)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the collector answered %d: %q", response.StatusCode, answer)
	}
	return answer, response.Header, err
}

// send sends requests from so many connections, on time if paced, and otherwise as fast as they are taken.
func (c collecting) send(b *bench, requests []request, senders int, paced bool) error {
	var next atomic.Int64
	var all sync.WaitGroup
	failures, start := make([]error, senders), time.Now()
	for sender := range senders {
		all.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(requests)) && failures[sender] == nil; i = next.Add(1) - 1 {
				r := &requests[i]
				if paced {
					failures[sender] = b.sleep(r.at - time.Since(start))
				}
				if failures[sender] == nil {
					_, failures[sender] = c.do(http.MethodPost, "/v1/logs", r.token, r.body)
				}
			}
		})
	}
	all.Wait()
	return cmp.Or(failures...)
}

// backfill sends up to so many of a fleet's windows as fast as they are taken, and returns what was acknowledged, which is all of them.
func (c collecting) backfill(b *bench, g *load.Generator, batch, senders, windows int) (load.Totals, error) {
	to, err := transport.ParseEndpoint(c.url)
	if err != nil {
		return load.Totals{}, err
	}
	result, err := g.Run(b.interrupted, load.Delivery{
		To: to, Token: fleetToken, SandboxToken: func(id string) string { return collector.SandboxToken(fleetToken, id) },
		Batch: batch, Senders: senders, Backfill: true,
	}, load.Bounds{Windows: windows, Time: time.Hour})
	if err == nil && result.StoppedBy != "" && result.StoppedBy != load.StopWindows {
		err = fmt.Errorf("sending was stopped by %s, after %d windows", result.StoppedBy, result.Acknowledged.Windows)
	}
	return result.Acknowledged, err
}

// metric returns a figure from /metrics.
func (c collecting) metric(name string) (value float64, err error) {
	text, err := c.do(http.MethodGet, "/metrics", fleetToken, nil)
	if _, rest, found := bytes.Cut(text, []byte("\n"+name+" ")); err == nil && found {
		_, err = fmt.Sscan(string(rest), &value)
	} else if err == nil {
		err = errors.New("there is no metric " + name)
	}
	return value, err
}

// peakMebibytes is the most that the collector has had resident.
func (c collecting) peakMebibytes() (float64, error) { return peakMebibytesOf(c.Pid()) }

func peakMebibytesOf(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}

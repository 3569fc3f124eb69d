package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

const maxDisk = 256 << 10

// yard is the collector and the agents, in one temporary folder.
type yard struct {
	dir, bin, url string
	collector     *rig.Process
	agents        []*agent
	visits        int
}

type agent struct {
	*rig.Process
	name string
	// heard is how much of its stderr has been read.
	heard int
}

func (y *yard) sandbox(place rig.Place) *rig.Sandbox {
	return &rig.Sandbox{Place: place, Dir: y.dir, Tools: []string{y.bin}, HostSockets: true}
}

func (y *yard) socket() string { return "unix://" + filepath.Join(y.dir, "ingest.sock") }

func (y *yard) open(stretch time.Duration) error {
	if what := y.sandbox(rig.Runsc).Lacks(); what != "" {
		return fmt.Errorf("this needs %s", what)
	}
	if err := y.prepare(); err != nil {
		return err
	}
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.0fs", d.Seconds()) }
	var err error
	y.collector, err = y.sandbox(rig.Native).Launch("sandprof", "collect", "--data", "data", "--listen", y.url, "--ingest", y.socket(),
		"--probe", strconv.Itoa(os.Getpid()), "--detail", seconds(stretch/10), "--retention", seconds(stretch/2))
	if err == nil {
		err = y.collector.Until("the collector listens", func() bool { return strings.Contains(y.collector.Stderr.String(), "listening at") })
	}
	for i, kind := range []struct {
		name  string
		place rig.Place
		flags string
	}{{"native", rig.Native, ""}, {"native-stdout", rig.Native, "--export stdout --protocol grpc --rate 100"}, {"runsc", rig.Runsc, ""}} {
		if err != nil {
			break
		}
		a, s := &agent{name: kind.name}, y.sandbox(kind.place)
		s.Name = fmt.Sprint("soak-", os.Getpid(), "-", kind.name)
		argv := y.profiled(s.Name, a.name, kind.flags, "/usr/bin/python3", "workload.py", strconv.Itoa(i))
		if a.Process, err = s.Launch(append([]string{"sh", "-c", `exec "$@" >/dev/null`, "sh"}, argv...)...); err == nil {
			y.agents = append(y.agents, a)
		}
	}
	return err
}

// prepare builds the binaries, so that no other build replaces them meanwhile.
func (y *yard) prepare() error {
	root, err := rig.Root()
	if err != nil {
		return err
	}
	if y.dir, err = rig.TempDir(); err != nil {
		return err
	}
	if y.bin, err = rig.TempDir(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	y.url = "http://" + listener.Addr().String()
	script, err := os.ReadFile(filepath.Join(root, "internal/soak/workload.py"))
	return errors.Join(err, rig.Build(y.bin), listener.Close(), os.WriteFile(filepath.Join(y.dir, "workload.py"), script, 0o644),
		os.CopyFS(filepath.Join(y.dir, "sandprof"), os.DirFS(filepath.Join(root, "agent/mark/python/sandprof"))))
}

func (y *yard) profiled(id, folder, flags string, command ...string) []string {
	return slices.Concat([]string{"sandprof-agent", "run", "--id", id, "--out", folder, "--max-disk", strconv.Itoa(maxDisk), "--idle-window", "4s", "--endpoint", y.socket()},
		strings.Fields(flags), []string{"--"}, command)
}

// visit gives the collector a sandbox that it has not seen before, and the queries of an open dashboard and of Prometheus.
func (y *yard) visit() error {
	y.visits++
	id := fmt.Sprint("brief", y.visits)
	p, err := y.sandbox(rig.Native).Launch(y.profiled(id, "brief", "--label job="+id, "true")...)
	if err != nil {
		return err
	}
	if err = errors.Join(ended(id, p), p.Close()); err != nil {
		return err
	}
	queries := []string{"/metrics", "/api/v1/fleet", "/api/v1/sandboxes", "/api/v1/report", "/api/v1/flamegraph"}
	_, err = y.get(queries[y.visits%len(queries)])
	return err
}

// ended waits for a command that must succeed.
func ended(name string, p *rig.Process) error {
	if err := p.UntilEnded(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if result := p.Result(); result.Code != 0 {
		return fmt.Errorf("%s ended with status %d: %s", name, result.Code, result.Stderr[max(0, len(result.Stderr)-2000):])
	}
	return nil
}

func (y *yard) close() (err error) {
	for _, a := range y.agents {
		err = errors.Join(err, a.Close())
	}
	if y.collector != nil {
		err = errors.Join(err, y.collector.Close())
	}
	return errors.Join(err, os.RemoveAll(y.dir), os.RemoveAll(y.bin))
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

// sample measures the collector. Each agent is measured by its workload, which can see it in gVisor too.
func (y *yard) sample(add func(name string, u usage)) error {
	process, err := procfs.NewProc(y.collector.Pid())
	if err != nil {
		return fmt.Errorf("the collector has ended: %s", y.collector.Stderr.String())
	}
	status, noStatus := process.NewStatus()
	descriptors, noDescriptors := process.FileDescriptorsLen()
	add("collector", usage{int64(status.RssAnon), int64(descriptors), y.size("data")})
	for _, a := range y.agents {
		select {
		case <-a.Ended():
			return errors.Join(fmt.Errorf("%s has ended", a.name), ended(a.name, a.Process))
		default:
		}
		u := usage{2: y.size(a.name)}
		if u[2] > maxDisk {
			return fmt.Errorf("%s has %d bytes in its folder, over --max-disk", a.name, u[2])
		}
		text := a.Stderr.String()
		for line := range strings.Lines(text[a.heard:]) {
			if _, err := fmt.Sscanf(line, "holds %d %d %d\n", &u[0], &u[1], &u[3]); err != nil {
				return fmt.Errorf("%s said: %s", a.name, text[a.heard:])
			}
			add(a.name, u)
		}
		a.heard = len(text)
	}
	return errors.Join(noStatus, noDescriptors)
}

func (y *yard) size(folder string) (bytes int64) {
	// A file may be replaced meanwhile.
	_ = filepath.Walk(filepath.Join(y.dir, folder), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

func (y *yard) get(path string) ([]byte, error) {
	response, err := rig.Client.Get(y.url + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %.500s", path, response.Status, body)
	}
	return body, err
}

// finish ends them all in order, and checks that the run was long enough to prove something.
func (y *yard) finish() (err error) {
	for _, a := range y.agents {
		err = errors.Join(err, a.Stdin.Close(), ended(a.name, a.Process), y.checkFolder(a.name))
	}
	metrics, failure := y.get("/metrics")
	for _, reason := range []string{"rolled_up", "expired"} {
		if count := regexp.MustCompile(`removed_total\{reason="` + reason + `"\} ([1-9].*)`).FindSubmatch(metrics); count != nil {
			fmt.Printf("collector: %s records %s\n", count[1], strings.ReplaceAll(reason, "_", " "))
		} else {
			err = errors.Join(err, fmt.Errorf("the collector has no record %s", reason))
		}
	}
	return errors.Join(err, failure, y.collector.Signal(syscall.SIGTERM), ended("the collector", y.collector))
}

func (y *yard) checkFolder(name string) error {
	folder := filepath.Join(y.dir, name)
	output, err := exec.Command(filepath.Join(y.bin, "sandprof"), "report", "--json", folder).Output()
	var got report.Report
	if err = errors.Join(err, json.Unmarshal(output, &got)); err != nil || len(got.Sandboxes) != 1 {
		return errors.Join(fmt.Errorf("%s: there is no report on one sandbox", name), err)
	}
	records, _, err := ring.Read(folder)
	d := got.Sandboxes[0].Delivery
	fmt.Printf("%s: %d windows in %d records, and %d evicted\n", name, d.Windows, len(records), d.Missing)
	if d.Corrupt+d.Unfinished+len(d.Waiting)+len(d.Dropped) > 0 {
		return fmt.Errorf("%s has not delivered everything: %+v", name, d)
	}
	if !slices.ContainsFunc(records, func(record []byte) bool { w, err := window.DecodeHead(record); return err == nil && w.Merged > 0 }) {
		return errors.Join(fmt.Errorf("%s never filled its folder, which takes about 5 minutes; run for 30m or more", name), err)
	}
	return err
}

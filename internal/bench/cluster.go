package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/internal/load"
	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/routes"
)

// cluster is two ClickHouse shards, and the --data of a collector that writes to them.
type cluster struct {
	*bench
	shards rig.ClickHouse
	data   string
}

func (b *bench) withCluster(use func(cluster) ([]float64, error)) ([]float64, error) {
	if _, err := exec.LookPath("clickhouse-server"); err != nil {
		return nil, errors.New("needs clickhouse-server")
	}
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		shards, err := rig.LaunchClickHouse(s.Dir, 2)
		if err != nil {
			return nil, err
		}
		figures, err := use(cluster{b, shards, filepath.Join(s.Dir, "buffer")})
		return figures, errors.Join(err, shards.Close())
	})
}

// collect runs a collector, and ends it in order, so that another can follow it.
func (k cluster) collect(flags []string, use func(collecting) error) error {
	flags = append(flags, "--data", k.data)
	for _, address := range k.shards.URLs() {
		flags = append(flags, "--clickhouse", address)
	}
	_, err := k.withCollector(flags, func(c collecting) ([]float64, error) {
		if err := use(c); err != nil {
			return nil, fmt.Errorf("%w; the collector said: %s", err, c.Stdout.String())
		}
		return nil, errors.Join(c.Signal(syscall.SIGTERM), c.UntilEnded())
	})
	return err
}

// await asks seldom, since asking takes from the cores that are measured.
func (k cluster) await(what string, holds func() (bool, error)) error {
	const patience, pause = 20 * time.Minute, 2 * time.Second
	for start := time.Now(); time.Since(start) < patience; {
		if done, err := holds(); done || err != nil {
			return err
		} else if err := k.sleep(pause); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v for %s", patience, what)
}

// sum adds up the shards' answers to a query for one number.
func (k cluster) sum(sql string) (total int64, err error) {
	for _, shard := range k.shards {
		answer, err := shard.Query(sql)
		if err != nil {
			return 0, err
		}
		// An old server gives no row for a sum of nothing.
		number, err := strconv.ParseInt(cmp.Or(answer, "0"), 10, 64)
		if total += number; err != nil {
			return 0, err
		}
	}
	return total, nil
}

// flushedWindows counts the windows in the shards themselves, once they have as many as expected or the collector's buffer is empty.
func (k cluster) flushedWindows(c collecting, expected int64) (stored int64, err error) {
	err = k.await("the buffer to be sent", func() (bool, error) {
		// A query waits for the buffer. If it gives up, there is another.
		_, _ = c.do(http.MethodGet, "/api/v1/sandboxes?limit=1", fleetToken, nil)
		waiting, err := c.metric("sandprof_buffer_bytes")
		if err == nil {
			stored, err = k.sum("SELECT count() FROM sandprof.windows")
		}
		return stored >= expected || waiting == 0, err
	})
	return stored, err
}

// kilobytesAnHour counts every table, without the parts that a merge has replaced and the server has yet to delete.
func (k cluster) kilobytesAnHour(sent load.Totals) (float64, error) {
	size, err := k.sum("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'sandprof'")
	if err == nil && size == 0 {
		err = errors.New("the shards have no parts in the database sandprof")
	}
	return float64(size) / 1000 / (sent.WallSeconds / 3600), err
}

// rewrites is how many times the servers' merges have written each inserted byte again.
func (k cluster) rewrites() (float64, error) {
	merged, mergedErr := k.sum("SELECT sum(value) FROM system.events WHERE event = 'MergedUncompressedBytes'")
	inserted, insertedErr := k.sum("SELECT sum(value) FROM system.events WHERE event = 'InsertedBytes'")
	return float64(merged) / float64(inserted), errors.Join(mergedErr, insertedErr)
}

// awaitRollUp takes it to be over when the count has stood still for a while, since a window that is alone in its block stays.
func (k cluster) awaitRollUp(c collecting, sent load.Totals) error {
	const stillness, leastShare = 20 * time.Second, 0.9
	rolled, changed := 0.0, time.Now()
	err := k.await("roll-ups", func() (bool, error) {
		now, _ := c.metric(`sandprof_store_removed_total{reason="rolled_up"}`) // it is absent before the first
		if now != rolled {
			rolled, changed = now, time.Now()
		}
		return rolled >= float64(sent.Windows) || rolled > 0 && time.Since(changed) > stillness, nil
	})
	if err == nil && rolled < leastShare*float64(sent.Windows) {
		err = fmt.Errorf("only %.0f of %d windows were rolled up", rolled, sent.Windows)
	}
	if err == nil {
		_, err = k.sum("OPTIMIZE TABLE sandprof.windows FINAL")
	}
	return err
}

func (k cluster) sumOverServers(measure func(pid int) (float64, error)) (total float64, err error) {
	for _, shard := range k.shards {
		// A recent server runs under a watchdog.
		for _, pid := range rig.Tree(shard.Pid()) {
			own, ownErr := measure(pid)
			total, err = total+own, errors.Join(err, ownErr)
		}
	}
	return total, err
}

func cpuSecondsOf(pid int) (float64, error) {
	used, err := rawsys.ProcessCPU(pid)
	return used.Seconds(), err
}

const ofTheJob = "label=job=bench"

// drawJob fetches the job's flame graph as a page, and checks that it holds every nanosecond that was sent.
func (c collecting) drawJob(sent load.Totals) error {
	_, header, err := c.exchange(http.MethodGet, "/api/v1/flamegraph?"+ofTheJob, fleetToken, nil)
	if total := header.Get(routes.TotalHeader); err == nil && total != strconv.FormatInt(int64(sent.CPU), 10) {
		err = fmt.Errorf("the graph has %s ns of CPU, and %d were sent", total, int64(sent.CPU))
	}
	return err
}

func (c collecting) surveyJob(sent load.Totals) error {
	got, err := c.overview(ofTheJob)
	if err == nil && (got.Totals.Sandboxes != int(sent.Sandboxes) || math.Abs(got.Totals.CPUSeconds/(sent.CPU+sent.AgentCPU).Seconds()-1) > 1e-4) {
		err = fmt.Errorf("the fleet page shows %+v, and %+v was sent", got.Totals, sent)
	}
	return err
}

func (c collecting) countSandboxes() (count int, err error) {
	for after := ""; ; {
		var page struct {
			Sandboxes []struct{}
			Next      string
		}
		answer, err := c.do(http.MethodGet, "/api/v1/sandboxes?limit=1000&after="+url.QueryEscape(after), fleetToken, nil)
		if err == nil {
			err = json.Unmarshal(answer, &page)
		}
		if count, after = count+len(page.Sandboxes), page.Next; err != nil || after == "" {
			return count, err
		}
	}
}

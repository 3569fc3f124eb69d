package stats

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// firecrackerConfig is what both --config-file and /vm/config hold, but for Metrics, which the API leaves out.
type firecrackerConfig struct {
	Machine struct {
		MiB float64 `json:"mem_size_mib"`
	} `json:"machine-config"`
	Vsock struct {
		Path string `json:"uds_path"`
	} `json:"vsock"`
	Balloon *struct {
		MiB      float64 `json:"amount_mib"`
		Interval int     `json:"stats_polling_interval_s"`
	} `json:"balloon"`
	Metrics struct {
		Path string `json:"metrics_path"`
	} `json:"metrics"`
}

func (s *Source) firecracker(f *Figures, sockets bool) {
	var config firecrackerConfig
	if file := find.Flag(s.argv, "config-file"); file != "" {
		_ = s.view.Within(s.pid, file).Decode(&config) // It may be removed once the VMM has read it.
	}
	metrics := cmp.Or(find.Flag(s.argv, "metrics-path"), config.Metrics.Path)
	if sockets && !slices.Contains(s.argv, "--no-api") {
		s.firecrackerAPI(f, &config)
	}
	if config.Machine.MiB > 0 {
		add(f.Levels, RAM, config.Machine.MiB*(1<<20))
	}
	if config.Vsock.Path != "" {
		f.Vsock = s.view.Within(s.pid, config.Vsock.Path)
	} else {
		f.Again = true // The VM may not have been set up yet.
	}
	if s.runtime == platforms.Kata {
		return // The shim reads the metrics.
	}
	if metrics == "" {
		f.Notes = append(f.Notes, "disk and network bytes are unknown, since neither --metrics-path nor --config-file names Firecracker's metrics file")
	} else if err := s.metrics.read(s.view.Within(s.pid, metrics), s.started); errors.Is(err, machine.ErrNotRegular) {
		f.Notes = append(f.Notes, "disk and network bytes are unknown, since Firecracker's metrics go to a FIFO, whose reader would lose them")
	} else if err != nil {
		f.fail("the metrics file of Firecracker", err)
	}
	maps.Copy(f.Counts, s.metrics.sums)
}

func (s *Source) firecrackerAPI(f *Figures, config *firecrackerConfig) {
	socket := s.view.Within(s.pid, cmp.Or(find.Flag(s.argv, "api-sock"), "/run/firecracker.socket"))
	if err := getJSON(socket, "/vm/config", config); err != nil {
		f.fail("the API of Firecracker", err)
		return
	}
	if config.Balloon == nil {
		return
	}
	// Asking for what is turned off would put an error in the VMM's log.
	if config.Balloon.Interval == 0 {
		add(f.Levels, "balloon_target_bytes", config.Balloon.MiB*(1<<20))
		return
	}
	var values map[string]float64
	if err := getJSON(socket, "/balloon/statistics", &values); err != nil {
		f.fail("the balloon of Firecracker", err)
		return
	}
	add(f.Levels, balloon, values["actual_pages"]*bytesInAPage)
	add(f.Levels, "balloon_target_bytes", values["target_pages"]*bytesInAPage)
	addAll(f.Levels, values, map[string]string{"total_memory": guestTotal, "free_memory": guestFree, "available_memory": guestUsable, "disk_caches": guestCache})
	addAll(f.Counts, values, map[string]string{"swap_in": swappedIn, "swap_out": swappedOut, "major_faults": majorFaults})
}

// metricsFile sums Firecracker's lines, each of which counts what happened since the one before.
// It waits for them: FlushMetrics would change what each line means to the file's other readers.
type metricsFile struct {
	offset int64
	sums   map[string]int64
}

func (m *metricsFile) read(place machine.Place, started time.Time) error {
	file, err := place.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < m.offset {
		m.offset = 0 // It was rotated.
	}
	m.offset += m.sum(io.NewSectionReader(file, m.offset, largestAnswer), started)
	return nil
}

// sum returns how many bytes it is done with. A line that is still being written is left.
func (m *metricsFile) sum(text io.Reader, started time.Time) (done int64) {
	lines := bufio.NewReader(text)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			if len(line) >= largestAnswer {
				done += int64(len(line))
			}
			return done
		}
		done += int64(len(line))
		var metrics struct {
			At         int64 `json:"utc_timestamp_ms"`
			Block, Net struct {
				Read     float64 `json:"read_bytes"`
				Written  float64 `json:"write_bytes"`
				Received float64 `json:"rx_bytes_count"`
				Sent     float64 `json:"tx_bytes_count"`
			}
			VCPU struct {
				In    float64 `json:"exit_io_in"`
				Out   float64 `json:"exit_io_out"`
				Read  float64 `json:"exit_mmio_read"`
				Write float64 `json:"exit_mmio_write"`
			}
		}
		// An earlier VM may have written to the same file.
		if json.Unmarshal(line, &metrics) != nil || metrics.At < started.UnixMilli() {
			continue
		}
		if m.sums == nil {
			m.sums = map[string]int64{}
		}
		add(m.sums, diskRead, metrics.Block.Read)
		add(m.sums, diskWritten, metrics.Block.Written)
		add(m.sums, netReceived, metrics.Net.Received)
		add(m.sums, netSent, metrics.Net.Sent)
		add(m.sums, "vcpu_io_exits", metrics.VCPU.In+metrics.VCPU.Out+metrics.VCPU.Read+metrics.VCPU.Write)
	}
}

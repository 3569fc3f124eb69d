package stats

import (
	"path"

	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

func (s *Source) cloudHypervisor(f *Figures, sockets bool) {
	if vsock := find.Options(find.Flag(s.argv, "vsock"), "")["socket"]; vsock != "" {
		f.Vsock = s.view.Within(s.pid, vsock)
	}
	if socket := find.Options(find.Flag(s.argv, "api-socket"), "path")["path"]; socket == "" {
		f.Never = true
		f.Notes = append(f.Notes, "the balloon and disk and network bytes are unknown, since Cloud Hypervisor has no --api-socket path")
	} else if sockets {
		s.cloudHypervisorAPI(f, s.view.Within(s.pid, socket))
	}
}

// cubeSandbox asks the fork of Cloud Hypervisor that its shim holds.
func (s *Source) cubeSandbox(f *Figures, sockets bool) {
	folder := path.Join("/run/vc/vm", s.name)
	f.Vsock = s.view.Within(s.pid, folder+"/cube.sock")
	if sockets {
		s.cloudHypervisorAPI(f, s.view.Within(s.pid, folder+"/chapi"))
	}
}

func (s *Source) cloudHypervisorAPI(f *Figures, socket machine.Place) {
	type region struct {
		Size    float64
		Plugged float64 `json:"hotplugged_size"`
	}
	var info struct {
		State string
		// Actual is the memory less the balloon.
		Actual float64 `json:"memory_actual_size"`
		Config struct {
			Memory struct {
				region
				Zones []region
			}
			Balloon *struct{ Size float64 }
			Vsock   struct{ Socket string }
		}
	}
	if err := getJSON(socket, "/api/v1/vm.info", &info); err != nil {
		f.fail("the API of Cloud Hypervisor", err)
		return
	}
	for _, r := range append(info.Config.Memory.Zones, info.Config.Memory.region) {
		add(f.Levels, RAM, r.Size+r.Plugged)
	}
	if info.Config.Vsock.Socket != "" {
		f.Vsock = s.view.Within(s.pid, info.Config.Vsock.Socket)
	}
	if info.Config.Balloon != nil {
		add(f.Levels, "balloon_target_bytes", info.Config.Balloon.Size)
		if info.Actual > 0 {
			add(f.Levels, balloon, float64(f.Levels[RAM])-info.Actual)
		}
	}
	if info.State != "Running" && info.State != "Paused" {
		f.Again = true
		return
	}
	var devices map[string]map[string]float64
	if err := getJSON(socket, "/api/v1/vm.counters", &devices); err != nil {
		f.fail("the counters of Cloud Hypervisor", err)
		return
	}
	for _, values := range devices {
		addAll(f.Counts, values, map[string]string{"read_bytes": diskRead, "write_bytes": diskWritten, "rx_bytes": netReceived, "tx_bytes": netSent})
	}
}

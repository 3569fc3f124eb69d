package stats

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
)

func (s *Source) qemu(f *Figures, sockets bool) {
	add(f.Levels, RAM, qemuRAM(find.Options(find.Flag(s.argv, "m"), "size")["size"]))
	monitor := qmpSocket(s.argv)
	if monitor == "" || !sockets {
		if f.Never = s.runtime != platforms.Kata; f.Never && sockets {
			f.Notes = append(f.Notes, "the balloon and disk bytes are unknown, since QEMU has no QMP socket with a path and wait=off")
		}
		return
	}
	connection, err := s.view.Within(s.pid, monitor).Dial(patience)
	if err == nil {
		defer connection.Close()
		err = askQEMU(connection, f)
	}
	if f.Busy {
		f.Notes = append(f.Notes, "the balloon and disk bytes are unknown, since another client holds QEMU's QMP socket: add a second one, last")
	} else if err != nil {
		f.fail("the QMP socket of QEMU", err)
	}
}

// qemuRAM reads the size in -m.
func qemuRAM(size string) float64 {
	const usual = 128 << 20
	number := strings.TrimRight(strings.ToUpper(size), "BKMGT")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return usual
	}
	unit := (strings.ToUpper(size) + "M")[len(number)]
	return value * float64(int64(1)<<(10*strings.IndexByte("BKMGT", unit)))
}

// qmpSocket returns the last monitor that may be used. To connect to one without wait=off
// would start a guest that is being held for its manager.
func qmpSocket(argv []string) (path string) {
	usable := func(options map[string]string) bool {
		return options["server"] == "on" && (options["wait"] == "off" || options["nowait"] == "on") && options["abstract"] != "on"
	}
	devices := map[string]string{}
	for _, text := range find.Flags(argv, "chardev") {
		if options := find.Options(text, "backend"); options["backend"] == "socket" && usable(options) {
			devices[options["id"]] = options["path"]
		}
	}
	for i := 1; i < len(argv); i++ {
		options, found := find.Options(argv[i], "first"), ""
		switch flag := strings.TrimLeft(argv[i-1], "-"); {
		case flag == "mon" && options["mode"] == "control":
			found = devices[options["chardev"]] + devices[options["first"]]
		case flag != "qmp" && flag != "qmp-pretty":
		case strings.HasPrefix(options["first"], "chardev:"):
			found = devices[strings.TrimPrefix(options["first"], "chardev:")]
		case usable(options):
			if found = options["unix:path"]; strings.HasPrefix(options["first"], "unix:") {
				found = strings.TrimPrefix(options["first"], "unix:")
			}
		}
		if found != "" {
			path = found
		}
	}
	return path
}

type qmp struct {
	to   io.Writer
	from *json.Decoder
}

// call returns errRefused if QEMU has no such thing.
func (q qmp) call(command string, arguments map[string]string, result any) error {
	request := struct {
		Execute   string            `json:"execute"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}{command, arguments}
	if err := json.NewEncoder(q.to).Encode(request); err != nil {
		return err
	}
	for {
		var answer struct{ Return, Error json.RawMessage }
		switch err := q.from.Decode(&answer); {
		case err != nil:
			return err
		case answer.Error != nil:
			return errRefused
		case answer.Return != nil:
			return json.Unmarshal(answer.Return, result)
		} // It was an event.
	}
}

func askQEMU(connection io.ReadWriter, f *Figures) error {
	q := qmp{connection, json.NewDecoder(io.LimitReader(connection, largestAnswer))}
	// QEMU serves one client, and greets the next when that has left.
	if err := q.from.Decode(&struct{}{}); err != nil {
		f.Busy = errors.Is(err, os.ErrDeadlineExceeded)
		return err
	}
	if err := q.call("qmp_capabilities", nil, &struct{}{}); err != nil {
		return err
	}
	var cpus []struct {
		Thread int `json:"thread-id"`
	}
	var disks []struct {
		Stats struct {
			Read    float64 `json:"rd_bytes"`
			Written float64 `json:"wr_bytes"`
		}
	}
	for command, result := range map[string]any{"query-cpus-fast": &cpus, "query-blockstats": &disks} {
		if err := q.call(command, nil, result); err != nil && !errors.Is(err, errRefused) {
			return err
		}
	}
	for _, cpu := range cpus {
		f.VCPUs = append(f.VCPUs, cpu.Thread)
	}
	for _, disk := range disks {
		add(f.Counts, diskRead, disk.Stats.Read)
		add(f.Counts, diskWritten, disk.Stats.Written)
	}
	if err := q.balloon(f); !errors.Is(err, errRefused) {
		return err
	}
	return nil
}

func (q qmp) balloon(f *Figures) error {
	// Actual is the memory less the balloon.
	var size struct{ Actual float64 }
	if err := q.call("query-balloon", nil, &size); err != nil {
		return err
	}
	var memory struct {
		Base    float64 `json:"base-memory"`
		Plugged float64 `json:"plugged-memory"`
	}
	if err := q.call("query-memory-size-summary", nil, &memory); err != nil {
		return err
	}
	add(f.Levels, balloon, memory.Base+memory.Plugged-size.Actual)
	type child struct{ Name, Type string }
	for _, folder := range []string{"/machine/peripheral", "/machine/peripheral-anon"} {
		var children []child
		if err := q.call("qom-list", map[string]string{"path": folder}, &children); err != nil {
			return err
		}
		at := slices.IndexFunc(children, func(c child) bool { return strings.HasPrefix(c.Type, "child<virtio-balloon") })
		if at < 0 {
			continue
		}
		property := func(name string, value any) error {
			return q.call("qom-get", map[string]string{"path": folder + "/" + children[at].Name, "property": name}, value)
		}
		// Unless the VM's owner has turned polling on, the figures are those of its boot.
		var interval int
		if err := property("guest-stats-polling-interval", &interval); err != nil || interval == 0 {
			return err
		}
		var guest struct{ Stats map[string]float64 }
		if err := property("guest-stats", &guest); err != nil {
			return err
		}
		addAll(f.Levels, guest.Stats, map[string]string{
			"stat-total-memory": guestTotal, "stat-free-memory": guestFree, "stat-available-memory": guestUsable, "stat-disk-caches": guestCache,
		})
		addAll(f.Counts, guest.Stats, map[string]string{"stat-swap-in": swappedIn, "stat-swap-out": swappedOut, "stat-major-faults": majorFaults})
	}
	return nil
}

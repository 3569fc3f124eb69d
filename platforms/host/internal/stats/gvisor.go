package stats

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/sandprof/sandprof/platforms/host/internal/find"
)

const unimplemented = "unimplemented_syscalls"

// gvisor makes the call that runsc export-metrics does.
func (s *Source) gvisor(f *Figures, sockets bool) {
	if !sockets {
		f.Never = true
		return
	}
	root := find.Flag(s.argv, "root")
	var state struct {
		Sandbox struct{ ControlSocketPath string }
	}
	// Without a path of its own the socket is where runsc tries first.
	stateErr := s.view.Host(path.Join(root, s.name+"_sandbox:"+s.name+".state")).Decode(&state)
	socket := state.Sandbox.ControlSocketPath
	if socket == "" {
		socket = path.Join(root, "runsc-"+s.name+".sock")
	}
	connection, err := s.view.Host(socket).Dial(patience)
	if errors.Is(err, fs.ErrNotExist) && stateErr == nil && state.Sandbox.ControlSocketPath == "" {
		f.Never = true
		f.Notes = append(f.Notes, "this version of gVisor does not export its count of unimplemented system calls")
		return
	}
	if err == nil {
		defer connection.Close()
		err = exportMetrics(connection, f)
	}
	if err != nil {
		f.fail("the control socket of the Sentry", err)
	}
}

var errRefused = errors.New("the request was refused")

func exportMetrics(connection io.ReadWriter, f *Figures) error {
	if _, err := io.WriteString(connection, `{"method":"Metrics.Export","arg":{"only_metrics":"^`+unimplemented+`$"}}`); err != nil {
		return err
	}
	var answer struct {
		Success bool
		Result  struct {
			Snapshot struct {
				Data []struct {
					Metric struct{ Name string }
					Val    struct{ Int float64 }
				}
			}
		}
	}
	if err := json.NewDecoder(io.LimitReader(connection, largestAnswer)).Decode(&answer); err != nil {
		return err
	}
	if !answer.Success {
		return errRefused
	}
	// There is an entry for each call's number, and none while the count is zero.
	f.Counts[unimplemented] = 0
	for _, entry := range answer.Result.Snapshot.Data {
		if entry.Metric.Name == unimplemented {
			add(f.Counts, unimplemented, entry.Val.Int)
		}
	}
	return nil
}

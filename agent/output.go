package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sandprof/sandprof/agent/internal/outbox"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/exporters/file"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

const (
	// deliveryWait leaves time to say what was lost before the supervisor ends the sampler.
	deliveryWait   = supervise.ExitWait - time.Second
	checkpointWait = time.Second
	// summaryStacks is enough to find the hottest functions.
	summaryStacks = 256
)

// output takes a session's windows to its exports, and sums them up at the end.
type output struct {
	box *outbox.Outbox
	network
	stderr io.Writer
	// folder is that of the file export, if it is on.
	folder     string
	usesStdout bool
	toTerminal bool
	// total is the fold of all windows so far, kept only if a summary is wanted.
	total        *window.Window
	wantsSummary bool
	summary      chan any
	// unencoded counts the windows that could not be made into records.
	unencoded int
	// droppedBefore is what the box had dropped when the current stream began.
	stream        string
	droppedBefore map[string]uint64
}

func newOutput(config Config, stream string, stdoutStream, stderrStream io.Writer) *output {
	o := &output{stream: stream, stderr: stderrStream, toTerminal: !config.Quiet && isTerminal(stderrStream), summary: make(chan any, 2)}
	o.box = outbox.New(o.exportFailed)
	if config.usesFolder() {
		o.folder = config.outFolder()
		o.box.Add(ExportFile, func() (outbox.Exporter, error) { return config.openFolder(o.folder, stream) })
	}
	o.usesStdout, o.wantsSummary = slices.Contains(config.Exports, ExportStdout), o.toTerminal
	for name, out := range map[string]io.Writer{ExportStdout: stdoutStream, ExportStderr: stderrStream} {
		if slices.Contains(config.Exports, name) {
			o.wantsSummary = true
			o.box.Add(name, func() (outbox.Exporter, error) { return lines{stdout.New(out), out, o.summary}, nil })
		}
	}
	return o
}

func (c *Config) openFolder(folder, stream string) (*file.Exporter, error) {
	if c.Out == "" {
		if err := makePrivate(c.outFolder()); err != nil {
			return nil, err
		}
	}
	return file.Open(folder, stream, cmp.Or(c.MaxDisk, file.DefaultMaxBytes))
}

// lines is the export to a stream, which ends with the summary.
type lines struct {
	*stdout.Exporter
	stream  io.Writer
	summary <-chan any
}

func (l lines) Close() (err error) {
	if summary, ok := <-l.summary; ok {
		err = l.Summary(summary)
	}
	if file, ok := l.stream.(descriptor); ok {
		// A serial port is slow, and a machine stops when its first process ends.
		_ = unix.IoctlSetInt(int(file.Fd()), unix.TCSBRK, 1)
	}
	return err
}

type descriptor interface{ Fd() uintptr }

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(descriptor)
	return ok && term.IsTerminal(int(file.Fd()))
}

const folderAdvice = "name a writable folder with --out, or use --export stdout"

func (o *output) exportFailed(name string, err error) {
	if name == ExportFile {
		err = fmt.Errorf("%w; %s", err, folderAdvice)
	}
	warn(o.stderr, "the %s export is failing: %v", name, err)
}

// Publish implements monitor.Output.
func (o *output) Publish(w *window.Window, record []byte, err error) {
	if err != nil {
		// The gap in the chain shows the loss, and the next window's totals its size.
		if o.unencoded++; o.unencoded == 1 {
			go warn(o.stderr, "a window was lost: %v", err)
		}
		return
	}
	o.box.Send(w, record)
	if o.total != nil && o.total.Stream != w.Stream {
		o.total = nil // that was another sandbox's
	}
	if o.wantsSummary {
		if w.CPU() == 0 && !w.Last {
			w.Stacks = nil // the summary shows no waits, and an idle window should not cost a pass over its stacks
		}
		o.total = window.Fold(o.total, w, summaryStacks)
	}
	if !w.Last {
		// Encoding takes a megabyte or more that is not needed until the next window.
		w.Stacks = nil
		debug.FreeOSMemory()
	}
}

// Dropped implements monitor.Output.
func (o *output) Dropped(stream string) map[string]uint64 {
	if stream != o.stream {
		o.stream, o.droppedBefore = stream, o.box.Dropped()
	}
	counts := map[string]uint64{}
	for name, count := range o.box.Dropped() {
		if count > o.droppedBefore[name] {
			counts[name] = count - o.droppedBefore[name]
		}
	}
	for _, c := range o.couriers {
		// It also counts those that never reached it.
		delete(counts, c.Name)
		maps.Copy(counts, c.Dropped(stream))
	}
	return counts
}

var errSlow = errors.New("an export has not finished, and goes on trying")

// barrier returns a function that waits until every export has tried all that has been published, and returns the first failure.
// A checkpoint is in the workload's way, so it waits only a moment for a server, and not at all for one that is away.
func (o *output) barrier(checkpoint bool) func() error {
	tried, result := o.box.Barrier(), make(chan error, 1)
	go func() {
		err := tried()
		var results []<-chan error
		for _, c := range o.couriers {
			if !checkpoint || !c.Failing() {
				results = append(results, c.Hurry())
			}
		}
		patience := deliveryWait
		if checkpoint {
			patience = checkpointWait
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		for _, sent := range results {
			select {
			case failure := <-sent:
				err = cmp.Or(err, failure)
			case <-ctx.Done():
				err = cmp.Or(err, errSlow)
			}
		}
		result <- err
	}()
	return func() error {
		select {
		case err := <-result:
			return err
		case <-time.After(deliveryWait):
			return errSlow
		}
	}
}

// close delivers the last window, and says what there is to say at the end.
func (o *output) close() {
	giveUp, closed := time.After(deliveryWait), make(chan map[string]uint64, 1)
	go func() { closed <- o.box.Close(giveUp) }()
	waiting := o.awaitCouriers()
	var summary *report.Report
	if o.total != nil {
		o.total.Totals.Dropped = o.Dropped(o.stream)
		summary = report.Build([]*window.Window{o.total}, 0, waiting...)
		for range cap(o.summary) {
			o.summary <- summary.Sandboxes[0].Brief()
		}
	}
	close(o.summary)
	lost := <-closed
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		// One that never worked has said so, and has left no part that could pass for the whole.
		if failed, delivered := o.box.History(name); !failed {
			warn(o.stderr, "the %s export was too slow, and lost %d of its windows", name, lost[name])
		} else if delivered {
			warn(o.stderr, "the %s export lost %d of its windows", name, lost[name])
		}
	}
	if o.toTerminal && summary != nil {
		_ = summary.WriteShort(o.stderr)
		if o.folder != "" && lost[ExportFile] == 0 {
			_, _ = fmt.Fprintf(o.stderr, "More: sandprof report %s\n", o.folder)
		}
	}
}

// warn prints one line. A stream that cannot be written is no reason to stop.
func warn(stream io.Writer, format string, args ...any) {
	_, _ = io.WriteString(stream, "sandprof-agent: "+fmt.Sprintf(format, args...)+"\n")
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/pull"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

// tryExports delivers a profile as the only window of a sandbox of its own, so that it adds to no real one's totals.
func (d *diagnosis) tryExports(config *Config, p *place, w *window.Window) error {
	w.Sandbox, w.Link = p.sandbox, window.Link{Stream: randomName(), Last: true, Totals: w.Totals}
	w.Sandbox.ID += "-doctor"
	w.Start, w.Marks = window.InstantOf(time.Now()).Add(-w.Wall), window.Marks{}
	if w.Stacks == nil {
		builder := window.NewStackBuilder()
		builder.Add([]window.Frame{{Function: probeName}}, 0, 1)
		w.Stacks = builder.Profile()
	}
	record, err := window.Encode(w)
	if err != nil {
		return err
	}
	all, err := config.servers(p)
	if err != nil {
		return err
	}
	if config.usesFolder() {
		d.tryFolder(config, w, record)
	}
	for name, stream := range []*os.File{os.Stdout, os.Stderr} {
		if name := []string{ExportStdout, ExportStderr}[name]; slices.Contains(config.Exports, name) {
			d.tryStream(name, stream)
		}
	}
	if all.switchedOff {
		d.Exports = append(d.Exports, checkOf(ExportOTLP, "", otlp.ErrDisabled))
	}
	for _, s := range all.each {
		d.tryServer(s, p, record)
	}
	if all.serve != nil {
		how, err := tryServing(all.serve, config)
		d.Exports = append(d.Exports, checkOf(exportServe, how, err))
	}
	return nil
}

func (d *diagnosis) tryFolder(config *Config, w *window.Window, record []byte) {
	folder := config.outFolder()
	trial := filepath.Join(folder, ".doctor-"+w.Stream)
	exporter, err := config.openFolder(trial, w.Stream)
	if err == nil {
		defer func() { _ = os.RemoveAll(trial) }()
		err = cmp.Or(exporter.Export(w, record), exporter.Close())
	}
	if records, _, _ := ring.Read(trial); err == nil && len(records) != 1 {
		err = errors.New("what was written to " + folder + " could not be read back")
	}
	if err != nil {
		err = fmt.Errorf("%s; %s", strings.ReplaceAll(err.Error(), trial, folder), folderAdvice)
	}
	if onlyBacklog := config.Out == "" && !slices.Contains(config.Exports, ExportFile) && config.Serve == ""; err != nil && onlyBacklog {
		d.Warnings = append(d.Warnings, "Windows cannot wait on disk through an outage: "+err.Error()+".")
		return
	}
	d.Exports = append(d.Exports, checkOf(ExportFile, "wrote a window to "+folder+", and read it back", err))
}

// tryStream cannot follow a line to whoever keeps the log, and prints none among the findings.
func (d *diagnosis) tryStream(name string, stream *os.File) {
	_, err := stream.Write(nil)
	info, _ := stream.Stat()
	if null, _ := os.Stat(os.DevNull); os.SameFile(info, null) {
		d.Warnings = append(d.Warnings, "The doctor's "+name+" is /dev/null. If the agent's is too, that export is lost.")
	}
	d.Exports = append(d.Exports, checkOf(name, "it is open; the profile arrives if the platform keeps this stream", err))
}

func (d *diagnosis) tryServer(s server, p *place, record []byte) {
	names := s.Endpoints()
	for _, name := range names {
		if endpoint, err := transport.ParseEndpoint(name); err == nil && p.provider.BlocksPrivate && leadsToPrivate(endpoint.Host()) {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%s is private or loopback: %s.", endpoint, p.privateBlocked()))
		}
	}
	var parts []check
	start := time.Now()
	err := s.Send(context.Background(), record, func(part string, err error) { parts = append(parts, checkOf(s.name+" "+part, "", err)) })
	s.HangUp()
	how := fmt.Sprintf("%s took a test window in %d ms", strings.Join(names, " and "), time.Since(start).Milliseconds())
	d.Exports = append(append(d.Exports, checkOf(s.name, how, err)), parts...)
}

func leadsToPrivate(host string) bool {
	if host == "" || transport.IsPrivate(host) {
		return host != ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host)
	return slices.ContainsFunc(addresses, transport.IsPrivate)
}

// tryServing pulls from an endpoint of its own, or from that of an agent that has the address already.
func tryServing(address *transport.Address, config *Config) (how string, _ error) {
	listener, taken := address.Listen()
	if taken == nil {
		server := &pull.Server{Token: config.Token, Folder: config.outFolder(), Flush: func(context.Context) {}}
		server.Serve(listener)
		defer server.Close()
	}
	local, ok := address.Local()
	if !ok {
		return "it can listen there; only the host can try it", taken
	}
	if taken != nil && !pull.IsAgent(local.String()) {
		return "", taken
	}
	err := pull.Client{Token: config.Token}.Get(local.String(), routes.WindowsPath, nil, func(_ http.Header, archive io.Reader) error {
		_, err := io.Copy(io.Discard, archive)
		return err
	})
	if err != nil {
		return "", cmp.Or(taken, err)
	}
	return "pulled from " + local.String() + "; whether the platform exposes it shows only from outside", nil
}

package main

import (
	"errors"
	"net/url"
	"slices"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/window"
)

const (
	labelUsage = "show only the sandboxes with the label `KEY=VALUE`; repeatable"
	timeUsage  = "A TIME is an offset from the start (30s) or from the end (-5m), or an RFC 3339 time."
)

// selection is the sandboxes and the time that a command is to show.
type selection struct {
	sandbox  string
	labels   map[string]string
	from, to bound
}

type bound struct {
	flamegraph.Bound
	text string
}

func (b *bound) set(text string) (err error) {
	b.Bound, err = flamegraph.ParseBound(text)
	b.text = text
	return err
}

func (s *selection) query() url.Values {
	return queryOf(s.labels, "sandbox", s.sandbox, "from", s.from.text, "to", s.to.text)
}

// read asks a collector only for what can be told apart without seeing the other sources.
func (s *selection) read(reader *source.Reader, paths []string) (*source.Contents, error) {
	narrowed := *reader
	if narrowed.Query = queryOf(s.labels); len(paths) == 1 {
		narrowed.Query = queryOf(s.labels, "sandbox", s.sandbox)
	}
	for name, b := range map[string]bound{"from": s.from, "to": s.to} {
		if b.Fixed() != 0 && (s.from.Fixed() != 0 || s.from.text == "") && (s.to.Fixed() != 0 || s.to.text == "") {
			narrowed.Query.Set(name, b.text)
		}
	}
	return narrowed.Read(paths)
}

// of keeps the streams of the chosen sandboxes. A label may be on any stream of its sandbox.
func (s *selection) of(streams []*window.Stream) ([]*window.Stream, error) {
	for name, value := range s.labels {
		has := map[string]bool{}
		for _, stream := range streams {
			if own, ok := stream.Sandbox.Labels[name]; ok && own == value {
				has[stream.Sandbox.ID] = true
			}
		}
		if streams = slices.DeleteFunc(streams, func(stream *window.Stream) bool { return !has[stream.Sandbox.ID] }); len(streams) == 0 {
			return nil, errors.New("no sandbox has the label " + name + "=" + value + ", along with any others that were asked for")
		}
	}
	return ofSandbox(s.sandbox, streams, func(s *window.Stream) string { return s.Sandbox.ID })
}

// inRange keeps the chosen sandboxes' windows that touch the time range, as a collector would.
func (s *selection) inRange(windows []*window.Window) ([]*window.Window, error) {
	if s.from.text+s.to.text == "" {
		return windows, nil
	}
	streams, err := s.of(window.Resolve(windows))
	if err != nil {
		return nil, err
	}
	start, end, chosen := streams[0].Windows[0].Start, window.Instant(0), map[string]bool{}
	for _, stream := range streams {
		chosen[stream.Sandbox.ID] = true
		for _, w := range stream.Windows {
			start, end = min(start, w.Start), max(end, w.End())
		}
	}
	_, from := s.from.Within(start, end)
	_, to := s.to.Within(start, end)
	clipped := map[string]bool{}
	windows = slices.DeleteFunc(windows, func(w *window.Window) bool {
		clipped[w.Stream] = clipped[w.Stream] || w.End() < from
		return !chosen[w.Sandbox.ID] || w.End() < from || to != 0 && w.Start >= to
	})
	for _, w := range windows {
		w.Arrival = window.Arrival{Sandbox: w.Sandbox.ID, Opens: clipped[w.Stream]}
	}
	if window.Place(windows); len(windows) == 0 {
		return nil, errors.New("no windows lie in this time range")
	}
	return windows, nil
}

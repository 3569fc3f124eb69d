package jfr

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/jfr/jfrtest"
	"github.com/sandprof/sandprof/window"
)

var (
	epoch = time.Unix(1700000000, 0)
	run   = jfrtest.Method{Class: "com/example/App$Job", Name: "run", Line: 7}
)

func describe(e *Event) string {
	text := fmt.Append(nil, []string{"execution", "native", "allocation", "wait"}[e.Kind], " ", e.Thread, " ", e.Time.Sub(epoch), " ", e.Weight)
	for _, frame := range e.Frames {
		text = fmt.Append(text, " ", *frame)
	}
	return string(text)
}

func readAll(data []byte) (events []string, err error) {
	err = Read(bytes.NewReader(data), int64(len(data)), func(e *Event) { events = append(events, describe(e)) })
	return events, err
}

func wantEvents(t *testing.T, data []byte, want ...string) {
	t.Helper()
	if got, err := readAll(data); err != nil || !slices.Equal(got, want) {
		t.Errorf("got error %v and\n%s\nwant\n%s", err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func jdkChunk() *jfrtest.Chunk {
	c := jfrtest.New(epoch)
	thread := c.Thread(42)
	stack := c.Stack(true, run, jfrtest.Method{Class: "Glue", Name: "invoke", Hidden: true}, jfrtest.Method{Class: "Main$$Lambda$14/0x08", Name: "get"})
	short := c.Stack(false, run)
	c.Event("jdk.ExecutionSample", 1000, thread, stack, jfrtest.Running)
	c.Event("jdk.ActiveSetting", jfrtest.ID("jdk.ExecutionSample"), "period", "20 ms")
	c.Event("jdk.NativeMethodSample", 2000, thread, short)
	c.Event("jdk.ObjectAllocationSample", 3000, thread, short, 4096)
	c.Event("jdk.ObjectAllocationInNewTLAB", 3000, thread, short, 16, 4096)
	c.Event("jdk.ThreadPark", 4000, thread, short, 5)
	c.Event("jdk.ExecutionSample", 5000, thread, 999, jfrtest.Running)
	return c
}

const runFrame = " {com.example.App$Job.run com/example/App.java 7}"

func TestReadsTheJDKsEvents(t *testing.T) {
	want := []string{
		"execution 42 1ms 20000000" + runFrame + " {Main$$Lambda.get Main.java 0} {[truncated]  0}",
		"native 42 2ms 0" + runFrame,
		"allocation 42 3ms 4096" + runFrame,
		"wait 42 4ms 5000" + runFrame,
	}
	c := jdkChunk()
	wantEvents(t, c.Bytes(true), want...)
	wantEvents(t, slices.Concat(c.Bytes(true), c.Bytes(false), []byte("half a flush")), slices.Concat(want, want)...)
}

func TestCPUTimeSamplesReplaceOthers(t *testing.T) {
	c := jfrtest.New(epoch)
	thread, stack := c.Thread(1), c.Stack(false, run)
	c.Event("jdk.ExecutionSample", 0, thread, stack, jfrtest.Running)
	c.Event("jdk.CPUTimeSample", 0, thread, stack, 7)
	wantEvents(t, c.Bytes(true), "execution 1 0s 7000"+runFrame)
}

func TestReadsAsyncProfilersEvents(t *testing.T) {
	first, second := jfrtest.New(epoch), jfrtest.New(epoch)
	first.Event("jdk.ActiveSetting", 0, "event", "cpu")
	first.Event("jdk.ActiveSetting", jfrtest.ID("jdk.ExecutionSample"), "interval", "0")
	first.Event("jdk.ActiveSetting", jfrtest.ID("jdk.ExecutionSample"), "wall", "100")
	thread, stack := second.Thread(1), second.Stack(false, jfrtest.Method{Class: "libc.so.6", Name: "read", Descriptor: "()L;"})
	second.Event("jdk.ExecutionSample", 0, thread, stack, 0)
	second.Event("profiler.WallClockSample", 0, thread, stack, jfrtest.Running, 1)
	second.Event("profiler.WallClockSample", 0, thread, stack, jfrtest.Sleeping, 3)
	second.Event("jdk.ObjectAllocationInNewTLAB", 0, thread, stack, 16, 512)
	const frame = " {read libc.so.6 0}"
	wantEvents(t, slices.Concat(first.Bytes(true), second.Bytes(true)), "execution 1 0s 10000000"+frame, "wait 1 0s 300"+frame, "allocation 1 0s 512"+frame)
}

func TestRateOfTicksIsMeasured(t *testing.T) {
	h := header{hz: 2e9, duration: 100 * time.Second}
	for lastTicks, want := range map[int64]time.Duration{202e9: 100 * time.Second, 0: 101 * time.Second} {
		if c := h.clock(lastTicks); c.span(202e9).Round(time.Millisecond) != want {
			t.Errorf("with a checkpoint at %d the ticks span %v, want %v", lastTicks, c.span(202e9), want)
		}
	}
}

func TestDeepStackIsCut(t *testing.T) {
	c := jfrtest.New(epoch)
	c.Event("jdk.NativeMethodSample", 0, 0, c.Stack(false, slices.Repeat([]jfrtest.Method{run}, 2*MaxDepth)...))
	wantEvents(t, c.Bytes(true), "native 0 0s 0"+strings.Repeat(runFrame, MaxDepth-1)+" {"+window.FrameTruncated+"  0}")
}

func TestTruncatedFileIsAnError(t *testing.T) {
	whole := jdkChunk().Bytes(true)
	twice := slices.Concat(whole, whole)
	for size := 0; size < len(twice); size += 37 {
		if _, err := readAll(twice[:size]); size != len(whole) && !errors.Is(err, errTruncated) {
			t.Fatalf("%d of %d bytes gave %v", size, len(twice), err)
		}
	}
}

func TestFollowsAChunkAsItGrows(t *testing.T) {
	var file bytes.Reader
	f, c := Follow(&file), jfrtest.New(epoch)
	step := func(data []byte, wantProgress Progress, wantEvents int) {
		t.Helper()
		file.Reset(data)
		events, progress, err := 0, Behind, error(nil)
		for progress == Behind && err == nil {
			progress, err = f.Poll(func(*Event) { events++ })
		}
		if err != nil || progress != wantProgress || events != wantEvents {
			t.Fatalf("got %d events, progress %d and error %v; want %d and %d", events, progress, err, wantEvents, wantProgress)
		}
	}
	step(nil, Waiting, 0)
	stack := c.Stack(false, run)
	c.Event("jdk.NativeMethodSample", 0, 0, stack)
	step(c.Bytes(false), Waiting, 1)
	step(c.Bytes(false), Waiting, 0)
	c.Event("jdk.NativeMethodSample", 1, 0, stack)
	rewriting := c.Bytes(false)
	rewriting[64] = 255
	step(rewriting, Waiting, 0)
	step(c.Bytes(false), Waiting, 1)
	for range f.bounds.constants {
		c.Thread(1)
	}
	c.Event("jdk.NativeMethodSample", 2, 0, stack)
	step(c.Bytes(false), Waiting, 1)
	if !f.Crowded() || f.constants.count != f.bounds.constants {
		t.Errorf("it holds %d constants, want its bound of %d", f.constants.count, f.bounds.constants)
	}
	step(c.Bytes(true), Finished, 0)
}

func TestSmallEventsCannotCauseEndlessWork(t *testing.T) {
	c := jfrtest.New(epoch)
	stack := c.Stack(false, slices.Repeat([]jfrtest.Method{{Hidden: true}}, 10_000)...)
	for range 100_000 {
		c.Event("jdk.NativeMethodSample", 0, 0, stack)
	}
	f := Follow(bytes.NewReader(c.Bytes(true)))
	if progress, err := f.Poll(func(*Event) {}); progress != Behind || err != nil || f.pages.work > 3*workPerPoll {
		t.Errorf("one poll decoded %d bytes, and gave %d and %v", f.pages.work, progress, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(jdkChunk().Bytes(true))
	f.Add(jdkChunk().Bytes(false))
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = Read(bytes.NewReader(data), int64(len(data)), func(e *Event) {
			if len(e.Frames) == 0 || len(e.Frames) > MaxDepth || slices.Contains(e.Frames, nil) || e.Weight < 0 || e.Thread < 0 {
				t.Errorf("bad event %+v", e)
			}
		})
	})
}

package native

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

var le = binary.LittleEndian

// walk unwinds at every instruction up to the next breakpoint, and counts the stacks.
func walk(p *tracee, space *Space, stackBytes int) map[string]int {
	seen := map[string]int{}
	for p.step() {
		seen[folded(framesOf(space, p.snapshot(stackBytes)))]++
	}
	return seen
}

func wantStacks(t *testing.T, seen map[string]int, patterns ...string) {
	t.Helper()
next:
	for _, pattern := range patterns {
		for stack := range seen {
			if regexp.MustCompile(pattern).MatchString(stack) {
				continue next
			}
		}
		t.Errorf("no stack matches %s: %v", pattern, seen)
	}
}

func TestEveryInstructionOfC(t *testing.T) {
	for _, flags := range []string{"-pie", "-no-pie -fno-pie -fno-omit-frame-pointer", "-static"} {
		t.Run(flags, func(t *testing.T) {
			p := trace(t, compile(t, strings.Fields(flags)...))
			seen := walk(p, newStore(t).Open(p.pid), 16<<10)
			for stack, count := range seen {
				// For three instructions after it restores rbp, gcc's description of a realigned frame still goes by rbp.
				if (!strings.HasPrefix(stack, ";_start;") || !strings.Contains(stack, ";main;")) && (!strings.HasSuffix(stack, ";aligned;") || count > 3) {
					t.Errorf("%d instructions have the stack %s", count, stack)
				}
			}
			wantStacks(t, seen, `;main;through_library;.*qsort.*;compare;leaf;$`, `;main;aligned;leaf;$`,
				`;main;signalled;_*kill;[^;]+;handler;leaf;$`, `;main;timed;_*clock_gettime;[^;]*(vdso|clock_gettime)`)
		})
	}
}

func TestEveryInstructionOfGo(t *testing.T) {
	for name, cgo := range map[string]string{"pure": "0", "cgo": "1"} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "gowalk")
			t.Setenv("CGO_ENABLED", cgo)
			run(t, "go", "build", "-ldflags=-s -w", "-o", path, "./testdata/gowalk")
			wantGoStacks(t, path, cgo == "1")
		})
	}
}

func wantGoStacks(t *testing.T, path string, cgo bool) {
	p := trace(t, path)
	p.freezeOtherThreads()
	space := newStore(t).Open(p.pid)
	if !space.IsGo() {
		t.Error("the program is not taken for Go")
	}
	// C that uses rbp for something else ends the kernel's walk, and the scheduler's own stack leads to no goroutine.
	changesStacks := regexp.MustCompile(`;runtime\.(systemstack|nanotime1);$|;runtime\.(asmcgocall|morestack);|gogo;$`)
	seen := map[string]int{}
	var call window.Frame
	for p.step() {
		frames := framesOf(space, p.snapshot(512))
		stack := folded(frames)
		if seen[stack]++; !strings.HasPrefix(stack, ";runtime.goexit;runtime.main;main.main;") && !changesStacks.MatchString(stack) {
			t.Errorf("away from any change of stacks, there is %s", stack)
		}
		if frames[0].Function == "main.leaf" {
			call = *frames[1]
		}
	}
	wantStacks(t, seen, `;main.main;main.outer;main.leaf;$`, `;main.onSystemStack;.*;runtime.systemstack;runtime.*alloc`, `;main.timed;time.Now;.*(vdso|clock_gettime)`)
	if cgo {
		wantStacks(t, seen, `;main._Cfunc_in_c;runtime.cgocall;runtime.asmcgocall;[^;]+;`)
	}
	source, err := os.ReadFile("testdata/gowalk/main.go")
	must(t, err)
	before, _, _ := strings.Cut(string(source), "// the line of the call")
	if line := strings.Count(before, "\n") + 1; call.Line != line || filepath.Base(call.File) != "main.go" {
		t.Errorf("the call through an inlined function is at %v, want line %d", call, line)
	}
}

func TestGeneratedCodeIsOneFrame(t *testing.T) {
	p := trace(t, compile(t), "generated")
	if stack := folded(framesOf(newStore(t).Open(p.pid), p.snapshot(16<<10))); !strings.HasSuffix(stack, ";main;generated;[jit];recurse;") {
		t.Errorf("the stack is %s", stack)
	}
}

func TestChainContinuesOnlyThroughFramePointers(t *testing.T) {
	for flag, want := range map[string]string{
		"-fno-omit-frame-pointer": `;main;(recurse;){41}$`,
		"-fomit-frame-pointer":    `^;\[truncated\];(recurse;){2,6}$`,
	} {
		p := trace(t, compile(t, flag), "40")
		wantStacks(t, map[string]int{folded(framesOf(newStore(t).Open(p.pid), p.snapshot(1024))): 1}, want)
	}
}

func TestDeepStackKeepsItsInnermostFrames(t *testing.T) {
	p := trace(t, compile(t), "600")
	frames := framesOf(newStore(t).Open(p.pid), p.snapshot(256<<10))
	if len(frames) != stacks.MaxDepth || frames[len(frames)-1].Function != window.FrameTruncated || frames[1] != frames[0] {
		t.Errorf("%d frames: %.100s", len(frames), folded(frames))
	}
}

func TestSleeperIsReadWithoutItsFramePointer(t *testing.T) {
	if _, err := os.Stat("/proc/self/syscall"); err != nil {
		t.Skip("the kernel does not tell where a thread sleeps")
	}
	for _, flags := range []string{"-O2", "-O2 -fno-omit-frame-pointer", "-O0 -fno-omit-frame-pointer"} {
		cmd := exec.Command(compile(t, strings.Fields(flags)...), "wait")
		input, err := cmd.StdinPipe()
		must(t, err)
		must(t, cmd.Start())
		sleepers, stack := newStore(t).Sleepers(), ""
		for start := time.Now(); !strings.Contains(stack, ";asleep;") && time.Since(start) < time.Minute; time.Sleep(5 * time.Millisecond) {
			stack = folded(sleepers.Waiting(cmd.Process.Pid, cmd.Process.Pid, nil))
		}
		wantStacks(t, map[string]int{stack: 1}, `^;_start;.*;main;waiting;asleep;[^;]*read`)
		must(t, input.Close())
		must(t, cmd.Wait())
		if frames := sleepers.Waiting(cmd.Process.Pid, cmd.Process.Pid, nil); len(frames) > 0 {
			t.Errorf("a process that has gone is at %s", folded(frames))
		}
	}
}

func TestWarmSampleMakesNoGarbage(t *testing.T) {
	p := trace(t, compile(t), "30")
	space, snapshot := newStore(t).Open(p.pid), p.snapshot(16<<10)
	var pcs []uint64
	var frames []*window.Frame
	if garbage := testing.AllocsPerRun(100, func() {
		var whole bool
		pcs, whole = space.Unwind(snapshot, pcs[:0])
		frames = space.Name(pcs, whole, frames[:0])
	}); garbage > 0 || len(frames) < 30 {
		t.Errorf("%v allocations for %d frames", garbage, len(frames))
	}
}

func BenchmarkWarmSample(b *testing.B) {
	p := trace(b, compile(b), "30")
	space, snapshot := newStore(b).Open(p.pid), p.snapshot(16<<10)
	var pcs []uint64
	var frames []*window.Frame
	for b.Loop() {
		var whole bool
		pcs, whole = space.Unwind(snapshot, pcs[:0])
		frames = space.Name(pcs, whole, frames[:0])
	}
	b.ReportMetric(float64(len(frames)), "frames")
}
